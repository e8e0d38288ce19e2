//! The stages of a Gaussian process.

use oracle_abi::{ProcessStages, Spread};

use super::stage::{Derivative, Request};
use super::{Assembler, PAIR_LANES, ROW_LANES};
use crate::check::ProcessGraph;
use crate::differentiate::cotangents;
use crate::graph::{Graph, Id, Leaf, Op, Reads};

/// With more arguments, the longer block of pairs would not stay in the cache.
const FEW_ARGUMENTS: usize = 12;

impl Assembler<'_> {
    /// `targets` are the numbers of the predictions, and the function on its own.
    pub(super) fn process(
        &mut self,
        name: &str,
        place: usize,
        process: &ProcessGraph,
        targets: [&[Id]; 2],
    ) -> ProcessStages {
        let centre = self.graph.covariances[place].centre;
        let (arity, named) = (self.graph.width(centre), |part: &str| format!("{name}_{part}"));
        let rows = self.derived.replace(self.graph, &process.rows, Reads::NONE);
        let pairs = Request {
            name: &named("pairs"),
            results: &[process.pairs],
            stride: if arity <= FEW_ARGUMENTS { PAIR_LANES } else { ROW_LANES },
            states: if self.graph.reads(process.pairs, Reads::STATE) { arity } else { 0 },
            derivative: Derivative::Fused,
        };
        let kinds = [("outputs", targets[0], self.row_states), ("alone", targets[1], 0)];
        ProcessStages {
            rows: self.stage(Request {
                derivative: Derivative::Summed,
                ..Request::rows(&named("rows"), &rows)
            }),
            pairs: self.stage(pairs),
            centre: self.shared.offset(self.graph, centre),
            features: self.stage(Request::rows(&named("features"), &process.features)),
            spreads: kinds
                .map(|(kind, targets, states)| self.spread(&named(kind), place, targets, states)),
        }
    }

    fn spread(&mut self, name: &str, process: usize, targets: &[Id], states: usize) -> Spread {
        let g = &mut *self.graph;
        let (mut results, mut sites, mut cross) = (Vec::new(), Vec::new(), Vec::new());
        for (place, &target) in targets.iter().enumerate() {
            if let Some([variance, covariance]) = linearise(g, process, target) {
                results.push(place);
                sites.push(variance);
                cross.push(covariance);
            }
        }
        // What does not depend on the centre is computed once for each row.
        let mut fixed = g.reachable(&cross, |id| !g.reads(id, Reads::CENTRE));
        fixed.retain(|&id| !g.reads(id, Reads::CENTRE) && g.reads(id, Reads::LANE));
        let (mut columns, mut next) = (Vec::new(), 0);
        for &value in &fixed {
            columns.push((value, g.leaf(Leaf::Coordinate(next), g.width(value))));
            next += g.width(value);
        }
        let cross = g.substitute(&cross, &columns);
        sites.extend(fixed);
        Spread {
            results,
            sites: self.stage(Request::rows(&format!("{name}_sites"), &sites).with_states(states)),
            cross: self.stage(Request::rows(&format!("{name}_cross"), &cross)),
        }
    }
}

/// To first order, a number is a weighted sum of a process's values and derivatives. Returns that
/// sum's prior variance, and its covariance with the process at the centre.
fn linearise(g: &mut Graph, process: usize, target: Id) -> Option<[Id; 2]> {
    let mut uses = g.reachable(&[target], |id| !g.reads(id, Reads::POSTERIOR));
    uses.retain(|&id| matches!(*g.op(id), Op::Expansion { process: own, .. } if own == process));
    let one = g.number(1.0);
    let weights = cotangents(g, &[(target, one)], &uses);
    let terms: Vec<(Id, u32, Id)> = uses
        .into_iter()
        .zip(weights)
        .filter_map(|(id, weight)| match *g.op(id) {
            Op::Expansion { order, arguments, .. } => Some((weight?, order, arguments)),
            _ => None,
        })
        .collect();
    let weighted = |g: &mut Graph, weight, values| {
        let products = g.absorb(weight, values);
        g.total(products)
    };
    let mut parts = Vec::new();
    for &(weight, order, arguments) in &terms {
        let covariance = g.covariance(process, order, arguments);
        parts.push(weighted(g, weight, covariance));
    }
    let (covariance, centre) = (g.sum(parts.drain(..)), g.covariances[process].centre);
    for &(weight, order, arguments) in &terms {
        let derivative = (0..order).fold(covariance, |value, _| g.gradients(value, centre));
        let derivative = g.substitute(&[derivative], &[(centre, arguments)])[0];
        parts.push(weighted(g, weight, derivative));
    }
    (!terms.is_empty()).then(|| [g.sum(parts), covariance])
}
