//! Chooses how a network meets its pins and bounds without losing its shape.

use oracle_abi::Argument;

use super::conflicts::UNBUILT;
use super::{Clause, Constraints, Kind};
use crate::check::Result;

/// The most curved arguments whose corners are all evaluated.
const MOST_CORNERS: usize = 5;

/// A bound of the result, and 1 or -1 for the side of it on which the function lies.
#[derive(Clone, Copy, PartialEq)]
pub struct Wall {
    pub at: f64,
    pub side: f64,
}

pub enum Plan<'c> {
    /// Through these pins, and then into the range.
    Through(Vec<&'c Clause>),
    /// Monotone from the first pin to the second. If only one lies on a bound, it is the first.
    Between([&'c Clause; 2]),
    /// The rise from a pin on a bound, cut off where it would cross that.
    Rising(&'c Clause, Wall),
    /// The same, from a pin that is the vertex of a curved function.
    Vertex(&'c Clause, Wall),
    /// A curved function between two pins on the bound that it bends towards.
    Arch([&'c Clause; 2], Wall),
    /// Damped to a bound on each of these pins.
    Damped(Vec<&'c Clause>, Wall),
    /// A curved function, lifted until the corners of its ranges clear the bound that it bends towards.
    Lifted(Wall),
    Definite(Wall),
}

impl Constraints {
    pub(super) fn wall(&self, value: f64) -> Option<Wall> {
        let side = self.range().iter().position(|&bound| bound == value && bound.is_finite())?;
        Some(Wall { at: value, side: [1.0, -1.0][side] })
    }

    /// The bound that a curved function would cross if it went on for ever.
    pub(super) fn obstacle(&self) -> Option<Wall> {
        self.wall(self.range()[usize::from(self.curvature()? > 0.0)])
    }

    pub(super) fn plan<'c>(
        &self,
        pins: Vec<&'c Clause>,
        arguments: &[Argument],
    ) -> Result<Plan<'c>> {
        let matters = |clause: &Clause| {
            !matches!(clause.kind, Kind::Smooth(_) | Kind::Periodic(_) | Kind::Mirror(1.0))
        };
        let refuse = |why: &str| Err(self.refusal(matters, why));
        let refuse_smooth = |why: &str| {
            Err(self
                .refusal(|clause| matters(clause) || matches!(clause.kind, Kind::Smooth(_)), why))
        };
        let curved: Vec<usize> =
            self.arguments().filter(|&argument| self.is_curved(argument)).collect();
        let (obstacle, is_all_curved) = (self.obstacle(), curved.len() == arguments.len());
        if let Some(side) = self.definite() {
            return match curved.is_empty() || is_all_curved && obstacle.is_none() {
                true => Ok(Plan::Definite(Wall { at: 0.0, side })),
                false => refuse(
                    "a definite function is curved in all its arguments or in none, and then has no bound",
                ),
            };
        }
        if obstacle.is_some() {
            if let Some(open) =
                curved.iter().map(|&argument| &arguments[argument]).find(|it| it.range.is_none())
            {
                return refuse(&format!(
                    "only a constant meets them everywhere; declare a range on which they are to hold, as in `{} in [0, 10]`",
                    open.name
                ));
            }
            let is_many = curved.iter().filter(|&&argument| self.slope(argument).is_none()).count()
                > MOST_CORNERS
                || curved.iter().any(|&argument| self.widths[argument] > 1);
            if is_many
                || self.arguments().any(|argument| {
                    !self.is_curved(argument)
                        && (self.slope(argument).is_some() || self.lipschitz().is_some())
                })
            {
                return refuse(UNBUILT);
            }
            if self.smoothness() > Some(0)
                && !is_all_curved
                && curved.iter().any(|&argument| self.slope(argument).is_none())
            {
                return refuse_smooth(
                    "the function has a kink where another end of the range comes nearest to the bound",
                );
            }
        }
        // Subtracting the function on an edge would undo its shape along that edge.
        let may_subtract = pins.iter().all(|pin| {
            self.arguments()
                .all(|argument| pin.place(argument).is_some() || !self.has_shape(argument))
        });
        let walls: Vec<Option<Wall>> = pins.iter().map(|pin| self.wall(pin.number())).collect();
        let lies_within = |argument: usize, ends: [f64; 2]| {
            arguments[argument].range.is_some_and(|[lower, upper]| {
                lower >= ends[0].min(ends[1]) && upper <= ends[0].max(ends[1])
            })
        };
        let lies_beyond = |pin: &Clause, wall: Wall| {
            pin.places().all(|(argument, at)| {
                self.slope(argument).is_some_and(|slope| {
                    lies_within(argument, [at, slope * wall.side * f64::INFINITY])
                })
            })
        };
        let lies_between = |[p, q]: [&Clause; 2]| {
            p.places().zip(&q.at).all(|((argument, from), &to)| lies_within(argument, [from, to]))
        };
        let on_range = "the declared ranges must end at the pins, or lie on their open side";

        let plan = match (&pins[..], &walls[..]) {
            ([], _) => obstacle.map_or(Plan::Through(pins.clone()), Plan::Lifted),
            (&[p, q], _)
                if p.arguments == q.arguments
                    && may_subtract
                    && p.number() != q.number()
                    && self.apart(p, q).iter().all(|&argument| self.slope(argument).is_some()) =>
            {
                let rise = |argument: usize| {
                    self.slope(argument)
                        .zip(p.place(argument).zip(q.place(argument)))
                        .map_or(0.0, |(slope, (from, to))| slope * (to - from))
                };
                let [p, q] = if walls[0].is_none() && walls[1].is_some() { [q, p] } else { [p, q] };
                if self
                    .apart(p, q)
                    .into_iter()
                    .any(|argument| rise(argument) * (pins[1].number() - pins[0].number()) < 0.0)
                {
                    return refuse("the pins go against the slope");
                }
                match (obstacle, walls.iter().flatten().count()) {
                    _ if self.is_odd() => return refuse(UNBUILT),
                    (None, _) => Plan::Between([p, q]),
                    (Some(_), 2) if lies_between([p, q]) => Plan::Between([p, q]),
                    (Some(_), 1)
                        if self.smoothness() > Some(0)
                            && self.range().iter().all(|bound| bound.is_finite()) =>
                    {
                        return refuse_smooth("it would have a pole beyond its range");
                    }
                    (Some(wall), 1) if wall.at == p.number() && lies_beyond(p, wall) => {
                        Plan::Between([p, q])
                    }
                    _ => return refuse(on_range),
                }
            }
            (&[pin], &[Some(wall)])
                if may_subtract
                    && !self.is_odd()
                    && pin.arguments.iter().all(|&argument| self.slope(argument).is_some()) =>
            {
                if obstacle == Some(wall) && !lies_beyond(pin, wall) {
                    return refuse(on_range);
                }
                Plan::Rising(pin, wall)
            }
            (&[pin], &[Some(wall)])
                if self.curvature() == Some(wall.side)
                    && is_all_curved
                    && may_subtract
                    && self.arguments().all(|argument| {
                        self.slope(argument).is_none()
                            && (self.mirror(argument).is_none() || pin.place(argument) == Some(0.0))
                    }) =>
            {
                Plan::Vertex(pin, wall)
            }
            (&[p, q], &[Some(wall), other])
                if other == obstacle
                    && other == Some(wall)
                    && p.arguments == curved
                    && q.arguments == curved
                    && curved.len() == 1
                    && self.slope(curved[0]).is_none()
                    && self.mirror(curved[0]).is_none() =>
            {
                if !lies_between([p, q]) {
                    return refuse(on_range);
                }
                Plan::Arch([p, q], wall)
            }
            (_, &[Some(wall), ..])
                if curved.is_empty()
                    && !self.is_odd()
                    && walls.iter().all(|&other| other == Some(wall)) =>
            {
                Plan::Damped(pins.clone(), wall)
            }
            _ if !may_subtract && walls.iter().all(Option::is_none) => {
                return refuse(
                    "a pin along an edge keeps the shape along it only if it lies on a bound, as with `positive`",
                );
            }
            _ if obstacle.is_some()
                || walls.iter().any(Option::is_some)
                || !self.stay_in_shape(&pins) =>
            {
                return refuse(UNBUILT);
            }
            _ => Plan::Through(pins.clone()),
        };
        let is_scaled = pins.len() > 1
            || self.is_odd() && !pins.is_empty()
            || matches!(plan, Plan::Damped(..) | Plan::Vertex(..));
        if is_scaled && self.lipschitz().is_some() {
            return refuse("the way in which these pins are met has no limit on its slope");
        }
        let is_cut = matches!(plan, Plan::Rising(..))
            || matches!(plan, Plan::Between(_)) && walls.iter().any(Option::is_some);
        if is_cut
            && obstacle.is_none_or(|wall| !walls.contains(&Some(wall)))
            && self.smoothness() > Some(0)
        {
            return refuse_smooth("the function has a kink where it leaves its bound");
        }
        Ok(plan)
    }

    /// Whether the corrections of [`Self::through`] leave slopes and curves as they are.
    fn stay_in_shape(&self, pins: &[&Clause]) -> bool {
        let is_kept = |(p, q): (&Clause, &Clause)| {
            let apart = self.apart(p, q);
            let is_chord = pins.len() == 2
                && p.arguments == q.arguments
                && apart.iter().all(|&argument| {
                    self.slope(argument).is_none() && self.mirror(argument).is_none()
                });
            is_chord || apart.iter().all(|&argument| !self.has_shape(argument))
        };
        let turns_slope = |pin: &&Clause| {
            pin.arguments
                .iter()
                .any(|&argument| self.mirror(argument) == Some(-1.0) && self.has_shape(argument))
        };
        !pins.iter().any(turns_slope)
            && pins
                .iter()
                .enumerate()
                .all(|(place, &p)| pins[..place].iter().all(|&q| is_kept((p, q))))
    }
}
