//! The body of a loop, in Cranelift's IR.
//!
//! A single value is computed in a vector too, since only vectors select without a branch.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_frontend::FunctionBuilder;
use oracle_dsl::loops::{Binary, Place, Register, Step, Unary};

use super::translate::Target;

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
    /// Loaded anew for each use, which keeps registers free.
    Constant(f64),
}

/// One copy of a body.
pub struct Body<'a, 'f> {
    builder: &'a mut FunctionBuilder<'f>,
    target: Target,
    vector: Type,
    registers: Vec<Held>,
}

impl<'a, 'f> Body<'a, 'f> {
    pub fn new(builder: &'a mut FunctionBuilder<'f>, target: Target) -> Self {
        let vector = if target.scalar == types::F32 { types::F32X4 } else { types::F64X2 };
        Body { builder, target, vector, registers: Vec::new() }
    }

    pub fn run(mut self, body: &[Step], access: impl Fn(&Place) -> Access) {
        let flags = MemFlagsData::new().with_notrap();
        for step in body {
            let held = match *step {
                Step::Number(value) => Held::Constant(value),
                Step::Load(place) => {
                    let Access { base, offset, whole } = access(&place);
                    let loaded = self.builder.ins().load(
                        if whole { self.vector } else { self.target.scalar },
                        flags,
                        base,
                        offset,
                    );
                    Held::Number(if whole {
                        loaded
                    } else {
                        self.builder.ins().splat(self.vector, loaded)
                    })
                }
                Step::Store(place, x) => {
                    let (Access { base, offset, whole }, value) = (access(&place), self.number(x));
                    let value =
                        if whole { value } else { self.builder.ins().extractlane(value, 0) };
                    self.builder.ins().store(flags, value, base, offset);
                    self.registers[x]
                }
                Step::Unary(unary, x) => self.unary(unary, x),
                Step::Binary(binary, a, b) => self.binary(binary, a, b),
                Step::MultiplyAdd(a, b, c) => {
                    let [a, b, c] = [a, b, c].map(|operand| self.number(operand));
                    Held::Number(if self.target.has_fma {
                        self.builder.ins().fma(a, b, c)
                    } else {
                        let product = self.builder.ins().fmul(a, b);
                        self.builder.ins().fadd(product, c)
                    })
                }
                Step::Select(condition, then, otherwise) => {
                    let mask = self.mask(condition);
                    self.select(mask, then, otherwise)
                }
            };
            self.registers.push(held);
        }
    }

    fn constant(&mut self, value: f64) -> Value {
        let bytes = if self.target.scalar == types::F32 {
            (value as f32).to_le_bytes().repeat(4)
        } else {
            value.to_le_bytes().repeat(2)
        };
        let handle = self.builder.func.dfg.constants.insert(bytes.into());
        self.builder.ins().vconst(self.vector, handle)
    }

    fn number(&mut self, register: Register) -> Value {
        match self.registers[register] {
            Held::Number(value) => value,
            Held::Constant(value) => self.constant(value),
            Held::Mask(mask) => {
                let one = self.constant(1.0);
                self.builder.ins().band(mask, one)
            }
        }
    }

    fn mask(&mut self, register: Register) -> Value {
        if let Held::Mask(mask) = self.registers[register] {
            return mask;
        }
        let (value, zero) = (self.number(register), self.constant(0.0));
        self.compare(FloatCC::NotEqual, value, zero)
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
        let x = self.number(operand);
        Held::Number(match unary {
            Unary::Negate => self.builder.ins().fneg(x),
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
        // Cranelift drops whichever of the two forms goes unused.
        let [a, b] = [first, second].map(|operand| self.number(operand));
        let masks = |this: &mut Self| [first, second].map(|operand| this.mask(operand));
        match binary {
            Binary::Add => Held::Number(self.builder.ins().fadd(a, b)),
            Binary::Subtract => Held::Number(self.builder.ins().fsub(a, b)),
            Binary::Multiply => Held::Number(self.builder.ins().fmul(a, b)),
            Binary::Divide => Held::Number(self.builder.ins().fdiv(a, b)),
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
