//! Nodes with operators, for expansions that are formulas.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Not, Sub};

use oracle_abi::Transcendental;

use super::{Binary, Graph, Id, Mark, Unary};

pub struct Algebra(RefCell<Graph>);

#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub algebra: &'g Algebra,
    pub id: Id,
}

pub trait Operand: Copy {
    fn id(self, algebra: &Algebra) -> Id;
}

impl Operand for Id {
    fn id(self, _: &Algebra) -> Id {
        self
    }
}

impl Operand for Value<'_> {
    fn id(self, _: &Algebra) -> Id {
        self.id
    }
}

impl Operand for f64 {
    fn id(self, algebra: &Algebra) -> Id {
        algebra.with(|g| g.number(self))
    }
}

impl Graph {
    pub fn algebra<R>(&mut self, write: impl FnOnce(&Algebra) -> R) -> R {
        let algebra = Algebra(RefCell::new(std::mem::take(self)));
        let result = write(&algebra);
        *self = algebra.0.into_inner();
        result
    }
}

impl Algebra {
    pub fn with<R>(&self, work: impl FnOnce(&mut Graph) -> R) -> R {
        work(&mut self.0.borrow_mut())
    }

    pub fn of(&self, operand: impl Operand) -> Value<'_> {
        Value { algebra: self, id: operand.id(self) }
    }

    pub fn build(&self, node: impl FnOnce(&mut Graph) -> Id) -> Value<'_> {
        self.of(self.with(node))
    }

    pub fn sum<'g>(&'g self, terms: impl IntoIterator<Item = Value<'g>>) -> Value<'g> {
        terms.into_iter().fold(self.of(0.0), Add::add)
    }
}

impl<'g> Value<'g> {
    pub fn map(self, node: impl FnOnce(&mut Graph, Id) -> Id) -> Self {
        self.algebra.build(|g| node(g, self.id))
    }

    pub fn binary(self, binary: Binary, other: impl Operand) -> Self {
        let other = other.id(self.algebra);
        self.map(|g, x| g.binary(binary, x, other))
    }

    pub fn unary(self, unary: Unary) -> Self {
        self.map(|g, x| g.unary(unary, x))
    }

    pub fn apply(self, function: Transcendental) -> Self {
        self.map(|g, x| g.apply(function, x))
    }

    pub fn mark(self, mark: Mark) -> Self {
        self.map(|g, x| g.mark(mark, x))
    }

    pub fn min(self, other: impl Operand) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl Operand) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn below(self, other: impl Operand) -> Self {
        self.binary(Binary::Less, other)
    }

    pub fn above(self, other: impl Operand) -> Self {
        self.algebra.of(other).below(self)
    }

    pub fn at_most(self, other: impl Operand) -> Self {
        self.binary(Binary::LessEqual, other)
    }

    pub fn at_least(self, other: impl Operand) -> Self {
        self.algebra.of(other).at_most(self)
    }

    pub fn and(self, other: impl Operand) -> Self {
        self.binary(Binary::And, other)
    }

    pub fn or(self, other: impl Operand) -> Self {
        self.binary(Binary::Or, other)
    }

    /// `then` where this holds.
    pub fn select(self, then: impl Operand, otherwise: impl Operand) -> Self {
        let (then, otherwise) = (then.id(self.algebra), otherwise.id(self.algebra));
        self.map(|g, condition| g.select(condition, then, otherwise))
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn total(self) -> Self {
        self.map(Graph::total)
    }

    pub fn is_zero(self) -> bool {
        self.algebra.with(|g| g.is_zero(self.id))
    }

    pub fn width(self) -> usize {
        self.algebra.with(|g| g.width(self.id))
    }

    /// With `value` in place of `variable`.
    pub fn at(self, variable: impl Operand, value: impl Operand) -> Self {
        let (variable, value) = (variable.id(self.algebra), value.id(self.algebra));
        self.map(|g, x| {
            let value = g.splat(value, g.width(variable));
            g.substitute(&[x], &[(variable, value)])[0]
        })
    }
}

macro_rules! operator {
    ($operator:ident, $method:ident, $binary:ident) => {
        impl<O: Operand> $operator<O> for Value<'_> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.binary(Binary::$binary, other)
            }
        }

        impl<'g> $operator<Value<'g>> for f64 {
            type Output = Value<'g>;

            fn $method(self, other: Value<'g>) -> Value<'g> {
                other.algebra.of(self).binary(Binary::$binary, other)
            }
        }
    };
}

operator!(Add, add, Add);
operator!(Sub, sub, Subtract);
operator!(Mul, mul, Multiply);
operator!(Div, div, Divide);

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Negate)
    }
}

impl Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
