//! Sound bounds of an expression over a box, from graph to graph.
//!
//! Each node gets an interval, and a form that is linear in the variables up to a remainder. The form
//! follows how values move together, so its excess shrinks with the square of the box. The interval is
//! the tighter one on large boxes, and at kinks. Each clips the other.

mod intervals;

use oracle_abi::{Precision, Transcendental};
use rustc_hash::FxHashMap;

use crate::differentiate::tangents;
use crate::graph::{Algebra, Binary, Graph, Id, Leaf, Mark, Op, Reads, Unary, Value};
use intervals::{Interval, times};

#[derive(Clone, Copy)]
struct Rounding {
    /// The most relative error of one operation, twice over.
    epsilon: f64,
    /// More than an underflow loses.
    tiny: f64,
}

impl Rounding {
    /// What a sum of this many positive terms is multiplied by, so that it is an upper bound.
    fn slack(self, terms: usize) -> f64 {
        1.0 + (terms + 1) as f64 * self.epsilon
    }
}

/// `centre + Σ slopes[i] * u[i] ± remainder`, where each `u` runs from -1 to 1 across the box.
#[derive(Clone)]
struct Form<'g> {
    centre: Value<'g>,
    slopes: Vec<Value<'g>>,
    remainder: Value<'g>,
}

struct Pass<'g> {
    algebra: &'g Algebra,
    rounding: Rounding,
    axes: usize,
    intervals: FxHashMap<Id, Interval<'g>>,
    forms: FxHashMap<Id, Form<'g>>,
}

/// The results of [`oracle_abi::Requirement::bounds`] for `value`, which reads this many coordinates.
pub fn enclose(graph: &mut Graph, value: Id, axes: usize, precision: Precision) -> Vec<Id> {
    let rounding = match precision {
        Precision::F32 => Rounding { epsilon: f32::EPSILON.into(), tiny: 1e-18 },
        Precision::F64 => Rounding { epsilon: f64::EPSILON, tiny: 1e-150 },
    };
    graph.algebra(|algebra| {
        let mut pass = Pass {
            algebra,
            rounding,
            axes,
            intervals: FxHashMap::default(),
            forms: FxHashMap::default(),
        };
        for id in algebra.with(|g| g.reachable(&[value], |_| false)) {
            pass.visit(algebra.of(id));
        }
        let Interval { low, high } = pass.intervals[&value];
        [low, high].into_iter().chain(pass.form(value).slopes).map(|part| part.id).collect()
    })
}

/// A product that is 0 by construction where a factor is.
fn scaled<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    if a.is_zero() || b.is_zero() { a.binary(Binary::Absorb, b) } else { a * b }
}

impl<'g> Form<'g> {
    fn linear_reach(&self) -> Value<'g> {
        self.centre.algebra.sum(self.slopes.iter().map(|slope| slope.abs()))
    }

    fn reach(&self) -> Value<'g> {
        self.linear_reach() + self.remainder
    }

    fn size(&self) -> Value<'g> {
        self.centre.abs() + self.reach()
    }

    /// Does the same to the centres, to the slopes of each variable and to the remainders.
    fn each(forms: &[Form<'g>], combine: impl Fn(&[Value<'g>]) -> Value<'g>) -> Form<'g> {
        let part = |part: &dyn Fn(&Form<'g>) -> Value<'g>| {
            combine(&forms.iter().map(part).collect::<Vec<_>>())
        };
        Form {
            centre: part(&|form| form.centre),
            slopes: (0..forms[0].slopes.len())
                .map(|axis| part(&|form| form.slopes[axis]))
                .collect(),
            remainder: part(&|form| form.remainder),
        }
    }

    fn negated(&self) -> Form<'g> {
        Form {
            centre: -self.centre,
            slopes: self.slopes.iter().map(|&slope| -slope).collect(),
            remainder: self.remainder,
        }
    }
}

impl<'g> Pass<'g> {
    fn operands(&self, node: Value) -> Vec<Id> {
        self.algebra.with(|g| g.op(node.id).operands().to_vec())
    }

    fn visit(&mut self, node: Value<'g>) {
        let (op, varies) =
            self.algebra.with(|g| (g.op(node.id).clone(), g.reads(node.id, Reads::COORDINATE)));
        if let Op::Leaf(Leaf::Coordinate(axis)) = op {
            let [low, high] = [0, 1]
                .map(|end| self.algebra.build(|g| g.leaf(Leaf::Coordinate(2 * axis + end), 1)));
            let mut form = self.flat(Interval { low, high });
            std::mem::swap(&mut form.slopes[axis], &mut form.remainder);
            self.intervals.insert(node.id, Interval { low, high });
            self.forms.insert(node.id, form);
            return;
        }
        let given: Vec<Interval> =
            op.operands().iter().map(|operand| self.intervals[operand]).collect();
        let mut interval = self.rounding.interval(node, &given);
        if let Some(mut form) = varies.then(|| self.rule(node, &op, &given, interval)).flatten() {
            let own =
                self.rounding.around(form.centre, form.reach() * self.rounding.slack(self.axes));
            match op {
                Op::Mark(..)
                | Op::Splat(_)
                | Op::Slice(..)
                | Op::Concat(_)
                | Op::Unary(Unary::Negate | Unary::Tame, _) => {}
                // The interval's own products would cost as much again, and seldom help.
                Op::Affine(_) | Op::Transposed(_) => interval = own,
                _ => {
                    interval = Interval {
                        low: own.low.above(interval.low).select(own.low, interval.low),
                        high: own.high.below(interval.high).select(own.high, interval.high),
                    };
                    if matches!(op, Op::Apply(..) | Op::Unary(..) | Op::Binary(Binary::Divide, _)) {
                        let flat = self.flat(interval);
                        let helps = form.remainder.at_most(flat.remainder);
                        form = Form::each(&[form, flat], |parts| helps.select(parts[0], parts[1]));
                    }
                }
            }
            self.forms.insert(node.id, form);
        }
        self.intervals.insert(node.id, interval);
    }

    fn flat(&self, interval: Interval<'g>) -> Form<'g> {
        let (centre, remainder) = self.rounding.ball(interval);
        Form {
            centre,
            slopes: vec![centre.map(|g, x| g.numbers(0.0, g.width(x))); self.axes],
            remainder,
        }
    }

    fn form(&self, id: Id) -> Form<'g> {
        self.forms.get(&id).cloned().unwrap_or_else(|| self.flat(self.intervals[&id]))
    }

    /// Adds what rounding may have lost of terms of this size.
    fn rounded(&self, form: Form<'g>, size: Value<'g>, terms: usize) -> Form<'g> {
        let lost = size * (self.rounding.slack(terms + self.axes + 4) - 1.0) + self.rounding.tiny;
        Form { remainder: form.remainder + lost, ..form }
    }

    /// The form of a node, if its `interval` is not all that is known.
    fn rule(
        &self,
        node: Value<'g>,
        op: &Op,
        given: &[Interval<'g>],
        interval: Interval<'g>,
    ) -> Option<Form<'g>> {
        let x: Vec<Form> = op.operands().iter().map(|&operand| self.form(operand)).collect();
        let either = |first: Value<'g>, second: Value<'g>, [a, b]: [Form<'g>; 2]| {
            Form::each(&[a, b, self.flat(interval)], |parts| {
                first.select(parts[0], second.select(parts[1], parts[2]))
            })
        };
        Some(match *op {
            Op::Mark(Mark::Rounding, _) | Op::Unary(Unary::Not | Unary::Taint, _) => return None,
            Op::Mark(..) | Op::Unary(Unary::Tame, _) => x[0].clone(),
            Op::Splat(_) | Op::Slice(..) | Op::Concat(_) => Form::each(&x, |parts| {
                node.map(|g, id| {
                    g.rebuild(id, &parts.iter().map(|part| part.id).collect::<Vec<_>>())
                })
            }),
            Op::Unary(Unary::Negate, _) => x[0].negated(),
            Op::Unary(Unary::Abs, _) => either(
                given[0].low.at_least(0.0),
                given[0].high.at_most(0.0),
                [x[0].clone(), x[0].negated()],
            ),
            Op::Binary(Binary::Add, _) => self.sum(&x[0], &x[1]),
            Op::Binary(Binary::Subtract, _) => self.sum(&x[0], &x[1].negated()),
            Op::Binary(Binary::Multiply | Binary::Absorb, [a, b]) => {
                self.product(&x[0], &x[1], a == b)
            }
            Op::Binary(Binary::Divide, _) => {
                self.product(&x[0], &self.bent(&x[1], given[1], |x| 1.0 / x), false)
            }
            Op::Binary(extreme @ (Binary::Min | Binary::Max), _) => {
                let [lower, higher] =
                    [[0, 1], [1, 0]].map(|[a, b]| given[a].high.at_most(given[b].low));
                let [first, second] =
                    if extreme == Binary::Min { [lower, higher] } else { [higher, lower] };
                either(first, second, [x[0].clone(), x[1].clone()])
            }
            Op::Select(_) => either(given[0].low, !given[0].high, [x[1].clone(), x[2].clone()]),
            Op::Unary(Unary::Sqrt, _) => self.bent(&x[0], given[0], Value::sqrt),
            Op::Apply(Transcendental::Pow, [base, exponent]) => match [base, exponent]
                .map(|id| self.algebra.with(|g| g.reads(id, Reads::COORDINATE)))
            {
                [true, false] => self.bent(&x[0], given[0], |x| x.map(|g, x| g.power(x, exponent))),
                [false, true] => self.bent(&x[1], given[1], |x| x.map(|g, x| g.power(base, x))),
                _ => return None,
            },
            Op::Apply(Transcendental::Atan2 | Transcendental::LogGamma, _) => return None,
            Op::Apply(function, _) => self.bent(&x[0], given[0], |x| x.apply(function)),
            Op::Total(_) => self.rounded(
                Form::each(&x, |parts| parts[0].total()),
                x[0].size().total(),
                x[0].centre.width(),
            ),
            Op::Affine(_) | Op::Transposed(_) => {
                let (centre, remainder) = self.rounding.product(
                    node,
                    given,
                    x[1].centre,
                    x[1].remainder,
                    x[1].size() * self.rounding.slack(self.axes + 1),
                );
                Form {
                    centre,
                    slopes: x[1]
                        .slopes
                        .iter()
                        .map(|&slope| times(node, x[0].centre, slope))
                        .collect(),
                    remainder,
                }
            }
            _ => return None,
        })
    }

    fn sum(&self, a: &Form<'g>, b: &Form<'g>) -> Form<'g> {
        let form = Form::each(&[a.clone(), b.clone()], |parts| parts[0] + parts[1]);
        let size = form.size();
        self.rounded(form, size, 0)
    }

    fn product(&self, a: &Form<'g>, b: &Form<'g>, is_square: bool) -> Form<'g> {
        let slopes = a
            .slopes
            .iter()
            .zip(&b.slopes)
            .map(|(&of_a, &of_b)| scaled(a.centre, of_b) + scaled(b.centre, of_a));
        // The square of a deviation is never negative, so half of it moves the centre.
        let cross = scaled(a.reach(), b.reach()) * if is_square { 0.5 } else { 1.0 };
        let form = Form {
            centre: a.centre * b.centre + if is_square { cross } else { self.algebra.of(0.0) },
            slopes: slopes.collect(),
            remainder: scaled(a.centre.abs(), b.remainder)
                + scaled(b.centre.abs(), a.remainder)
                + cross,
        };
        self.rounded(form, a.size() * b.size(), self.axes + 4)
    }

    /// A smooth function of `x`, which lies in `range`: its tangent in the middle, and Lagrange's remainder.
    fn bent(
        &self,
        x: &Form<'g>,
        range: Interval<'g>,
        function: impl Fn(Value<'g>) -> Value<'g>,
    ) -> Form<'g> {
        let variable = x.centre.map(|g, x| g.variable(g.width(x)));
        let derivative = |y: Value<'g>| {
            y.map(|g, y| {
                let [zero, one] = [0.0, 1.0].map(|number| g.numbers(number, g.width(y)));
                tangents(g, &[y], &[(variable.id, one)])[0].unwrap_or(zero)
            })
        };
        let (y, (middle, radius)) = (function(variable), self.rounding.ball(range));
        let [(value, value_doubt), (slope, slope_doubt)] = [y, derivative(y)]
            .map(|part| self.rounding.ball(self.over(part, variable, Interval::point(middle))));
        let bend = self.over(derivative(derivative(y)), variable, range);
        let (least, most, area) = (bend.low.min(0.0), bend.high.max(0.0), 0.25 * radius.square());
        let (shift, spread) = (x.centre - middle, (most - least) * area);
        let form = Form {
            centre: value + slope * shift + (most + least) * area,
            slopes: x.slopes.iter().map(|&own| scaled(slope, own)).collect(),
            remainder: scaled(slope.abs(), x.remainder)
                + spread
                + value_doubt
                + slope_doubt * radius,
        };
        let size = value.abs() + slope.abs() * (shift.abs() + x.reach()) + form.remainder;
        self.rounded(form, size, 6)
    }

    /// The interval of a small expression of `variable`.
    fn over(&self, value: Value<'g>, variable: Value<'g>, range: Interval<'g>) -> Interval<'g> {
        let mut own = FxHashMap::from_iter([(variable.id, range)]);
        for id in
            self.algebra.with(|g| g.reachable(&[value.id], |id| self.intervals.contains_key(&id)))
        {
            let interval = own.get(&id).or(self.intervals.get(&id)).copied().unwrap_or_else(|| {
                let node = self.algebra.of(id);
                self.rounding.interval(
                    node,
                    &self.operands(node).iter().map(|operand| own[operand]).collect::<Vec<_>>(),
                )
            });
            own.insert(id, interval);
        }
        own[&value.id]
    }
}
