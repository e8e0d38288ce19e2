//! A constrained network, as a function of its variables.

use std::f64::consts::TAU;

use oracle_abi::Transcendental::{Exp, Softplus};
use oracle_abi::{Learned, LearnedKind, Start};

use super::plan::{Plan, Wall};
use super::range::Link;
use super::{Clause, Constraints, Kind};
use crate::check::parameters::unbounded;
use crate::check::{Checker, Result};
use crate::graph::{Algebra, Id, Leaf, Mark, Op, Value};

/// The part of a standardised result that makes it strictly monotone, or strictly definite.
const STRICTNESS: f64 = 1e-3;
/// The size of a weight is rounded off by this near 0, where a kink would stall the optimisers.
const ROUNDED_KINK: f64 = 1e-2;
/// An argument has been seen beyond a pin if that part is at least this share of the part before it.
const BEYOND: f64 = 0.1;

struct Builder<'g, 'c> {
    a: &'g Algebra,
    constraints: &'c Constraints,
    learned: &'c Learned,
    scaling: bool,
    link: Link<'g>,
    /// A learned positive number, where the plan has a use for one.
    knob: Value<'g>,
}

impl Checker<'_> {
    pub(in crate::check) fn construct_network(&mut self, place: usize) -> Result<()> {
        let layers = self.networks[place].layers.clone();
        let constraints = self.beside_last_activation(place)?;
        self.check_smoothness(&constraints, &layers)?;
        if self.model.learned[place].kind == LearnedKind::Recurrent {
            let is_other =
                |clause: &Clause| !matches!(clause.kind, Kind::Range(_) | Kind::Smooth(_));
            return match constraints.clauses.iter().any(is_other) {
                true => Err(constraints.refusal(
                    is_other,
                    "a recurrent network takes `positive`, `bounded` and `smooth`",
                )),
                false => Ok(()),
            };
        }
        self.check_activations(&constraints, &layers)?;
        let pins = constraints.pins(&mut self.graph)?;
        let learned = self.model.learned[place].clone();
        let plan = constraints.plan(pins.clone(), &learned.arguments)?;
        self.sign_weights(place);

        let is_capped = |wall: Wall| {
            constraints.obstacle() == Some(wall)
                && constraints.range().iter().all(|bound| bound.is_finite())
        };
        let knob = match plan {
            Plan::Damped(..) => Some("onset"),
            Plan::Rising(_, wall) | Plan::Arch(_, wall) | Plan::Lifted(wall) if is_capped(wall) => {
                Some("sharpness")
            }
            _ => None,
        };
        let knob = knob.map(|knob| {
            unbounded(
                format!("{}.{knob}", learned.name),
                vec![learned.width],
                Start::Random(0.0),
                None,
            )
        });
        let knob = knob.map(|knob| self.add_parameter(knob, layers[0].span)).transpose()?;
        let (core, _) = self.standardised(place, &constraints.variables, &mut [])?;
        let matrices: Vec<(Id, f64)> = layers
            .iter()
            .map(|layer| (layer.matrices()[0], self.activation_of(layer).steepest))
            .collect();
        let scaling = self.model.settings.scaling;
        let constructed = self.graph.algebra(|a| {
            let link = Link::new(a, &learned, constraints.range(), scaling);
            let knob = 4.0 * knob.map_or(a.of(0.0), |knob| a.of(knob).min(30.0)).apply(Exp);
            Builder { a, constraints: &constraints, learned: &learned, scaling, link, knob }
                .build(a.of(core), &matrices, &pins, plan)
                .id
        });
        self.networks[place].constructed = Some(constructed);
        self.within_limit(layers[0].span)
    }
}

impl<'g> Builder<'g, '_> {
    fn variable(&self, argument: usize) -> Value<'g> {
        self.a.of(self.constraints.variables[argument])
    }

    /// An argument's part of a run of scales.
    fn scale(&self, run: usize, argument: usize) -> Value<'g> {
        let widths = &self.constraints.widths;
        self.a.build(|g| {
            g.leaf(Leaf::Scale(run + widths[..argument].iter().sum::<usize>()), widths[argument])
        })
    }

    /// What standardises an argument.
    fn factor(&self, argument: usize) -> Value<'g> {
        if self.scaling {
            self.scale(self.learned.scale_places()[1].start, argument)
        } else {
            self.a.of(1.0)
        }
    }

    fn mirrored(&self, value: Value<'g>) -> Value<'g> {
        self.constraints.mirrored(value, |value, argument| {
            value.at(self.variable(argument), -self.variable(argument))
        })
    }

    fn build(
        &self,
        core: Value<'g>,
        matrices: &[(Id, f64)],
        pins: &[&Clause],
        plan: Plan,
    ) -> Value<'g> {
        let (a, c, link) = (self.a, self.constraints, self.link);
        // From a fixed value, the network has to reach the data's level too.
        let fixed = pins
            .first()
            .map(|pin| pin.number())
            .filter(|value| value.is_finite())
            .or((c.is_odd() || c.definite().is_some()).then_some(0.0));
        let size = fixed.map_or(link.spread, |value| {
            (link.spread.square() + (link.level - value).square()).sqrt()
        });
        let size =
            c.lipschitz().map_or(size, |limit| size * self.restraint(size, matrices, pins, limit));
        let (g, start) = (
            size * self.mirrored(core.mark(Mark::Finite)),
            if c.is_odd() { a.of(0.0) } else { link.start() },
        );
        let (wall, distance) = match plan {
            Plan::Through(pins) => {
                let start = if pins.is_empty() { start } else { a.of(0.0) };
                return link
                    .inside(c.through(start + g, &pins, |pin| link.outside(a.of(pin.value()))));
            }
            Plan::Between(pins) => return self.between(g / size, pins),
            Plan::Definite(wall) => (wall, self.saturated(size * self.definite(core), wall)),
            Plan::Rising(pin, wall) => {
                (wall, self.capped(self.beyond(pin, wall.side * c.rise(g, pin), wall), wall))
            }
            Plan::Vertex(pin, wall) => {
                (wall, self.capped(self.above_tangent(wall.side * g, &pin.at), wall))
            }
            Plan::Arch(pins, wall) => (
                wall,
                self.capped(self.cut(wall.side * c.through(g, &pins, |_| a.of(0.0)), wall), wall),
            ),
            Plan::Damped(pins, wall) => {
                let free = wall.side * (link.inside(start + g) - wall.at);
                let damp = |free: Value<'g>, pin: &&Clause| {
                    let room = size * self.knob * self.departure(pin, wall);
                    free * (room / (room + free + 1e-30 * size))
                };
                (wall, pins.iter().fold(free, damp))
            }
            Plan::Lifted(wall) => {
                let height = wall.side * (start + g - wall.at);
                let (lowest, spread) = (-self.highest(-height), link.spread);
                (
                    wall,
                    self.capped(
                        self.cut(
                            height - lowest + spread * (lowest / spread).apply(Softplus),
                            wall,
                        ),
                        wall,
                    ),
                )
            }
        };
        let (value, [lower, upper]) = (wall.at + wall.side * distance, link.range);
        match (c.smoothness() > Some(0) && c.obstacle().is_some(), wall.side) {
            (false, 1.0) if upper.is_finite() => value.min(upper),
            (false, -1.0) if lower.is_finite() => value.max(lower),
            _ => value,
        }
    }

    /// How far the far bound lies from a wall.
    fn room(&self, wall: Wall) -> f64 {
        (self.link.range[usize::from(wall.side > 0.0)] - wall.at).abs()
    }

    /// A distance from a wall, and never less than 0. On the ranges of a curved function it is that
    /// anyway, and one that is `smooth` goes on beyond them.
    fn cut(&self, distance: Value<'g>, wall: Wall) -> Value<'g> {
        let goes_on =
            self.constraints.obstacle() == Some(wall) && self.constraints.smoothness() > Some(0);
        if goes_on { distance } else { distance.max(0.0) }
    }

    /// The same for the rise from a pin. Where one argument tells the side, so do its bounds in a proof.
    fn beyond(&self, pin: &Clause, rise: Value<'g>, wall: Wall) -> Value<'g> {
        let (c, cut) = (self.constraints, self.cut(rise, wall));
        match pin.arguments[..] {
            [argument] if cut.id != rise.id && c.widths[argument] == 1 => {
                let toward = c.slope(argument).unwrap_or(1.0) * wall.side;
                let kept = (toward * self.variable(argument))
                    .at_least(toward * pin.at[0])
                    .select(rise, 0.0);
                kept - kept.min(0.0).mark(Mark::Rounding)
            }
            _ => cut,
        }
    }

    /// Monod's law: concave and rising, from slope 1 up to the far bound.
    fn saturated(&self, distance: Value<'g>, wall: Wall) -> Value<'g> {
        let room = self.room(wall);
        if room.is_finite() { distance / (1.0 + distance * room.recip()) } else { distance }
    }

    /// A distance from a wall, kept short of the far bound in a way that keeps its curve.
    fn capped(&self, distance: Value<'g>, wall: Wall) -> Value<'g> {
        let room = self.room(wall);
        match self.constraints.curvature().filter(|_| room.is_finite()) {
            None => self.saturated(distance, wall),
            Some(sign) if sign == wall.side => {
                distance / (1.0 + self.highest(distance) * room.recip())
            }
            // A soft minimum may bend more sharply than Monod's law.
            Some(_) => {
                let left = (self.knob * (1.0 - distance * room.recip())).apply(Softplus);
                let whole = self.knob.apply(Softplus);
                let value = room * (whole - left) / whole;
                self.cut(
                    value
                        - distance
                            .binary(crate::graph::Binary::Equal, 0.0)
                            .select(value, 0.0)
                            .mark(Mark::Rounding),
                    wall,
                )
            }
        }
    }

    /// The most that a convex value is on the ranges of the curved arguments. That is at a corner.
    fn highest(&self, value: Value<'g>) -> Value<'g> {
        let (c, toward) = (self.constraints, self.constraints.curvature().expect("it is curved"));
        c.arguments().filter(|&argument| c.is_curved(argument)).fold(value, |value, argument| {
            let ends = self.learned.arguments[argument]
                .range
                .expect("the plan needs it")
                .map(|end| value.at(self.variable(argument), end));
            c.slope(argument).map_or_else(
                || ends[0].max(ends[1]),
                |slope| ends[usize::from(slope * toward > 0.0)],
            )
        })
    }

    /// A convex value less its tangent at a point.
    fn above_tangent(&self, value: Value<'g>, point: &[f64]) -> Value<'g> {
        let there = |value: Value<'g>| {
            (0..point.len())
                .fold(value, |value, argument| value.at(self.variable(argument), point[argument]))
        };
        let along = |element: Value<'g>| {
            self.a.sum((0..point.len()).map(|argument| {
                let x = self.variable(argument);
                (there(element.map(|g, element| g.gradients(element, x.id)))
                    * (x - point[argument]))
                    .total()
            }))
        };
        let tangents: Vec<Id> = self
            .a
            .with(|g| g.elements(value.id))
            .into_iter()
            .map(|element| along(self.a.of(element)).id)
            .collect();
        let excess = value - there(value) - self.a.build(|g| g.concat(&tangents));
        self.constraints.exact(excess, point.iter().copied().enumerate(), self.a.of(0.0)).max(0.0)
    }

    /// 0 at the origin and above 0 elsewhere. Unless it is convex, the last layer weighs squared changes.
    fn definite(&self, core: Value<'g>) -> Value<'g> {
        let (a, c) = (self.a, self.constraints);
        let origin = vec![0.0; c.widths.len()];
        let value = if c.curvature().is_some() {
            self.above_tangent(core.mark(Mark::Finite), &origin)
        } else {
            let Op::Affine([weights, hidden, _]) = a.with(|g| g.op(core.id).clone()) else {
                unreachable!("the last layer is linear")
            };
            let change = a.of(hidden)
                - c.variables
                    .iter()
                    .fold(a.of(hidden), |hidden, &variable| hidden.at(variable, 0.0));
            let squares =
                change.square().map(|g, squares| g.linear(weights, squares)).mark(Mark::Finite);
            c.exact(squares, origin.into_iter().enumerate(), a.of(0.0))
        };
        self.mirrored(value)
            + STRICTNESS
                * a.sum(c.arguments().map(|argument| {
                    (self.variable(argument) * self.factor(argument)).square().total()
                }))
    }

    fn between(&self, g: Value<'g>, [p, q]: [&Clause; 2]) -> Value<'g> {
        let (a, c, link) = (self.a, self.constraints, self.link);
        let (from, to, up) = (p.number(), q.number(), (q.number() - p.number()).signum());
        let lead = |argument: usize| {
            (c.slope(argument).unwrap_or(0.0) * self.factor(argument) * self.variable(argument))
                .total()
        };
        let (rise, lead) = (
            up * c.rise(g, p),
            up * STRICTNESS * c.rise(a.sum(c.apart(p, q).into_iter().map(lead)), p),
        );
        let share = c.exact(
            (rise + lead) / (c.on_pin(rise, q).max(0.0) + c.on_pin(lead, q)),
            q.places(),
            a.of(1.0),
        );
        match [from, to].map(|value| c.wall(value)) {
            [Some(wall), Some(far)] => {
                let share = self.cut(share, wall);
                let share = if c.smoothness() > Some(0) { share } else { share.min(1.0) };
                share * far.at + (1.0 - share) * wall.at
            }
            [Some(wall), None] => {
                let (height, [lower, upper]) = ((to - from).abs(), link.range);
                let distance = self.saturated(
                    self.cut(share, wall) * (height / (1.0 - height / self.room(wall))),
                    wall,
                );
                let value = from + wall.side * distance;
                if wall.side > 0.0 { value.min(upper) } else { value.max(lower) }
            }
            _ => {
                let [from, to] = [from, to].map(|value| link.outside(a.of(value)));
                link.inside(from + (to - from) * share)
            }
        }
    }

    /// How far the standardised arguments are from a pin, on the sides on which the function leaves its wall.
    fn departure(&self, pin: &Clause, wall: Wall) -> Value<'g> {
        let (a, c) = (self.a, self.constraints);
        a.sum(pin.places().map(|(argument, at)| {
            let (gap, factor) = (self.variable(argument) - at, self.factor(argument));
            let is_smooth = c.smoothness() > Some(0);
            match c.slope(argument) {
                Some(slope) if is_smooth => {
                    let power = c.smoothness().map_or(1.0, |order| order as f64 + 1.0);
                    (slope * wall.side * gap * factor)
                        .max(0.0)
                        .map(|g, x| {
                            let power = g.number(power);
                            g.power(x, power)
                        })
                        .total()
                }
                Some(slope) => (slope * wall.side * gap * factor).max(0.0).total(),
                None if is_smooth
                    || c.mirror(argument).is_some()
                    || c.period(argument).is_some() =>
                {
                    c.gap(a, argument, at) * factor.square().total()
                }
                None => {
                    let [below, above] = self.sides(argument, at);
                    ((above * gap).max(-below * gap).max(0.0) * factor).total()
                }
            }
        }))
    }

    /// Whether an argument matters below a pin, and above it: by its declared range, or else by the data.
    fn sides(&self, argument: usize, at: f64) -> [Value<'g>; 2] {
        let [.., least, most] = self.learned.construction_places().expect("it has constraints");
        match self.learned.arguments[argument].range {
            Some([lower, upper]) => [lower < at, upper > at].map(|has| self.a.of(f64::from(has))),
            None => {
                let (below, above) =
                    (at - self.scale(least.start, argument), self.scale(most.start, argument) - at);
                [below.above(BEYOND * above), above.at_least(BEYOND * below)]
            }
        }
    }

    /// What brings a bound on the slope down to `limit`. The bound follows every path through the layers
    /// with the sizes of its weights, which costs about as much as one row.
    fn restraint(
        &self,
        size: Value<'g>,
        matrices: &[(Id, f64)],
        pins: &[&Clause],
        limit: f64,
    ) -> Value<'g> {
        let (a, c, width) = (self.a, self.constraints, self.learned.width);
        let scale = |argument: usize| {
            // Along an edge, the function on the edge adds its own slope.
            let twice =
                if pins.iter().any(|pin| pin.place(argument).is_none()) { 2.0 } else { 1.0 };
            let own = twice
                * c.period(argument)
                    .map_or_else(|| self.factor(argument), |period| a.of(TAU / period));
            own.map(|g, own| {
                g.splat(own, c.widths[argument] * if c.period(argument).is_some() { 2 } else { 1 })
            })
            .id
        };
        let scales: Vec<Id> = c.arguments().map(scale).collect();
        let of_result = |result: usize| {
            let alone: Vec<Id> =
                (0..width).map(|other| a.of(f64::from(other == result)).id).collect();
            let back = |slopes: Value<'g>, &(matrix, steepest): &(Id, f64)| {
                let (sizes, slopes) =
                    ((a.of(matrix).square() + ROUNDED_KINK.powi(2)).sqrt(), steepest * slopes);
                a.build(|g| g.transposed(sizes.id, slopes.id))
            };
            (matrices.iter().rev().fold(size * a.build(|g| g.concat(&alone)), back)
                * a.build(|g| g.concat(&scales)))
            .square()
            .total()
        };
        let excess = a.sum((0..width).map(of_result)) / (limit * limit);
        // A smooth `1 / max(1, sqrt(excess))`, from below.
        1.0 / (1.0 + excess.square()).sqrt().sqrt()
    }
}
