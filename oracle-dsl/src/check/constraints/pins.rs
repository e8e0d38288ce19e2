//! Pinned values, at points and along edges.

use std::f64::consts::PI;

use oracle_abi::Transcendental::Sin;

use super::{Clause, Constraints, Kind, refusal};
use crate::check::Result;
use crate::graph::{Algebra, Binary, Graph, Id, Mark, Value};

impl Clause {
    /// Where a pin fixes an argument, if it does.
    pub(super) fn place(&self, argument: usize) -> Option<f64> {
        Some(self.at[self.arguments.iter().position(|&own| own == argument)?])
    }

    pub(super) fn places(&self) -> impl Iterator<Item = (usize, f64)> {
        self.arguments.iter().copied().zip(self.at.iter().copied())
    }

    pub(super) fn value(&self) -> Id {
        let Kind::Pin(value, _) = self.kind else { unreachable!("it is a pin") };
        value
    }

    /// A pin's value, or NaN if that varies.
    pub(super) fn number(&self) -> f64 {
        if let Kind::Pin(_, Some(number)) = self.kind { number } else { f64::NAN }
    }
}

impl Constraints {
    /// The pins that the symmetries and the other pins do not imply; edges before points.
    pub(super) fn pins(&self, g: &mut Graph) -> Result<Vec<&Clause>> {
        let mut all: Vec<&Clause> =
            self.clauses.iter().filter(|clause| matches!(clause.kind, Kind::Pin(..))).collect();
        all.sort_by_key(|pin| pin.arguments.len());
        let mut kept: Vec<&Clause> = Vec::new();
        for pin in all {
            let on_node = |(argument, at): (usize, f64)| {
                self.mirror(argument) == Some(-1.0) && self.is_same(argument, at, -at)
            };
            let mut is_implied = pin.places().any(on_node);
            if is_implied && pin.number() != 0.0 {
                return Err(self.refusal(
                    |it| {
                        it.span == pin.span
                            || matches!(it.kind, Kind::Mirror(_) | Kind::Periodic(_))
                    },
                    "the symmetry makes the function 0 there",
                ));
            }
            for &earlier in kept.iter().filter(|earlier| self.apart(pin, earlier).is_empty()) {
                let is_flipped = |&(argument, at): &(usize, f64)| {
                    self.mirror(argument) == Some(-1.0)
                        && earlier
                            .place(argument)
                            .is_some_and(|own| !self.is_same(argument, own, at))
                };
                let sign = (-1f64).powi(pin.places().filter(is_flipped).count() as i32);
                let [first, second] = g.algebra(|a| {
                    [
                        self.on_pin(sign * a.of(earlier.value()), pin).id,
                        self.on_pin(a.of(pin.value()), earlier).id,
                    ]
                });
                let is_close = |(a, b): (f64, f64)| (a - b).abs() <= 1e-12 * a.abs().max(1.0);
                if first != second
                    && !g.as_number(first).zip(g.as_number(second)).is_some_and(is_close)
                {
                    return Err(refusal(&[earlier, pin], "they differ where they meet"));
                }
                is_implied |=
                    earlier.arguments.iter().all(|argument| pin.arguments.contains(argument));
            }
            kept.extend((!is_implied).then_some(pin));
        }
        Ok(kept)
    }

    fn is_same(&self, argument: usize, a: f64, b: f64) -> bool {
        self.period(argument)
            .map_or(a == b, |period| ((a - b) / period - ((a - b) / period).round()).abs() < 1e-12)
    }

    /// The arguments that two pins fix at places that no symmetry joins.
    pub(super) fn apart(&self, pin: &Clause, other: &Clause) -> Vec<usize> {
        let differs = |&(argument, at): &(usize, f64)| {
            other.place(argument).is_some_and(|own| {
                !(self.is_same(argument, at, own)
                    || self.mirror(argument).is_some() && self.is_same(argument, at, -own))
            })
        };
        pin.places().filter(differs).map(|(argument, _)| argument).collect()
    }

    pub(super) fn on_pin<'g>(&self, value: Value<'g>, pin: &Clause) -> Value<'g> {
        pin.places().fold(value, |value, (argument, at)| value.at(self.variables[argument], at))
    }

    /// `value`, which is `target` on the pin but for rounding, without that rounding.
    pub(super) fn exact<'g>(
        &self,
        value: Value<'g>,
        places: impl Iterator<Item = (usize, f64)>,
        target: Value<'g>,
    ) -> Value<'g> {
        let a = value.algebra;
        let is_there = places.fold(a.of(1.0), |all, (argument, at)| {
            let hits = a.of(self.variables[argument]).binary(Binary::Equal, at);
            all.and(if hits.width() == 1 {
                hits
            } else {
                hits.total().binary(Binary::Equal, hits.width() as f64)
            })
        });
        value - is_there.select(value - target, 0.0).mark(Mark::Rounding)
    }

    /// `value` less itself on the pin.
    pub(super) fn rise<'g>(&self, value: Value<'g>, pin: &Clause) -> Value<'g> {
        self.exact(value - self.on_pin(value, pin), pin.places(), value.algebra.of(0.0))
    }

    /// A smooth measure of distance that has an argument's symmetries, and is 0 only at `at` and its images.
    pub(super) fn gap<'g>(&self, a: &'g Algebra, argument: usize, at: f64) -> Value<'g> {
        let from = |at: f64| {
            let gap = a.of(self.variables[argument]) - at;
            self.period(argument)
                .map_or(gap, |period| (gap * (PI / period)).apply(Sin) * (period / PI))
        };
        match self.mirror(argument) {
            Some(_) if !self.is_same(argument, at, -at) => {
                (from(at) * from(-at) / (2.0 * at)).square().total()
            }
            _ => from(at).square().total(),
        }
    }

    /// Corrects `value` to its `target` on each pin in turn, by a weight that is 0 on the earlier ones.
    pub(super) fn through<'g>(
        &self,
        mut value: Value<'g>,
        pins: &[&Clause],
        target: impl Fn(&Clause) -> Value<'g>,
    ) -> Value<'g> {
        let a = value.algebra;
        for (place, pin) in pins.iter().enumerate() {
            let mut weight = a.of(1.0);
            for earlier in &pins[..place] {
                let apart = self.apart(pin, earlier);
                let from = |&argument: &usize| earlier.place(argument).expect("both fix it");
                let relative = |distance: Value<'g>| distance / self.on_pin(distance, pin);
                weight =
                    weight
                        * match apart.iter().find(|&&argument| self.is_curved(argument)) {
                            _ if apart.is_empty() => a.of(1.0),
                            // A chord bends nothing.
                            Some(argument) => {
                                relative((a.of(self.variables[*argument]) - from(argument)).total())
                            }
                            None => {
                                2.0 - 2.0
                                    / (1.0
                                        + relative(a.sum(apart.iter().map(|argument| {
                                            self.gap(a, *argument, from(argument))
                                        }))))
                            }
                        };
            }
            for (argument, at) in
                pin.places().filter(|&(argument, _)| self.mirror(argument) == Some(-1.0))
            {
                let x = a.of(self.variables[argument]);
                let odd = self
                    .period(argument)
                    .map_or(x, |period| (x * (2.0 * PI / period)).apply(Sin))
                    .total();
                let ratio = odd / odd.at(x, at);
                weight = weight
                    * if self.has_shape(argument) {
                        ratio
                    } else {
                        2.0 * ratio / (1.0 + ratio.square())
                    };
            }
            value = value - weight * (self.on_pin(value, pin) - target(pin));
        }
        pins.iter().fold(value, |value, pin| self.exact(value, pin.places(), target(pin)))
    }
}
