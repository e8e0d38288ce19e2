//! Symbolic differentiation, from graph to graph, so that it nests.
//!
//! Each primitive has one forward rule, and each linear one a transpose. Reverse mode is the two
//! composed. `None` stands for a derivative that is 0 by construction.

mod forward;
mod transpose;

use crate::graph::{Graph, Id, Leaf};

pub use forward::tangents;

/// The cotangent of each of `wrt`, given pairs of a result and its cotangent.
pub fn cotangents(graph: &mut Graph, results: &[(Id, Id)], wrt: &[Id]) -> Vec<Option<Id>> {
    let direction = |&node: &Id| (node, graph.leaf(Leaf::Tangent(node), graph.width(node)));
    let seeds: Vec<(Id, Id)> = wrt.iter().map(direction).collect();
    seeds.iter().for_each(|&(node, direction)| graph.name_derivative(direction, node, false));
    let roots: Vec<Id> = results.iter().map(|&(result, _)| result).collect();
    let linear: Vec<(Id, Id)> = tangents(graph, &roots, &seeds)
        .into_iter()
        .zip(results)
        .filter_map(|(tangent, &(_, cotangent))| Some((tangent?, cotangent)))
        .collect();
    let found = transpose::transpose(graph, &linear);
    seeds.iter().map(|(_, direction)| found.get(direction).copied()).collect()
}
