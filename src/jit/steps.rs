//! The body of a loop, in Cranelift's IR.
//!
//! A single value is computed in a vector too, since only vectors select without a branch.

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_frontend::FunctionBuilder;
use oracle_dsl::loops::{Binary, Place, Register, Step, Unary};

use super::translate::Target;

const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

#[derive(Clone, Copy, PartialEq)]
pub struct Access {
    pub base: Value,
    pub offset: i32,
    /// Whether it is a vector, or one value for all lanes.
    pub whole: bool,
}

#[derive(Clone, Copy)]
enum Held {
    Number(Value),
    /// A condition, as all bits or none.
    Mask(Value),
    /// A number with the opposite sign. Negating takes Cranelift three instructions, and most users need none.
    Opposite(Value),
    Constant(f64),
}

impl Held {
    fn with_sign(value: Value, is_opposite: bool) -> Held {
        if is_opposite { Held::Opposite(value) } else { Held::Number(value) }
    }
}

/// One copy of a body.
pub struct Body<'a, 'f> {
    builder: &'a mut FunctionBuilder<'f>,
    target: Target,
    vector: Type,
    registers: Vec<Held>,
    /// The registers that have been compared with 0.
    masks: HashMap<Register, Value>,
    recent: &'a mut Recent,
}

/// Values that need not be loaded again. It holds from one call or branch to the next.
#[derive(Clone, Default)]
pub struct Recent {
    memory: Vec<(Access, Value)>,
    constants: Vec<(u64, Value)>,
}

/// More values than this would be spilled, which is no better than loading them.
const MOST_RECENT: usize = 12;

fn remember<K>(known: &mut Vec<(K, Value)>, most: usize, key: K, value: Value) -> Value {
    known.drain(..(known.len() + 1).saturating_sub(most));
    known.push((key, value));
    value
}

impl<'a, 'f> Body<'a, 'f> {
    pub fn new(
        builder: &'a mut FunctionBuilder<'f>,
        target: Target,
        recent: &'a mut Recent,
    ) -> Self {
        let vector = if target.scalar == types::F32 { types::F32X4 } else { types::F64X2 };
        Body { builder, target, vector, registers: Vec::new(), masks: HashMap::new(), recent }
    }

    pub fn run(mut self, body: &[Step], access: impl Fn(&Place) -> Access) {
        for step in body {
            let held = match *step {
                Step::Number(value) => Held::Constant(value),
                Step::Load(place) => Held::Number(self.load(access(&place))),
                Step::Store(place, x) => {
                    let value = self.number(x);
                    self.store(access(&place), value);
                    self.registers[x]
                }
                Step::Unary(unary, x) => self.unary(unary, x),
                Step::Binary(binary, a, b) => self.binary(binary, a, b),
                Step::MultiplyAdd(a, b, c) => {
                    let [(a, first), (b, second), (c, third)] =
                        [a, b, c].map(|operand| self.signed(operand));
                    // These negations become part of the instruction.
                    let a = if first != second { self.builder.ins().fneg(a) } else { a };
                    let c = if third { self.builder.ins().fneg(c) } else { c };
                    Held::Number(self.multiply_add(a, b, c))
                }
                Step::Select(condition, then, otherwise) => {
                    let mask = self.mask(condition);
                    self.select(mask, then, otherwise)
                }
            };
            self.registers.push(held);
        }
    }

    /// Stores the sum of the products of each pair. Pairs of vectors come first.
    pub fn dot(mut self, pairs: &[[Access; 2]], bias: Option<Access>, to: Access) {
        let (vectors, singles) = pairs.split_at(pairs.partition_point(|pair| pair[0].whole));
        // Several short chains are done sooner than one long one.
        let mut sums = Vec::from_iter(
            vectors
                .chunks(vectors.len().div_ceil(4).max(1))
                .filter_map(|chain| self.chain(chain, None)),
        );
        while sums.len() > 1 {
            sums = sums
                .chunks(2)
                .filter_map(|pair| {
                    pair.iter().copied().reduce(|a, b| self.builder.ins().fadd(a, b))
                })
                .collect();
        }
        let bias = bias.map(|bias| self.load(bias));
        let mut parts = Vec::from_iter(
            self.chain(singles, bias).map(|rest| self.builder.ins().extractlane(rest, 0)),
        );
        for sum in sums {
            parts.extend(
                (0..self.vector.lane_count() as u8)
                    .map(|lane| self.builder.ins().extractlane(sum, lane)),
            );
        }
        let total = parts
            .into_iter()
            .reduce(|a, b| self.builder.ins().fadd(a, b))
            .expect("a vector has elements");
        let total = self.builder.ins().splat(self.vector, total);
        self.store(to, total);
    }

    fn chain(&mut self, pairs: &[[Access; 2]], start: Option<Value>) -> Option<Value> {
        pairs.iter().fold(start, |sum, pair| {
            let [a, b] = pair.map(|factor| self.load(factor));
            Some(match sum {
                Some(sum) => self.multiply_add(a, b, sum),
                None => self.builder.ins().fmul(a, b),
            })
        })
    }

    /// Loads, ahead of a loop, the first few values that do not change in it.
    pub fn hoist(mut self, body: &[Step], unchanging: impl Fn(&Place) -> Option<Access>) {
        for step in body {
            match step {
                _ if self.recent.memory.len() + self.recent.constants.len() >= MOST_RECENT / 2 => {}
                Step::Number(value) => _ = self.constant(*value),
                Step::Load(place) => _ = unchanging(place).map(|access| self.load(access)),
                _ => {}
            }
        }
    }

    fn load(&mut self, access @ Access { base, offset, whole }: Access) -> Value {
        if let Some(&(_, value)) = self.recent.memory.iter().find(|(known, _)| *known == access) {
            return value;
        }
        let loaded = self.builder.ins().load(
            if whole { self.vector } else { self.target.scalar },
            MEMORY,
            base,
            offset,
        );
        if whole {
            return loaded;
        }
        remember(
            &mut self.recent.memory,
            MOST_RECENT,
            access,
            self.builder.ins().splat(self.vector, loaded),
        )
    }

    fn store(&mut self, access @ Access { base, offset, whole }: Access, value: Value) {
        let stored = if whole { value } else { self.builder.ins().extractlane(value, 0) };
        self.builder.ins().store(MEMORY, stored, base, offset);
        let length =
            |whole| if whole { self.vector.bytes() } else { self.target.scalar.bytes() } as i32;
        let is_apart = |other: &Access| {
            other.base != base
                || other.offset >= offset + length(whole)
                || offset >= other.offset + length(other.whole)
        };
        self.recent.memory.retain(|(other, _)| is_apart(other));
        remember(&mut self.recent.memory, MOST_RECENT, access, value);
    }

    fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        if self.target.has_fma {
            return self.builder.ins().fma(a, b, c);
        }
        let product = self.builder.ins().fmul(a, b);
        self.builder.ins().fadd(product, c)
    }

    fn constant(&mut self, value: f64) -> Value {
        if let Some(&(_, known)) =
            self.recent.constants.iter().find(|(bits, _)| *bits == value.to_bits())
        {
            return known;
        }
        let bytes = if self.target.scalar == types::F32 {
            (value as f32).to_le_bytes().repeat(4)
        } else {
            value.to_le_bytes().repeat(2)
        };
        let handle = self.builder.func.dfg.constants.insert(bytes.into());
        remember(
            &mut self.recent.constants,
            MOST_RECENT / 3,
            value.to_bits(),
            self.builder.ins().vconst(self.vector, handle),
        )
    }

    fn number(&mut self, register: Register) -> Value {
        match self.registers[register] {
            Held::Number(value) => value,
            Held::Opposite(value) => {
                let sign = self.constant(-0.0);
                self.builder.ins().bxor(value, sign)
            }
            Held::Constant(value) => self.constant(value),
            Held::Mask(mask) => {
                let one = self.constant(1.0);
                self.builder.ins().band(mask, one)
            }
        }
    }

    /// A number, and whether the register is its opposite.
    fn signed(&mut self, register: Register) -> (Value, bool) {
        match self.registers[register] {
            Held::Opposite(value) => (value, true),
            _ => (self.number(register), false),
        }
    }

    fn mask(&mut self, register: Register) -> Value {
        if let Held::Mask(mask) = self.registers[register] {
            return mask;
        }
        if let Some(&mask) = self.masks.get(&register) {
            return mask;
        }
        let (value, zero) = (self.signed(register).0, self.constant(0.0));
        let mask = self.compare(FloatCC::NotEqual, value, zero);
        *self.masks.entry(register).or_insert(mask)
    }

    fn compare(&mut self, condition: FloatCC, a: Value, b: Value) -> Value {
        let mask = self.builder.ins().fcmp(condition, a, b);
        self.builder.ins().bitcast(self.vector, MemFlagsData::new(), mask)
    }

    fn select(&mut self, mask: Value, then: Register, otherwise: Register) -> Held {
        let [a, b] = [then, otherwise].map(|branch| self.number(branch));
        Held::Number(match (self.registers[then], self.registers[otherwise]) {
            (_, Held::Constant(0.0)) => self.builder.ins().band(mask, a),
            (Held::Constant(0.0), _) => self.builder.ins().band_not(b, mask),
            _ => self.builder.ins().bitselect(mask, a, b),
        })
    }

    fn unary(&mut self, unary: Unary, operand: Register) -> Held {
        let (x, (plain, is_opposite)) = (self.number(operand), self.signed(operand));
        Held::Number(match unary {
            Unary::Negate => return Held::with_sign(plain, !is_opposite),
            Unary::Abs => self.builder.ins().fabs(x),
            Unary::Sqrt => self.builder.ins().sqrt(x),
            Unary::Taint => self.builder.ins().fsub(x, x),
            Unary::Tame => {
                let taint = self.builder.ins().fsub(x, x);
                let is_finite = self.compare(FloatCC::Ordered, taint, taint);
                self.builder.ins().band(is_finite, x)
            }
            Unary::Not => {
                let zero = self.constant(0.0);
                return Held::Mask(self.compare(FloatCC::Equal, x, zero));
            }
        })
    }

    fn binary(&mut self, binary: Binary, first: Register, second: Register) -> Held {
        // Cranelift drops the forms that go unused.
        let [a, b] = [first, second].map(|operand| self.number(operand));
        let masks = |this: &mut Self| [first, second].map(|operand| this.mask(operand));
        let [(x, opposite_x), (y, opposite_y)] =
            [first, second].map(|operand| self.signed(operand));
        match binary {
            Binary::Add | Binary::Subtract if opposite_y == (binary == Binary::Add) => {
                Held::Number(self.builder.ins().fsub(a, y))
            }
            Binary::Add | Binary::Subtract if opposite_x => {
                Held::Number(self.builder.ins().fsub(y, x))
            }
            Binary::Add | Binary::Subtract => Held::Number(self.builder.ins().fadd(x, y)),
            Binary::Multiply => {
                Held::with_sign(self.builder.ins().fmul(x, y), opposite_x != opposite_y)
            }
            Binary::Divide => {
                Held::with_sign(self.builder.ins().fdiv(x, y), opposite_x != opposite_y)
            }
            Binary::Absorb => {
                let [first, second] = masks(self);
                let (neither_zero, product) =
                    (self.builder.ins().band(first, second), self.builder.ins().fmul(a, b));
                Held::Number(self.builder.ins().band(neither_zero, product))
            }
            Binary::Min | Binary::Max => {
                let mut first_wins = self.compare(
                    if binary == Binary::Min {
                        FloatCC::LessThanOrEqual
                    } else {
                        FloatCC::GreaterThanOrEqual
                    },
                    a,
                    b,
                );
                if !matches!(self.registers[first], Held::Constant(value) if !value.is_nan()) {
                    let is_nan = self.compare(FloatCC::Unordered, a, a);
                    first_wins = self.builder.ins().bor(first_wins, is_nan);
                }
                self.select(first_wins, first, second)
            }
            Binary::Less => Held::Mask(self.compare(FloatCC::LessThan, a, b)),
            Binary::LessEqual => Held::Mask(self.compare(FloatCC::LessThanOrEqual, a, b)),
            Binary::Equal => Held::Mask(self.compare(FloatCC::Equal, a, b)),
            Binary::And | Binary::Or => {
                let [a, b] = masks(self);
                Held::Mask(if binary == Binary::And {
                    self.builder.ins().band(a, b)
                } else {
                    self.builder.ins().bor(a, b)
                })
            }
        }
    }
}
