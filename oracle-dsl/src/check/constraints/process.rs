//! A constrained process. Mirrors and pins are linear in the function, so they pass exactly into its mean
//! and into both sides of its kernel.

use std::f64::consts::TAU;

use super::core::derivatives;
use super::range::Link;
use super::{Clause, Kind, on_circle};
use crate::check::{Checker, Result};
use crate::graph::{Id, Value};

/// The kernels whose functions have only so many derivatives.
const ROUGH: [(&str, usize); 3] = [("matern12", 0), ("matern32", 1), ("matern52", 2)];

impl<'a> Checker<'a> {
    /// The arguments as a kernel sees them. A periodic one lies on a circle whose length is its period.
    pub(in crate::check) fn embedded(
        &mut self,
        place: usize,
        mut scope: Vec<(&'a str, Id)>,
    ) -> Vec<(&'a str, Id)> {
        for (argument, (_, value)) in scope.iter_mut().enumerate() {
            if let Some(period) = self.networks[place].constraints.period(argument) {
                let circle = on_circle(&mut self.graph, *value, period);
                *value = self.graph.scale(period / TAU, circle);
            }
        }
        scope
    }

    /// `parts` are the names of its kernels, each with an expression that is as smooth, Matérn's aside.
    pub(in crate::check) fn construct_process(
        &mut self,
        process: usize,
        parts: &[(&str, Id)],
    ) -> Result<()> {
        let place = self.model.processes[process].learned;
        let (c, learned) =
            (self.networks[place].constraints.clone(), self.model.learned[place].clone());
        let is_other = |clause: &Clause| {
            matches!(
                clause.kind,
                Kind::Slope(_) | Kind::Curve(_) | Kind::Definite(_) | Kind::Lipschitz(_)
            )
        };
        if c.clauses.iter().any(is_other) {
            return Err(c.refusal(
                is_other,
                "no kernel gives that to a Gaussian process; a network takes it",
            ));
        }
        let pins = c.pins(&mut self.graph)?;
        if pins.iter().any(|pin| c.wall(pin.number()).is_some()) {
            return Err(c.refusal(
                |clause| matches!(clause.kind, Kind::Range(_) | Kind::Pin(..)),
                "a Gaussian process never reaches its bound; a network does",
            ));
        }
        let own = self.graph.concat(&c.variables);
        let mean = self.prior_mean(process, own)?;
        let is_read = |argument: &usize| {
            self.graph.reachable(&[mean], |_| false).contains(&c.variables[*argument])
        };
        if c.arguments().filter(is_read).any(|argument| c.period(argument).is_some()) {
            return Err(c.refusal(
                |clause| matches!(clause.kind, Kind::Periodic(_)),
                "the mean depends on that argument",
            ));
        }
        self.check_smoothness(&c, &[])?;
        let order_of = |&(name, part): &(&str, Id)| {
            ROUGH
                .iter()
                .find(|(rough, _)| *rough == name)
                .map_or_else(|| derivatives(&self.graph, part), |&(_, order)| Some(order))
        };
        if let Some((name, _)) =
            parts.iter().chain(&[("mean", mean)]).find(|part| order_of(part) < c.smoothness())
        {
            return Err(c.refusal(
                |clause| matches!(clause.kind, Kind::Smooth(_)),
                &format!("`{name}` is not known to have that many derivatives"),
            ));
        }

        let covariance = self.graph.covariances[process].clone();
        let points: Vec<Id> =
            self.scope_of(process, covariance.point).into_iter().map(|(_, part)| part).collect();
        let (mean, kernel) = self.graph.algebra(|a| -> Result<_> {
            let link = Link::new(a, &learned, c.range(), true);
            let (edges, points_pinned): (Vec<&Clause>, Vec<&Clause>) =
                pins.iter().partition(|pin| pin.arguments.len() < c.widths.len());
            let target = |pin: &Clause| link.outside(a.of(pin.value()));
            let mirrored = |value| {
                c.mirrored(value, |value: Value, argument| {
                    value.at(c.variables[argument], -a.of(c.variables[argument]))
                })
            };
            let on_side = |kernel: Value<'_>, side: Id| {
                let shaped =
                    c.through(mirrored(a.of(kernel.id).at(side, own)), &edges, |_| a.of(0.0));
                let parts: Vec<Id> = a.with(|g| {
                    let mut offset = 0;
                    c.widths
                        .iter()
                        .map(|&width| {
                            offset += width;
                            g.slice(side, offset - width, width)
                        })
                        .collect()
                });
                c.variables
                    .iter()
                    .zip(parts)
                    .fold(shaped, |value, (&variable, part)| value.at(variable, part))
            };
            let mirrors = c.arguments().filter(|&argument| c.mirror(argument).is_some()).count();
            let mut kernel =
                on_side(on_side(a.of(covariance.orders[0]), covariance.point), covariance.centre)
                    * 2f64.powi(mirrors as i32);
            let mean = c.through(mirrored(a.of(mean)), &edges, target);
            let mut mean = c
                .variables
                .iter()
                .zip(&points)
                .fold(mean, |value, (&variable, &part)| value.at(variable, part));
            let prior = kernel;
            for pin in points_pinned {
                let parts: Vec<Id> = pin
                    .places()
                    .map(|(argument, at)| a.with(|g| g.numbers(at, c.widths[argument])))
                    .collect();
                let at = a.build(|g| g.concat(&parts));
                let with_pin = kernel.at(covariance.centre, at);
                let [left, whole] = [kernel, prior].map(|kernel| {
                    let variance = kernel.at(covariance.centre, at).at(covariance.point, at);
                    a.with(|g| g.interpret(variance.id, &|_, _| 1.0)[0])
                });
                if left <= 1e-12 * whole {
                    return Err(super::refusal(
                        &[pin],
                        "the kernel and the other pins leave the process no freedom there",
                    ));
                }
                let weight = with_pin / with_pin.at(covariance.point, at);
                mean = mean + weight * (target(pin) - mean.at(covariance.point, at));
                kernel = kernel - weight * kernel.at(covariance.point, at);
            }
            Ok((mean.id, kernel.id))
        })?;
        (self.networks[place].constructed, self.graph.covariances[process].orders[0]) =
            (Some(mean), kernel);
        self.within_limit(c.clauses[0].span)
    }
}
