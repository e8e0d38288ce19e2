//! Finds the products that a reverse pass multiplies by the slope of an activation. Their kernel does that
//! too, while the result is in its wide registers.

use oracle_abi::{Activation, Addend, Form, Product, Size};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Scheduler, Setting};
use crate::graph::{Binary, Id, Op, Reads};
use crate::loops::Instruction;

#[derive(Clone, Copy)]
pub struct Gate {
    pub product: Id,
    /// The product's factors, and the values that the slope is a function of.
    pub operands: [Id; 3],
    pub slope: Activation,
}

/// The gates by the node that each computes. The nodes within them are taken out of `nodes`.
pub fn find(setting: &Setting, roots: &[Id], nodes: &mut Vec<Id>) -> FxHashMap<Id, Gate> {
    let (graph, mut users) = (setting.graph, FxHashMap::<Id, usize>::default());
    let op = |id: Id| Some(graph.op(id)).filter(|_| !setting.given.contains_key(&id));
    let operands = nodes.iter().filter_map(|&id| op(id)).flat_map(Op::operands);
    operands.chain(roots).for_each(|&id| *users.entry(id).or_default() += 1);
    let own = |id: Id| op(id).filter(|_| users[&id] == 1);
    let has_lanes = |id| graph.reads(id, Reads::LANE);

    let factors = |product: Id| match *own(product)? {
        Op::Transposed(factors) if setting.stride > 1 || setting.packed.contains_key(&product) => {
            Some((factors, None))
        }
        // What remains of the product of a layer with one unit.
        Op::Binary(Binary::Multiply, [a, b]) if setting.stride > 1 => {
            [[a, b], [b, a]].into_iter().find_map(|[column, row]| {
                let &Op::Splat(scalar) = op(row)? else { return None };
                (!has_lanes(column) && has_lanes(scalar))
                    .then_some(([column, scalar], own(row).map(|_| row)))
            })
        }
        _ => None,
    };
    let of_tanh = |slope: Id| {
        let &Op::Binary(Binary::Subtract, [one, square]) = own(slope)? else { return None };
        let &Op::Binary(Binary::Multiply, [y, other]) = own(square)? else { return None };
        (graph.as_number(one) == Some(1.0) && y == other).then_some((y, square))
    };
    let (mut gates, mut within) = (FxHashMap::default(), FxHashSet::default());
    for &id in nodes.iter().filter(|&&id| graph.width(id) > 1) {
        let Some(&Op::Binary(Binary::Multiply, [a, b])) = op(id) else { continue };
        let gate = [[a, b], [b, a]].into_iter().find_map(|[slope, product]| {
            let ([matrix, x], splat) = factors(product)?;
            let (y, kind, inner) = match of_tanh(slope) {
                Some((y, square)) => (y, Activation::TanhSlope, vec![slope, square]),
                None => (slope, Activation::GivenSlope, Vec::new()),
            };
            let is_in_memory = op(y).is_none_or(|op| matches!(op, Op::Apply(..)));
            (has_lanes(y) && is_in_memory).then(|| {
                within.extend(inner.into_iter().chain(splat).chain([product]));
                Gate { product, operands: [matrix, x, y], slope: kind }
            })
        });
        gates.extend(gate.map(|gate| (id, gate)));
    }
    nodes.retain(|id| !within.contains(id));
    gates
}

impl Scheduler<'_> {
    pub(super) fn emit_gate(
        &mut self,
        id: Id,
        Gate { product, operands: [matrix, x, y], slope }: Gate,
    ) {
        let (graph, result) = (self.setting.graph, self.destination(id));
        let matrix = self.matrix(product, matrix, x);
        let [x, y] = [x, y].map(|operand| self.dense(operand, self.setting.stride));
        let mut instruction = super::kernels::times_vector(matrix, x, None, result);
        let Instruction::Product {
            shape:
                Product {
                    form: Form::Broadcast,
                    addend: Addend::Nothing,
                    activation,
                    columns: Size::Count | Size::Fixed(2..),
                    ..
                },
            bias,
            ..
        } = &mut instruction
        else {
            unreachable!("only such products are gated")
        };
        (*activation, *bias) = (Some(slope), y);
        let name = |id| graph.name(id).unwrap_or("_".into());
        self.code.extend([
            Instruction::Remark(format!("{} = slope * {}", name(id), name(product))),
            instruction,
        ]);
    }
}
