//! Which equation determines which unknown, and which must be solved together.

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;

pub struct Structure {
    /// The unknowns that each equation holds.
    holds: Vec<Vec<usize>>,
    /// The equation of each unknown, in a largest matching that prefers the earlier equations.
    pub equation_of: Vec<Option<usize>>,
}

impl Structure {
    pub fn new(holds: Vec<Vec<usize>>, unknowns: usize) -> Structure {
        let mut structure = Structure { holds, equation_of: vec![None; unknowns] };
        for equation in 0..structure.holds.len() {
            structure.assign(equation, &mut vec![false; unknowns]);
        }
        structure
    }

    /// Finds an unknown for an equation, if need be by moving other equations on.
    fn assign(&mut self, equation: usize, seen: &mut [bool]) -> bool {
        let mut candidates = self.holds[equation].clone();
        candidates.sort_by_key(|&unknown| self.equation_of[unknown].is_some());
        for unknown in candidates {
            if !std::mem::replace(&mut seen[unknown], true)
                && self.equation_of[unknown].is_none_or(|other| self.assign(other, seen))
            {
                self.equation_of[unknown] = Some(equation);
                return true;
            }
        }
        false
    }

    /// The unknowns that `wanted` need, themselves included. An equation that is not matched adds none.
    fn needed(&self, wanted: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let (mut seen, mut pending) = (vec![false; self.equation_of.len()], Vec::from_iter(wanted));
        while let Some(unknown) = pending.pop() {
            if !std::mem::replace(&mut seen[unknown], true) {
                pending.extend(
                    self.equation_of[unknown].iter().flat_map(|&equation| &self.holds[equation]),
                );
            }
        }
        (0..seen.len()).filter(|&unknown| seen[unknown]).collect()
    }

    /// Whether the equations fix an unknown, however the others are matched.
    pub fn determines(&self, unknown: usize) -> bool {
        self.needed([unknown]).into_iter().all(|needed| self.equation_of[needed].is_some())
    }

    /// The equations among which some are too many, and the unknowns that they hold.
    pub fn surplus(&self) -> (Vec<usize>, Vec<usize>) {
        let is_spare = |equation: &usize| !self.equation_of.contains(&Some(*equation));
        let mut equations: Vec<usize> = (0..self.holds.len()).filter(is_spare).collect();
        let unknowns =
            self.needed(equations.iter().flat_map(|&equation| self.holds[equation].clone()));
        equations.extend(unknowns.iter().filter_map(|&unknown| self.equation_of[unknown]));
        equations.sort_unstable();
        (equations, unknowns)
    }

    /// The smallest blocks that give some determined unknowns. Each needs only those before it.
    pub fn blocks(&self, wanted: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
        let needed = self.needed(wanted);
        let edges = needed.iter().flat_map(|&unknown| {
            let held = self.equation_of[unknown].iter().flat_map(|&equation| &self.holds[equation]);
            held.map(move |&other| (unknown, other))
        });
        let blocks =
            tarjan_scc(&DiGraph::<(), (), usize>::from_edges(edges)).into_iter().map(|nodes| {
                let mut block: Vec<usize> = nodes.into_iter().map(|node| node.index()).collect();
                block.sort_unstable();
                block
            });
        blocks.filter(|block| needed.binary_search(&block[0]).is_ok()).collect()
    }
}
