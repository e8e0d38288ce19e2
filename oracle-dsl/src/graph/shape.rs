//! Nodes that rearrange or reduce vectors, simplified as they are built.

use super::{Graph, Id, Op};

/// A total of up to this many elements is written out, and so fuses with its neighbours.
const SHORT: usize = 4;

impl Graph {
    /// `x`, which is a scalar or already has this width, at this width.
    pub fn splat(&mut self, x: Id, width: usize) -> Id {
        if self.width(x) == width {
            return x;
        }
        assert_eq!(self.width(x), 1, "the checker matches widths");
        match self.as_number(x) {
            Some(value) => self.numbers(value, width),
            None => self.intern(Op::Splat(x), width),
        }
    }

    pub fn slice(&mut self, x: Id, offset: usize, width: usize) -> Id {
        match self.op(x).clone() {
            _ if width == self.width(x) => x,
            Op::Number(bits) => self.intern(Op::Number(bits), width),
            Op::Splat(scalar) => self.splat(scalar, width),
            Op::Slice(whole, start) => self.slice(whole, start + offset, width),
            Op::Concat(parts) => {
                let (mut start, mut pieces) = (0, Vec::new());
                for part in parts {
                    let end = start + self.width(part);
                    let (from, to) = (start.max(offset), end.min(offset + width));
                    if from < to {
                        pieces.push(self.slice(part, from - start, to - from));
                    }
                    start = end;
                }
                self.concat(&pieces)
            }
            _ => self.intern(Op::Slice(x, offset), width),
        }
    }

    pub fn element(&mut self, x: Id, index: usize) -> Id {
        self.slice(x, index, 1)
    }

    pub fn elements(&mut self, x: Id) -> Vec<Id> {
        match self.op(x).clone() {
            Op::Concat(parts) => parts.iter().flat_map(|&part| self.elements(part)).collect(),
            _ => (0..self.width(x)).map(|index| self.element(x, index)).collect(),
        }
    }

    pub fn concat(&mut self, parts: &[Id]) -> Id {
        let width = parts.iter().map(|&part| self.width(part)).sum();
        match (parts, self.as_number(parts[0])) {
            ([only], _) => *only,
            (_, Some(value)) if parts.iter().all(|&part| self.as_number(part) == Some(value)) => {
                self.numbers(value, width)
            }
            _ => self.intern(Op::Concat(parts.into()), width),
        }
    }

    pub fn total(&mut self, x: Id) -> Id {
        let width = self.width(x);
        match self.op(x).clone() {
            Op::Number(bits) => self.number(f64::from_bits(bits) * width as f64),
            Op::Splat(scalar) => self.scale(width as f64, scalar),
            Op::Concat(parts) => {
                let totals: Vec<Id> = parts.iter().map(|&part| self.total(part)).collect();
                self.sum(totals)
            }
            _ if width <= SHORT => {
                let elements = self.elements(x);
                self.sum(elements)
            }
            _ => self.intern(Op::Total(x), 1),
        }
    }

    pub fn affine(&mut self, matrix: Id, vector: Id, bias: Id) -> Id {
        match self.is_zero(vector) {
            true => bias,
            false => self.intern(Op::Affine([matrix, vector, bias]), self.width(bias)),
        }
    }

    /// `matrix * vector`.
    pub fn linear(&mut self, matrix: Id, vector: Id) -> Id {
        let zero = self.numbers(0.0, self.width(matrix) / self.width(vector));
        self.affine(matrix, vector, zero)
    }

    pub fn transposed(&mut self, matrix: Id, vector: Id) -> Id {
        if self.width(vector) == 1 {
            return self.multiply(matrix, vector);
        }
        self.intern(Op::Transposed([matrix, vector]), self.width(matrix) / self.width(vector))
    }

    pub fn outer(&mut self, column: Id, row: Id) -> Id {
        self.intern(Op::Outer([column, row]), self.width(column) * self.width(row))
    }
}
