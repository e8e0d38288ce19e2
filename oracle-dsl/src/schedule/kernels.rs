//! Which kernel computes a node, and with which strides.
//!
//! With many lanes, a vector register holds one element of several rows. With one lane, it holds
//! several elements.

use oracle_abi::{Activation, Addend, Form, Map, Product, Size, System, Task, Transcendental};

use super::{Kind, Scheduler, Sink};
use crate::graph::{Graph, Id, Op, Reads};
use crate::loops::{Instruction, Loop, Place, Step};

const SHORT_DOT: usize = 48;

/// The left factor of a product: `rows` by `depth`, with the step of each.
#[derive(Clone, Copy)]
pub struct Matrix {
    place: Place,
    rows: (usize, usize),
    depth: (usize, usize),
}

impl Matrix {
    /// The matrix of an `Affine` or `Transposed` node, whose first operand is at `place`.
    pub fn of(graph: &Graph, product: Id, depth: usize, place: Place) -> Matrix {
        let rows = graph.width(product);
        match graph.op(product) {
            Op::Affine(_) => Matrix { place, rows: (rows, depth), depth: (depth, 1) },
            _ => Matrix { place, rows: (rows, 1), depth: (depth, rows) },
        }
    }

    /// Copies it so that its columns lie `to.step` apart.
    pub fn pack(self, to: Place) -> Instruction {
        let Matrix { place, rows: (rows, a_depth), depth: (depth, a_row) } = self;
        let shape = Product {
            activation: None,
            form: Form::Copy,
            addend: Addend::Nothing,
            rows: depth,
            columns: Size::Fixed(rows),
            depth: Size::Fixed(1),
            a_row,
            a_depth,
            b_step: 0,
            c_row: to.step,
        };
        Instruction::Product { shape, a: place, b: place, bias: place, c: to }
    }
}

impl Scheduler<'_> {
    pub(super) fn emit_kernel(&mut self, id: Id) {
        let (graph, stride) = (self.setting.graph, self.setting.stride);
        let width = graph.width(id);
        let result = self.destination(id);
        let instruction = match *graph.op(id) {
            Op::Apply(_, [x, _]) if self.activation(x).is_some() => return,
            Op::Apply(function, [first, second]) => {
                let x = self.dense(first, stride);
                let y = if second == first { x } else { self.dense(second, stride) };
                let (rows, columns) =
                    if stride > 1 { (width, Size::Count) } else { (1, Size::Fixed(width)) };
                Instruction::Map { shape: Map { function, rows, columns, stride }, x, y, result }
            }
            Op::Total(x) => {
                let (place, x, depth) = (self.setting.ones, self.dense(x, stride), graph.width(x));
                times_vector(Matrix { place, rows: (1, 0), depth: (depth, 1) }, x, None, result)
            }
            Op::Affine([matrix, x, _]) | Op::Transposed([matrix, x]) => {
                let bias = graph.op(id).operands().get(2).filter(|&&bias| !graph.is_zero(bias));
                // A bias that differs between lanes is what the result holds before.
                let in_lanes =
                    bias.copied().filter(|&bias| stride > 1 && graph.reads(bias, Reads::LANE));
                if let Some(value) = in_lanes.filter(|&bias| self.place(bias) != result) {
                    self.emit_loop(
                        None,
                        width,
                        &[Sink::Store { value, place: result, padded: true }],
                    );
                }
                let bias = bias.filter(|_| in_lanes.is_none()).map(|&bias| self.dense(bias, 1));
                let matrix = self.matrix(id, matrix, x);
                let mut product = times_vector(matrix, self.dense(x, stride), bias, result);
                if let Instruction::Product { shape, .. } = &mut product {
                    shape.activation = self.activation(id);
                    shape.addend = in_lanes.map_or(shape.addend, |_| Addend::Accumulate);
                }
                product
            }
            Op::Outer([column, row]) => {
                let body = vec![Step::Number(0.0), Step::Store(result, 0)];
                self.code.push(Instruction::Loop(Loop {
                    width,
                    lanes: result.lanes,
                    body,
                    names: Vec::new(),
                }));
                return self.emit_outer(Sink::AddOuter { column, row: Some(row), place: result });
            }
            Op::Solve([matrix, side], transposed) => {
                let shape = System { task: Task::Solve { transposed }, size: width, stride };
                let (matrix, side) = (self.dense(matrix, stride), self.dense(side, stride));
                let scratch = self.setting.work.reuse(shape.lengths()[0], 1);
                self.setting.work.release(scratch, shape.lengths()[0]);
                Instruction::System { shape, operands: [scratch, matrix, side, result] }
            }
            ref op => unreachable!("{op:?} is no kernel"),
        };
        self.code.extend([Instruction::Remark(self.remark(id)), instruction]);
    }

    /// The left factor of a product with `x`.
    pub(super) fn matrix(&mut self, product: Id, matrix: Id, x: Id) -> Matrix {
        let graph = self.setting.graph;
        let (rows, depth) = (graph.width(product), graph.width(x));
        match self.setting.packed.get(&product) {
            Some(&place) => Matrix { place, rows: (rows, 1), depth: (depth, place.step) },
            None => Matrix::of(graph, product, depth, self.dense(matrix, 1)),
        }
    }

    fn remark(&self, id: Id) -> String {
        let graph = self.setting.graph;
        let name = |id| graph.name(id).unwrap_or("_".into());
        let value = match *graph.op(id) {
            Op::Apply(function, [x, y]) => {
                let function = format!("{function:?}").to_lowercase();
                if x == y {
                    format!("{function}({})", name(x))
                } else {
                    format!("{function}({}, {})", name(x), name(y))
                }
            }
            Op::Affine([matrix, x, bias]) if graph.is_zero(bias) => {
                format!("{} * {}", name(matrix), name(x))
            }
            Op::Affine([matrix, x, bias]) => {
                format!("{} * {} + {}", name(matrix), name(x), name(bias))
            }
            Op::Transposed([matrix, x]) => format!("{}' * {}", name(matrix), name(x)),
            Op::Solve([matrix, side], _) => format!("solve({}, {})", name(matrix), name(side)),
            ref total => format!("total({})", name(total.operands()[0])),
        };
        match self.activation(id) {
            Some(activation) => format!(
                "{} = {}({value})",
                name(self.overwritten_by[&id]),
                format!("{activation:?}").to_lowercase()
            ),
            None => format!("{} = {value}", name(id)),
        }
    }

    /// What a product of one lane applies to its result, in place of its only user.
    fn activation(&self, product: Id) -> Option<Activation> {
        self.activation_of(product, *self.overwritten_by.get(&product)?)
    }

    pub(super) fn activation_of(&self, product: Id, user: Id) -> Option<Activation> {
        let graph = self.setting.graph;
        let has_bias = matches!(graph.op(product), Op::Affine([.., bias]) if !graph.is_zero(*bias));
        match graph.op(user) {
            _ if !has_bias || !self.setting.packed.contains_key(&product) => None,
            Op::Apply(Transcendental::Tanh, _) => Some(Activation::Tanh),
            Op::Apply(Transcendental::Sigmoid, _) => Some(Activation::Sigmoid),
            Op::Apply(Transcendental::Softplus, _) => Some(Activation::Softplus),
            _ => None,
        }
    }

    pub(super) fn emit_outer(&mut self, sink: Sink) {
        let Sink::AddOuter { column, row, place } = sink else { unreachable!("a loop serves it") };
        let (graph, stride) = (self.setting.graph, self.setting.stride);
        let a = (self.dense(column, stride), graph.width(column));
        let b =
            row.map_or((self.setting.ones, 1), |row| (self.dense(row, stride), graph.width(row)));
        self.code.push(outer_remark(graph, column, row));
        self.code.push(match (stride, place.lanes) {
            (1, _) => outer_over_frames([a, b], [0, 0], Size::Fixed(1), place),
            (_, false) => sum_over_lanes([a, b], stride, place),
            (_, true) => {
                let shape = Product {
                    activation: None,
                    form: Form::Outer,
                    addend: Addend::Accumulate,
                    rows: a.1,
                    columns: Size::Count,
                    depth: Size::Fixed(b.1),
                    a_row: stride,
                    a_depth: 0,
                    b_step: stride,
                    c_row: stride,
                };
                Instruction::Product { shape, a: a.0, b: b.0, bias: a.0, c: place }
            }
        });
    }

    /// The value with its elements `stride` apart, copied there if it is not.
    pub(super) fn dense(&mut self, value: Id, stride: usize) -> Place {
        let width = self.setting.graph.width(value);
        if self.kind(self.source(value)) != Kind::Number && self.place(value).step == stride {
            return self.place(value);
        }
        let place = self.setting.work.reserve(width, stride);
        self.emit_loop(None, width, &[Sink::Store { value, place, padded: true }]);
        if let Some(Instruction::Loop(copy)) = self.code.last_mut() {
            copy.lanes = place.lanes;
        }
        place
    }
}

pub fn outer_remark(graph: &Graph, column: Id, row: Option<Id>) -> Instruction {
    let name = |id| graph.name(id).unwrap_or("_".into());
    Instruction::Remark(format!(
        "gradient += {}{}",
        name(column),
        row.map_or(String::new(), |row| format!(" * {}'", name(row)))
    ))
}

/// `c = matrix * x + bias`, in each lane.
pub(super) fn times_vector(matrix: Matrix, x: Place, bias: Option<Place>, c: Place) -> Instruction {
    let Matrix { place, rows: (rows, a_row), depth: (depth, a_depth) } = matrix;
    let addend = |kind| if bias.is_some() { kind } else { Addend::Nothing };
    let in_lanes = Product {
        activation: None,
        form: Form::Broadcast,
        addend: addend(Addend::RowBias),
        rows,
        columns: Size::Count,
        depth: Size::Fixed(depth),
        a_row,
        a_depth,
        b_step: x.step,
        c_row: c.step,
    };
    if c.lanes {
        return Instruction::Product {
            shape: in_lanes,
            a: place,
            b: x,
            bias: bias.unwrap_or(place),
            c,
        };
    }
    if rows == 1 && depth <= SHORT_DOT {
        return Instruction::Dot { length: depth, a: x, b: place, bias, c };
    }
    // One lane: the vector is the left factor, and the matrix is read the way that it lies.
    let (form, b_step) =
        if a_row == 1 && rows > 1 { (Form::Broadcast, a_depth) } else { (Form::Dots, a_row) };
    let (addend, columns) = (addend(Addend::ColumnBias), Size::Fixed(rows));
    let shape = Product {
        form,
        addend,
        rows: 1,
        columns,
        a_row: 0,
        a_depth: 1,
        b_step,
        c_row: 0,
        ..in_lanes
    };
    Instruction::Product { shape, a: x, b: place, bias: bias.unwrap_or(x), c }
}

/// Adds to `c` the outer product of two vectors with their widths, summed over the lanes.
pub fn sum_over_lanes(vectors: [(Place, usize); 2], stride: usize, c: Place) -> Instruction {
    accumulate(Form::Dots, vectors, [stride; 2], Size::Count, c)
}

/// Adds to `c` the outer product of two vectors with their widths, summed over `frames` copies
/// that lie `steps` apart.
pub fn outer_over_frames(
    vectors: [(Place, usize); 2],
    steps: [usize; 2],
    frames: Size,
    c: Place,
) -> Instruction {
    accumulate(Form::Broadcast, vectors, steps, frames, c)
}

fn accumulate(
    form: Form,
    mut vectors: [(Place, usize); 2],
    mut steps: [usize; 2],
    depth: Size,
    c: Place,
) -> Instruction {
    // A single column lies in memory as a single row does, and kernels work along rows.
    if vectors[1].1 == 1 {
        vectors.reverse();
        steps.reverse();
    }
    let [(a, rows), (b, columns)] = vectors;
    let (a_row, a_depth) = if form == Form::Dots { (steps[0], 1) } else { (1, steps[0]) };
    let shape = Product {
        activation: None,
        form,
        addend: Addend::Accumulate,
        rows,
        columns: Size::Fixed(columns),
        depth,
        a_row,
        a_depth,
        b_step: steps[1],
        c_row: columns,
    };
    Instruction::Product { shape, a, b, bias: a, c }
}
