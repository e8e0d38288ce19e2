//! Each primitive on intervals, rounded outwards. An end is NaN where the primitive may have no value.
//!
//! A condition's lower end says that it holds for certain, and its upper end that it may.

use std::f64::consts::PI;

use oracle_abi::Transcendental::{self, *};

use super::Rounding;
use crate::graph::{Binary, Graph, Id, Mark, Op, Unary, Value};

#[derive(Clone, Copy)]
pub struct Interval<'g> {
    pub low: Value<'g>,
    pub high: Value<'g>,
}

impl<'g> Interval<'g> {
    pub fn point(value: Value<'g>) -> Self {
        Interval { low: value, high: value }
    }

    pub fn is_point(self) -> bool {
        self.low.id == self.high.id
    }

    fn map(self, rising: impl Fn(Value<'g>) -> Value<'g>) -> Self {
        Interval { low: rising(self.low), high: rising(self.high) }
    }

    fn zip(self, other: Self, rising: impl Fn(Value<'g>, Value<'g>) -> Value<'g>) -> Self {
        Interval { low: rising(self.low, other.low), high: rising(self.high, other.high) }
    }

    fn reversed(self) -> Self {
        Interval { low: self.high, high: self.low }
    }

    /// The least and the most of a function that is monotone along each edge of a box.
    fn corners(self, other: Self, function: impl Fn(Value<'g>, Value<'g>) -> Value<'g>) -> Self {
        let [near, far] = [self.low, self.high].map(|x| {
            let (first, second) = (function(x, other.low), function(x, other.high));
            Interval { low: first.min(second), high: first.max(second) }
        });
        Interval { low: near.low.min(far.low), high: near.high.max(far.high) }
    }

    fn abs(self) -> Self {
        Interval { low: self.low.max(-self.high).max(0.0), high: self.size() }
    }

    pub fn size(self) -> Value<'g> {
        self.high.max(-self.low)
    }

    fn only_if(self, condition: Value<'g>) -> Self {
        self.map(|end| condition.select(end, f64::NAN))
    }
}

impl Rounding {
    /// Moves the ends out by some roundings. An end at 0 stays there.
    pub fn widen<'g>(self, x: Interval<'g>, roundings: f64) -> Interval<'g> {
        let [less, more] = [-1.0, 1.0].map(|side| 1.0 + side * (roundings + 1.0) * self.epsilon);
        Interval { low: (x.low * less).min(x.low * more), high: (x.high * less).max(x.high * more) }
    }

    /// The same for a result that may have underflowed.
    fn widen_tiny<'g>(
        self,
        x: Interval<'g>,
        roundings: f64,
        may_be_negative: Value<'g>,
    ) -> Interval<'g> {
        let Interval { low, high } = self.widen(x, roundings);
        Interval { low: low - may_be_negative * self.tiny, high: high + self.tiny }
    }

    /// A centre, and a distance from it that covers the interval.
    pub fn ball<'g>(self, x: Interval<'g>) -> (Value<'g>, Value<'g>) {
        if x.is_point() {
            return (x.low, x.low.map(|g, x| g.numbers(0.0, g.width(x))));
        }
        let centre = 0.5 * x.low + 0.5 * x.high;
        (centre, (x.high - centre).max(centre - x.low) * self.slack(1))
    }

    pub fn around<'g>(self, centre: Value<'g>, radius: Value<'g>) -> Interval<'g> {
        self.widen(Interval { low: centre - radius, high: centre + radius }, 1.0)
    }

    /// The interval of `node`, given those of its operands.
    pub fn interval<'g>(self, node: Value<'g>, x: &[Interval<'g>]) -> Interval<'g> {
        let (algebra, width) = (node.algebra, node.width());
        match algebra.with(|g| g.op(node.id).clone()) {
            Op::Number(_) | Op::Leaf(_) => Interval::point(node),
            Op::Unary(unary @ (Unary::Negate | Unary::Not), _) => {
                x[0].map(|end| end.unary(unary)).reversed()
            }
            Op::Unary(Unary::Abs, _) if x[0].is_point() => Interval::point(x[0].low.abs()),
            Op::Unary(Unary::Abs, _) => x[0].abs(),
            Op::Unary(Unary::Sqrt, _) => {
                self.widen(x[0].map(Value::sqrt).only_if(x[0].low.at_least(0.0)), 1.0)
            }
            Op::Unary(Unary::Taint, _) => Interval::point(x[0].size().unary(Unary::Taint)),
            Op::Mark(Mark::Rounding, _) => {
                Interval::point(algebra.build(|g| g.numbers(0.0, width)))
            }
            // What `Tame` would replace, its `Taint` spoils anyway.
            Op::Unary(Unary::Tame, _) | Op::Mark(..) => x[0],
            Op::Binary(Binary::Multiply | Binary::Absorb, [a, b]) if a == b => {
                self.widen_tiny(x[0].abs().map(Value::square), 1.0, algebra.of(0.0))
            }
            Op::Binary(binary, _) => self.arithmetic(binary, x[0], x[1]),
            Op::Apply(function, _) => self.function(function, x[0], x[1]),
            Op::Select(_) => {
                let either =
                    Interval { low: x[1].low.min(x[2].low), high: x[1].high.max(x[2].high) };
                x[1].zip(
                    either.zip(x[2], |either, second| x[0].high.select(either, second)),
                    |first, rest| x[0].low.select(first, rest),
                )
            }
            Op::Splat(_) | Op::Slice(..) | Op::Concat(_) => {
                let side = |end: fn(&Interval) -> Id| {
                    node.map(|g, id| g.rebuild(id, &x.iter().map(end).collect::<Vec<_>>()))
                };
                Interval { low: side(|x| x.low.id), high: side(|x| x.high.id) }
            }
            Op::Total(_) => {
                let error = x[0].size().total() * (self.slack(x[0].low.width()) - 1.0);
                self.widen(
                    Interval { low: x[0].low.total() - error, high: x[0].high.total() + error },
                    1.0,
                )
            }
            Op::Affine(_) | Op::Transposed(_) => {
                let (centre, radius) = self.ball(x[1]);
                let (centre, radius) = self.product(node, x, centre, radius, x[1].size());
                self.around(centre, radius)
            }
            Op::Outer(_) | Op::Solve(..) | Op::Iterate(..) | Op::Root(_) | Op::Expansion { .. } => {
                Interval::point(algebra.build(|g| g.numbers(f64::NAN, width)))
            }
        }
    }

    /// The centre and radius of a product with a matrix, for a vector of at most this `size`.
    pub fn product<'g>(
        self,
        node: Value<'g>,
        x: &[Interval<'g>],
        centre: Value<'g>,
        radius: Value<'g>,
        size: Value<'g>,
    ) -> (Value<'g>, Value<'g>) {
        let (slack, (matrix, doubt)) = (self.slack(centre.width() + 2), self.ball(x[0]));
        let (bias, bias_radius) =
            self.ball(x.get(2).copied().unwrap_or(Interval::point(node.algebra.of(0.0))));
        let radius = times(node, matrix.abs(), radius + size * (slack - 1.0))
            + times(node, doubt, size)
            + (bias_radius + bias.abs() * (slack - 1.0));
        (times(node, matrix, centre) + bias, radius * slack + self.tiny)
    }

    fn arithmetic<'g>(self, binary: Binary, a: Interval<'g>, b: Interval<'g>) -> Interval<'g> {
        let of = |a: Value<'g>, b| a.binary(binary, b);
        let may_be_negative = || a.low.min(b.low).below(0.0);
        match binary {
            Binary::Add => self.widen(a.zip(b, of), 1.0),
            Binary::Subtract => self.widen(a.zip(b.reversed(), of), 1.0),
            Binary::Multiply | Binary::Absorb => {
                self.widen_tiny(a.corners(b, of), 1.0, may_be_negative())
            }
            Binary::Divide => {
                // A lower end of -0 would turn an infinity round.
                let is_positive = b.low.at_least(0.0);
                let b = Interval { low: is_positive.select(b.low.abs(), b.low), ..b };
                self.widen_tiny(
                    a.corners(b, of).only_if(is_positive.or(b.high.below(0.0))),
                    1.0,
                    may_be_negative(),
                )
            }
            Binary::Min | Binary::Max | Binary::And | Binary::Or => a.zip(b, of),
            Binary::Less => Interval { low: a.high.below(b.low), high: !a.low.at_least(b.high) },
            Binary::LessEqual => {
                Interval { low: a.high.at_most(b.low), high: !a.low.above(b.high) }
            }
            Binary::Equal => Interval {
                low: a.high.at_most(b.low).and(b.high.at_most(a.low)),
                high: !a.high.below(b.low).or(b.high.below(a.low)),
            },
        }
    }

    fn function<'g>(
        self,
        function: Transcendental,
        x: Interval<'g>,
        y: Interval<'g>,
    ) -> Interval<'g> {
        /// Twice the error that the kernels are tested for.
        const ROUNDINGS: f64 = 8.0;
        let (of, zero) = (|x: Value<'g>| x.apply(function), x.low.algebra.of(0.0));
        let of_two =
            |x: Value<'g>, y: Value| x.map(|g: &mut Graph, x| g.apply_two(function, x, y.id));
        let exact = match function {
            Exp | Sigmoid | Softplus => return self.widen_tiny(x.map(of), ROUNDINGS, zero),
            Pow => {
                return self.widen_tiny(
                    x.corners(y, of_two).only_if(x.low.at_least(0.0)),
                    ROUNDINGS,
                    zero,
                );
            }
            Log => x.map(of).only_if(x.low.at_least(0.0)),
            Tanh | Atan | Sinh | Erf => x.map(of),
            Cosh => x.abs().map(of),
            Sin | Cos => {
                let (centre, radius) = self.ball(x);
                let slope = centre.apply(if function == Sin { Cos } else { Sin }).abs();
                let reach =
                    radius * (slope + 0.5 * radius) * self.slack(12) + ROUNDINGS * self.epsilon;
                self.around(of(centre), reach).map(|end| end.min(1.0).max(-1.0))
            }
            // Within less than a quarter turn, the tangent falls only across a pole.
            Tan => {
                x.map(of).only_if((x.high - x.low).below(1.5).and(of(x.low).at_most(of(x.high))))
            }
            Atan2 => {
                let avoids_cut = y.low.above(0.0).or(x.low.above(0.0)).or(x.high.below(0.0));
                let (angles, taint) =
                    (x.corners(y, of_two), (x.size() + y.size()).unary(Unary::Taint));
                Interval {
                    low: avoids_cut.select(angles.low, taint - PI),
                    high: avoids_cut.select(angles.high, taint + PI),
                }
            }
            LogGamma => x.only_if(zero),
        };
        self.widen(exact, ROUNDINGS)
    }
}

/// The kind of product that `node` is, of other operands and without a bias.
pub fn times<'g>(node: Value<'g>, matrix: Value<'g>, vector: Value<'g>) -> Value<'g> {
    node.map(|g, node| match g.op(node) {
        _ if g.is_zero(matrix.id) || g.is_zero(vector.id) => g.numbers(0.0, g.width(node)),
        Op::Affine(_) => g.linear(matrix.id, vector.id),
        _ => g.transposed(matrix.id, vector.id),
    })
}
