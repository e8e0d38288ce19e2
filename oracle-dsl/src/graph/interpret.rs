//! A slow interpreter: it works out constants, and is the truth that tests compare with.

use rustc_hash::FxHashMap;

use super::{Graph, Id, Leaf, Op, op};

impl Graph {
    /// The elements of `root`, given each element of each leaf.
    pub fn interpret(&self, root: Id, leaf: &dyn Fn(Leaf, usize) -> f64) -> Vec<f64> {
        let mut values: FxHashMap<Id, Vec<f64>> = FxHashMap::default();
        for id in self.reachable(&[root], |_| false) {
            let width = self.width(id);
            let each = |element: &dyn Fn(usize) -> f64| (0..width).map(element).collect();
            let x: Vec<&[f64]> = self.op(id).operands().iter().map(|x| &values[x][..]).collect();
            let value: Vec<f64> = match *self.op(id) {
                Op::Number(bits) => vec![f64::from_bits(bits); width],
                Op::Leaf(kind) => each(&|i| leaf(kind, i)),
                Op::Unary(unary, _) => each(&|i| unary.of(x[0][i])),
                Op::Binary(binary, _) => each(&|i| binary.of(x[0][i], x[1][i])),
                Op::Apply(function, _) => each(&|i| op::apply(function, x[0][i], x[1][i])),
                Op::Select(_) => each(&|i| if x[0][i] != 0.0 { x[1][i] } else { x[2][i] }),
                Op::Mark(..) | Op::Concat(_) => x.concat(),
                Op::Splat(_) => vec![x[0][0]; width],
                Op::Slice(_, offset) => x[0][offset..offset + width].to_vec(),
                Op::Total(_) => vec![x[0].iter().sum()],
                Op::Affine(_) => each(&|i| x[2][i] + dot(x[0][i * x[1].len()..].iter(), x[1])),
                Op::Transposed(_) => each(&|j| dot(x[0][j..].iter().step_by(width), x[1])),
                Op::Outer(_) => each(&|i| x[0][i / x[1].len()] * x[1][i % x[1].len()]),
                Op::Solve(..) | Op::Iterate(..) | Op::Root(_) | Op::Expansion { .. } => {
                    unreachable!("callers rule out roots and processes")
                }
            };
            values.insert(id, value);
        }
        values.remove(&root).expect("the root is reachable")
    }
}

fn dot<'a>(a: impl Iterator<Item = &'a f64>, b: &[f64]) -> f64 {
    a.zip(b).map(|(a, b)| a * b).sum()
}
