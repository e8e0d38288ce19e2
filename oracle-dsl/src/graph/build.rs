//! Element-wise nodes, simplified as they are built. No rule changes a value beyond rounding.
//!
//! Operands have one width, or width 1.

use oracle_abi::Transcendental;

use super::{Binary, Graph, Id, Leaf, Mark, Op, Unary, op};

/// Whole powers up to this become products.
const LARGEST_PRODUCT: f64 = 16.0;

impl Graph {
    pub fn number(&mut self, value: f64) -> Id {
        self.numbers(value, 1)
    }

    pub fn numbers(&mut self, value: f64, width: usize) -> Id {
        self.intern(Op::Number(value.to_bits()), width)
    }

    pub fn leaf(&mut self, leaf: Leaf, width: usize) -> Id {
        self.intern(Op::Leaf(leaf), width)
    }

    /// A variable that equals no other.
    pub fn variable(&mut self, width: usize) -> Id {
        self.leaf(Leaf::Variable(self.len()), width)
    }

    pub fn unary(&mut self, unary: Unary, x: Id) -> Id {
        let width = self.width(x);
        if let Some(value) = self.as_number(x) {
            return self.numbers(unary.of(value), width);
        }
        match (unary, self.op(x)) {
            (Unary::Negate, Op::Unary(Unary::Negate, inner)) => *inner,
            (Unary::Tame, _) if self.is_finite(x) => x,
            (Unary::Taint, _) if self.is_finite(x) => self.numbers(0.0, width),
            _ => self.intern(Op::Unary(unary, x), width),
        }
    }

    pub fn binary(&mut self, binary: Binary, a: Id, b: Id) -> Id {
        use Binary::*;
        let ([a, b], width) = self.broadcast([a, b]);
        let (first, second) = (self.as_number(a), self.as_number(b));
        let plain = |factor: Option<f64>| factor.is_some_and(f64::is_normal);
        match (binary, first, second) {
            (_, Some(a), Some(b)) => self.numbers(binary.of(a, b), width),
            (Add | Multiply | Absorb | And | Or, None, Some(_)) => self.binary(binary, b, a),
            (Add | Or, Some(0.0), _) | (Multiply | And, Some(1.0), _) => b,
            (Subtract, _, Some(0.0)) | (Divide, _, Some(1.0)) => a,
            (Subtract, Some(0.0), _) | (Multiply, Some(-1.0), _) => self.negate(b),
            (Absorb | And, Some(0.0), _) | (Or, Some(1.0), _) => a,
            (Multiply, Some(0.0), _) if self.is_finite(b) => a,
            (Absorb, ..) if plain(first) || self.is_finite(a) && self.is_finite(b) => {
                self.multiply(a, b)
            }
            (Min | Max, ..) if a == b => a,
            _ => match (binary, self.op(a), self.op(b)) {
                (Add, _, &Op::Unary(Unary::Negate, b)) => self.subtract(a, b),
                (Add, &Op::Unary(Unary::Negate, a), _) => self.subtract(b, a),
                (Subtract, _, &Op::Unary(Unary::Negate, b)) => self.add(a, b),
                (Add | Multiply | Absorb, ..) if first.is_none() && b < a => {
                    self.intern(Op::Binary(binary, [b, a]), width)
                }
                _ => self.intern(Op::Binary(binary, [a, b]), width),
            },
        }
    }

    pub fn negate(&mut self, x: Id) -> Id {
        self.unary(Unary::Negate, x)
    }

    pub fn add(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Add, a, b)
    }

    pub fn subtract(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Subtract, a, b)
    }

    pub fn multiply(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Multiply, a, b)
    }

    pub fn absorb(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Absorb, a, b)
    }

    pub fn divide(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Divide, a, b)
    }

    pub fn square(&mut self, x: Id) -> Id {
        self.multiply(x, x)
    }

    /// `number ∘ x`.
    pub fn with_number(&mut self, number: f64, binary: Binary, x: Id) -> Id {
        let number = self.number(number);
        self.binary(binary, number, x)
    }

    pub fn scale(&mut self, factor: f64, x: Id) -> Id {
        self.with_number(factor, Binary::Multiply, x)
    }

    pub fn sum(&mut self, terms: impl IntoIterator<Item = Id>) -> Id {
        let zero = self.number(0.0);
        terms.into_iter().fold(zero, |sum, term| self.add(sum, term))
    }

    pub fn apply(&mut self, function: Transcendental, x: Id) -> Id {
        self.apply_two(function, x, x)
    }

    pub fn apply_two(&mut self, function: Transcendental, x: Id, y: Id) -> Id {
        let ([x, y], width) = self.broadcast([x, y]);
        match self.as_number(x).zip(self.as_number(y)) {
            Some((x, y)) => self.numbers(op::apply(function, x, y), width),
            None => self.intern(Op::Apply(function, [x, y]), width),
        }
    }

    pub fn power(&mut self, base: Id, exponent: Id) -> Id {
        let ([base, exponent], width) = self.broadcast([base, exponent]);
        match self.as_number(exponent).filter(|_| self.as_number(base).is_none()) {
            Some(0.0) => self.numbers(1.0, width),
            Some(0.5) => self.unary(Unary::Sqrt, base),
            Some(whole) if whole.fract() == 0.0 && whole.abs() <= LARGEST_PRODUCT => {
                let product = self.repeated_product(base, whole.abs() as u32);
                if whole > 0.0 {
                    return product;
                }
                self.with_number(1.0, Binary::Divide, product)
            }
            _ => self.apply_two(Transcendental::Pow, base, exponent),
        }
    }

    fn repeated_product(&mut self, base: Id, times: u32) -> Id {
        if times == 1 {
            return base;
        }
        let half = self.repeated_product(base, times / 2);
        let even = self.square(half);
        if times.is_multiple_of(2) { even } else { self.multiply(even, base) }
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        let ([condition, then, otherwise], width) = self.broadcast([condition, then, otherwise]);
        match (self.as_number(condition), self.op(condition)) {
            (Some(0.0), _) => otherwise,
            (Some(_), _) => then,
            _ if then == otherwise => then,
            (_, &Op::Unary(Unary::Not, opposite)) => self.select(opposite, otherwise, then),
            _ => self.intern(Op::Select([condition, then, otherwise]), width),
        }
    }

    /// `x` where `condition` holds, else 0.
    pub fn mask(&mut self, condition: Id, x: Id) -> Id {
        let zero = self.number(0.0);
        self.select(condition, x, zero)
    }

    pub fn mark(&mut self, mark: Mark, x: Id) -> Id {
        match self.as_number(x) {
            Some(_) => x,
            None => self.intern(Op::Mark(mark, x), self.width(x)),
        }
    }

    fn broadcast<const N: usize>(&mut self, operands: [Id; N]) -> ([Id; N], usize) {
        let width = operands.iter().map(|&operand| self.width(operand)).fold(1, usize::max);
        (operands.map(|operand| self.splat(operand, width)), width)
    }
}
