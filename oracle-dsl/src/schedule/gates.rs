//! Finds the products that go through a `relu`, or that a reverse pass multiplies by the slope of an activation.
//! Their kernel does that too, while the result is in its wide registers.

use oracle_abi::Activation;
use rustc_hash::{FxHashMap, FxHashSet};

use super::kernels::times_vector;
use super::{Scheduler, Setting};
use crate::graph::{Binary, Id, Op, Reads};
use crate::loops::Instruction;

#[derive(Clone, Copy)]
pub struct Gate {
    pub product: Id,
    /// The product's factors, and then its bias, or the values that the slope is a function of.
    pub operands: [Id; 3],
    pub activation: Activation,
}

struct Search<'a> {
    setting: &'a Setting<'a>,
    users: FxHashMap<Id, usize>,
}

/// The gates by the node that each computes. The nodes within them are taken out of `nodes`.
pub fn find(setting: &Setting, roots: &[Id], nodes: &mut Vec<Id>) -> FxHashMap<Id, Gate> {
    let computed = nodes.iter().copied().filter(|id| !setting.given.contains_key(id));
    let search = Search { setting, users: setting.graph.users(computed, roots) };
    let (mut gates, mut within) = (FxHashMap::default(), FxHashSet::default());
    for &id in nodes.iter().filter(|&&id| setting.graph.width(id) > 1) {
        if let Some((gate, inner)) = search.gate(id) {
            within.extend(inner.into_iter().chain([gate.product]));
            gates.insert(id, gate);
        }
    }
    nodes.retain(|id| !within.contains(id));
    gates
}

impl Search<'_> {
    /// What a node computes, unless it is given.
    fn op(&self, id: Id) -> Option<&Op> {
        Some(self.setting.graph.op(id)).filter(|_| !self.setting.given.contains_key(&id))
    }

    /// The same, if it has one user.
    fn own(&self, id: Id) -> Option<&Op> {
        self.op(id).filter(|_| self.users[&id] == 1)
    }

    fn has_lanes(&self, id: Id) -> bool {
        self.setting.graph.reads(id, Reads::LANE)
    }

    /// The gate that computes a node, and the nodes within it besides its product.
    fn gate(&self, id: Id) -> Option<(Gate, Vec<Id>)> {
        let (graph, in_lanes) = (self.setting.graph, self.setting.stride > 1);
        match *self.op(id)? {
            Op::Binary(Binary::Max, [zero, product]) if in_lanes && graph.is_zero(zero) => {
                let &Op::Affine(operands @ [.., bias]) = self.own(product)? else { return None };
                let gate = Gate { product, operands, activation: Activation::Relu };
                (!graph.is_zero(bias) && !self.has_lanes(bias)).then(|| (gate, Vec::new()))
            }
            Op::Select([is_off, zero, product]) if in_lanes && graph.is_zero(zero) => {
                let &Op::Binary(Binary::LessEqual, [y, edge]) = self.own(is_off)? else {
                    return None;
                };
                self.sloped(product, y, Activation::ReluSlope, vec![is_off])
                    .filter(|_| graph.is_zero(edge))
            }
            Op::Binary(Binary::Multiply, [a, b]) => {
                [[a, b], [b, a]].into_iter().find_map(|[slope, product]| {
                    match self.of_tanh(slope) {
                        Some((y, square)) => {
                            self.sloped(product, y, Activation::TanhSlope, vec![slope, square])
                        }
                        None => self.sloped(product, slope, Activation::GivenSlope, Vec::new()),
                    }
                })
            }
            _ => None,
        }
    }

    /// The `y` and the square of `1 - y²`.
    fn of_tanh(&self, slope: Id) -> Option<(Id, Id)> {
        let &Op::Binary(Binary::Subtract, [one, square]) = self.own(slope)? else { return None };
        let &Op::Binary(Binary::Multiply, [y, other]) = self.own(square)? else { return None };
        (self.setting.graph.as_number(one) == Some(1.0) && y == other).then_some((y, square))
    }

    fn sloped(
        &self,
        product: Id,
        y: Id,
        activation: Activation,
        mut within: Vec<Id>,
    ) -> Option<(Gate, Vec<Id>)> {
        let in_lanes = self.setting.stride > 1;
        let [matrix, x] = match *self.own(product)? {
            Op::Transposed(factors) if in_lanes || self.setting.packed.contains_key(&product) => {
                factors
            }
            // What remains of the product of a layer with one unit.
            Op::Binary(Binary::Multiply, [a, b]) if in_lanes => {
                let [column, row] = if self.has_lanes(a) { [b, a] } else { [a, b] };
                let &Op::Splat(scalar) = self.op(row)? else { return None };
                within.extend(self.own(row).map(|_| row));
                (!self.has_lanes(column) && self.has_lanes(scalar)).then_some([column, scalar])?
            }
            _ => return None,
        };
        let is_in_memory = self.op(y).is_none_or(|op| matches!(op, Op::Apply(..)));
        (self.has_lanes(y) && is_in_memory)
            .then_some((Gate { product, operands: [matrix, x, y], activation }, within))
    }
}

impl Scheduler<'_> {
    pub(super) fn emit_gate(
        &mut self,
        id: Id,
        Gate { product, operands: [matrix, x, third], activation }: Gate,
    ) {
        let (graph, stride, result) =
            (self.setting.graph, self.setting.stride, self.destination(id));
        let (matrix, x) = (self.matrix(product, matrix, x), self.dense(x, stride));
        let third = self.dense(third, if activation.is_slope() { stride } else { 1 });
        let mut instruction =
            times_vector(matrix, x, (!activation.is_slope()).then_some(third), result);
        let Instruction::Product { shape, bias, .. } = &mut instruction else {
            unreachable!("a gate is wider than a `Dot`")
        };
        (shape.activation, *bias) = (Some(activation), third);
        let [id, product] = [id, product].map(|id| graph.name(id).unwrap_or("_".into()));
        let remark = if activation.is_slope() {
            format!("{id} = slope * {product}")
        } else {
            format!("{id} = relu({product})")
        };
        self.code.extend([Instruction::Remark(remark), instruction]);
    }
}
