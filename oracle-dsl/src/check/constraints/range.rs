//! Bends a result into its range. Away from the bounds it stays as it is, so it keeps its units.

use oracle_abi::Learned;
use oracle_abi::Transcendental::{Exp, Log, Softplus};

use super::Kind;
use crate::check::{Checker, Result};
use crate::graph::{Algebra, Id, Leaf, Value};

/// The share of its spread over which a process bends. Its noise is additive only beyond that.
const PROCESS_BEND: f64 = 0.05;
/// The nearest to a bound that a start and a label may lie, in units of the bend.
const NEAREST_START: f64 = 0.2;
const NEAREST_LABEL: f64 = 0.02;

#[derive(Clone, Copy)]
pub struct Link<'g> {
    pub range: [f64; 2],
    /// What the result is like in the data.
    pub level: Value<'g>,
    pub spread: Value<'g>,
    /// The distance from a bound over which it bends.
    bend: Value<'g>,
}

impl<'g> Link<'g> {
    pub fn new(
        a: &'g Algebra,
        learned: &Learned,
        range @ [lower, upper]: [f64; 2],
        scaling: bool,
    ) -> Self {
        let is_process = matches!(learned.kind, oracle_abi::LearnedKind::Process(_));
        let places = learned.construction_places().expect("it has constraints");
        let [level, spread] = match scaling || is_process {
            true => [0, 1]
                .map(|part| a.build(|g| g.leaf(Leaf::Scale(places[part].start), learned.width))),
            false if (upper - lower).is_finite() => {
                [lower.midpoint(upper), 0.25 * (upper - lower)].map(|number| a.of(number))
            }
            false => [a.of(0f64.clamp(lower + 1.0, upper - 1.0)), a.of(1.0)],
        };
        let spread = spread.min(upper - lower);
        Link {
            range,
            level,
            spread,
            bend: (spread * if is_process { PROCESS_BEND } else { 1.0 })
                .min(0.25 * (upper - lower)),
        }
    }

    /// Rises with `z` at a slope of at most 1. It is convex without an upper bound, and concave without a lower.
    pub fn inside(self, z: Value<'g>) -> Value<'g> {
        let ([lower, upper], bend) = (self.range, self.bend);
        match self.range.map(f64::is_finite) {
            [false, false] => z,
            [true, false] => lower + bend * ((z - lower) * (1.0 / bend)).apply(Softplus),
            [false, true] => upper - bend * ((upper - z) * (1.0 / bend)).apply(Softplus),
            [true, true] => {
                // Further out, the difference would lose its digits.
                let (above, width) = ((z - lower) * (1.0 / bend), (upper - lower) / bend);
                let above = above.min(width + 40.0);
                (lower + bend * (above.apply(Softplus) - (above - width).apply(Softplus)))
                    .min(upper)
                    .max(lower)
            }
        }
    }

    /// The inverse, for a value strictly inside.
    pub fn outside(self, value: Value<'g>) -> Value<'g> {
        let push = |bound: f64, side: f64| match bound.is_finite() {
            true => {
                side * self.bend
                    * (1.0 - (side * (bound - value) / self.bend).apply(Exp)).apply(Log)
            }
            false => value.algebra.of(0.0),
        };
        value + push(self.range[0], 1.0) + push(self.range[1], -1.0)
    }

    fn outside_within(self, value: Value<'g>, nearest: f64) -> Value<'g> {
        let [lower, upper] = self.range;
        match lower.is_finite() || upper.is_finite() {
            true => self
                .outside(value.max(lower + nearest * self.bend).min(upper - nearest * self.bend)),
            false => value,
        }
    }

    /// What gives the data's level.
    pub fn start(self) -> Value<'g> {
        self.outside_within(self.level, NEAREST_START)
    }
}

impl Checker<'_> {
    fn with_link(
        &mut self,
        place: usize,
        write: impl for<'g> FnOnce(&'g Algebra, Link<'g>) -> Value<'g>,
    ) -> Option<Id> {
        let (learned, range) =
            (&self.model.learned[place], self.networks[place].constraints.range());
        learned.construction.as_ref()?;
        Some(
            self.graph.algebra(|a| {
                write(a, Link::new(a, learned, range, self.model.settings.scaling)).id
            }),
        )
    }

    /// A process's latent value, or a recurrent network's standardised result, in its range.
    pub(in crate::check) fn within_range(&mut self, place: usize, value: Id) -> Id {
        let is_standardised = self.model.learned[place].kind == oracle_abi::LearnedKind::Recurrent;
        self.with_link(place, |a, link| {
            link.inside(if is_standardised {
                link.start() + link.spread * value
            } else {
                a.of(value)
            })
        })
        .unwrap_or(value)
    }

    /// The latent value of a process for a label. One beyond a bound counts as just inside it.
    pub(in crate::check) fn before_range(
        &mut self,
        place: usize,
        label: Id,
        is_class: bool,
    ) -> Result<Id> {
        let constraints = &self.networks[place].constraints;
        if is_class && constraints.range().iter().any(|bound| bound.is_finite()) {
            return Err(constraints.refusal(
                |clause| matches!(clause.kind, Kind::Range(_)),
                "the logit of a classifier has no labels to warp",
            ));
        }
        Ok(self
            .with_link(place, |a, link| link.outside_within(a.of(label), NEAREST_LABEL))
            .unwrap_or(label))
    }
}
