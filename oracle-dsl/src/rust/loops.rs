//! A loop as Rust. A value that has a name in the model, or several users, gets a `let`.

use oracle_abi::Precision;
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};

use super::idents::Scope;
use crate::loops::{Binary, Buffer, Loop, Place, Register, Step, Unary};

/// An expression with more operations than this is split.
const LONGEST: usize = 8;
const RESERVED: [&str; 18] = [
    "shared",
    "frame",
    "work",
    "sums",
    "count",
    "simd",
    "kernels",
    "call",
    "i",
    "lane",
    "glue",
    "None",
    "Some",
    "Ok",
    "Err",
    "Call",
    "Lanes",
    "DESCRIPTION",
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strength {
    Sum,
    Product,
    Prefix,
    Atom,
}

#[derive(Clone)]
struct Expression {
    tokens: TokenStream,
    strength: Strength,
    operations: usize,
    /// A literal is one number even in a loop over lanes.
    is_literal: bool,
}

struct Emitter<'a> {
    fused: &'a Loop,
    precision: Precision,
    values: Vec<Expression>,
}

pub fn buffer(buffer: Buffer) -> Ident {
    format_ident!("{}", ["shared", "frame", "work", "sums"][buffer as usize])
}

/// The first element of a place in one lane.
pub fn element(place: &Place) -> TokenStream {
    let (name, offset) = (buffer(place.buffer), Literal::usize_unsuffixed(place.offset));
    quote!(#name[#offset])
}

pub fn emit(fused: &Loop, stride: usize, precision: Precision) -> TokenStream {
    let mut uses = vec![0; fused.body.len()];
    fused.body.iter().flat_map(Step::operands).for_each(|register| uses[register] += 1);
    let (mut emitter, mut scope, mut body) = (
        Emitter { fused, precision, values: Vec::new() },
        Scope::without(&RESERVED),
        TokenStream::new(),
    );
    for (register, step) in fused.body.iter().enumerate() {
        let mut value = emitter.step(step);
        let name = fused
            .names
            .binary_search_by_key(&register, |(own, _)| *own)
            .map(|place| fused.names[place].1.clone());
        // Steps are listed depth first, so no store comes between a value and its only user.
        if matches!(step, Step::Store(..)) {
            let store = &value.tokens;
            body.extend(quote!(#store;));
        } else if !value.is_literal
            && (name.is_ok() || uses[register] > 1 || value.operations > LONGEST)
        {
            let (name, tokens) =
                (scope.fresh(&name.unwrap_or(format!("v{register}"))), &value.tokens);
            body.extend(quote!(let #name = #tokens;));
            value = Expression {
                tokens: name.into_token_stream(),
                strength: Strength::Atom,
                operations: 0,
                is_literal: false,
            };
        }
        emitter.values.push(value);
    }
    let [width, stride] = [fused.width, stride].map(Literal::usize_unsuffixed);
    match (fused.width > 1, fused.lanes) {
        (true, true) => {
            quote!(for i in 0..#width { for lane in simd.lanes::<#stride>(count) { #body } })
        }
        (false, true) => quote!(for lane in simd.lanes::<#stride>(count) { #body }),
        (true, false) => quote!(for i in 0..#width { #body }),
        (false, false) => body,
    }
}

impl Emitter<'_> {
    fn index(&self, place: &Place) -> TokenStream {
        let (offset, step) =
            (Literal::usize_unsuffixed(place.offset), Literal::usize_unsuffixed(place.step));
        let parts = [
            (place.offset > 0).then(|| quote!(#offset)),
            (self.fused.width > 1 && place.step > 0)
                .then(|| if place.step == 1 { quote!(i) } else { quote!(#step * i) }),
            place.lanes.then(|| quote!(lane)),
        ];
        let parts: Vec<TokenStream> = parts.into_iter().flatten().collect();
        if parts.is_empty() { quote!(0) } else { quote!(#(#parts)+*) }
    }

    /// An operand that binds at least this tightly.
    fn operand(&self, register: Register, least: Strength) -> TokenStream {
        let Expression { tokens, strength, .. } = &self.values[register];
        if *strength < least { quote!((#tokens)) } else { tokens.clone() }
    }

    /// An operand of the loop's own type, which a literal is not.
    fn typed(&self, register: Register, least: Strength) -> TokenStream {
        let Expression { tokens, is_literal, .. } = &self.values[register];
        match (is_literal, self.fused.lanes) {
            (true, true) => quote!(simd.splat(#tokens)),
            (true, false) if least > Strength::Sum => quote!(simd.one(#tokens)),
            _ => self.operand(register, least),
        }
    }

    fn literal(&self, value: f64) -> Expression {
        let (real, size) = match self.precision {
            Precision::F32 => (quote!(f32), f64::from(value.abs() as f32)),
            Precision::F64 => (quote!(f64), value.abs()),
        };
        let digits = match self.precision {
            _ if size.is_nan() => quote!(#real::NAN),
            _ if size.is_infinite() => quote!(#real::INFINITY),
            Precision::F32 => format!("{:?}", size as f32).parse().expect("it is a literal"),
            Precision::F64 => format!("{size:?}").parse().expect("it is a literal"),
        };
        let (tokens, strength) = if value < 0.0 {
            (quote!(-#digits), Strength::Prefix)
        } else {
            (digits, Strength::Atom)
        };
        Expression { tokens, strength, operations: 0, is_literal: true }
    }

    fn infix(
        &self,
        a: Register,
        symbol: TokenStream,
        b: Register,
        strength: Strength,
    ) -> (TokenStream, Strength) {
        let tighter = if strength == Strength::Sum { Strength::Product } else { Strength::Prefix };
        let a = if self.values[b].is_literal {
            self.typed(a, strength)
        } else {
            self.operand(a, strength)
        };
        let b = self.operand(b, tighter);
        (quote!(#a #symbol #b), strength)
    }

    fn method(
        &self,
        name: &str,
        receiver: Register,
        arguments: &[Register],
    ) -> (TokenStream, Strength) {
        let (name, receiver) = (format_ident!("{name}"), self.typed(receiver, Strength::Atom));
        let arguments = arguments.iter().map(|&argument| self.typed(argument, Strength::Sum));
        (quote!(#receiver.#name(#(#arguments),*)), Strength::Atom)
    }

    fn step(&self, step: &Step) -> Expression {
        let (tokens, strength) = match *step {
            Step::Number(value) => return self.literal(value),
            Step::Load(place) => {
                let (name, index) = (buffer(place.buffer), self.index(&place));
                let load = match (self.fused.lanes, place.lanes) {
                    (true, true) => quote!(simd.load(#name, #index)),
                    (true, false) => quote!(simd.splat(#name[#index])),
                    _ => quote!(#name[#index]),
                };
                (load, Strength::Atom)
            }
            Step::Store(place, x) => {
                let (name, index, value) =
                    (buffer(place.buffer), self.index(&place), self.typed(x, Strength::Sum));
                let receiver = self.typed(x, Strength::Atom);
                (
                    if place.lanes {
                        quote!(#receiver.store(#name, #index))
                    } else {
                        quote!(#name[#index] = #value)
                    },
                    Strength::Atom,
                )
            }
            Step::Unary(Unary::Negate, x) => {
                let x = self.typed(x, Strength::Atom);
                (quote!(-#x), Strength::Prefix)
            }
            Step::Unary(unary, x) => {
                self.method(&format!("{unary:?}").to_lowercase().replace("not", "negation"), x, &[])
            }
            Step::Binary(Binary::Add, a, b) => self.infix(a, quote!(+), b, Strength::Sum),
            Step::Binary(Binary::Subtract, a, b) => self.infix(a, quote!(-), b, Strength::Sum),
            Step::Binary(Binary::Multiply, a, b) => self.infix(a, quote!(*), b, Strength::Product),
            Step::Binary(Binary::Divide, a, b) => self.infix(a, quote!(/), b, Strength::Product),
            Step::Binary(Binary::Absorb, a, b) => self.method("absorb", a, &[b]),
            Step::Binary(Binary::Min, a, b) => self.method("smaller", a, &[b]),
            Step::Binary(Binary::Max, a, b) => self.method("larger", a, &[b]),
            Step::Binary(Binary::Less, a, b) => self.method("less", a, &[b]),
            Step::Binary(Binary::LessEqual, a, b) => self.method("less_equal", a, &[b]),
            Step::Binary(Binary::Equal, a, b) => self.method("equal", a, &[b]),
            Step::Binary(Binary::And, a, b) => self.method("and", a, &[b]),
            Step::Binary(Binary::Or, a, b) => self.method("or", a, &[b]),
            Step::MultiplyAdd(a, b, c) => {
                let ((product, _), c) = (
                    self.infix(a, quote!(*), b, Strength::Product),
                    self.operand(c, Strength::Product),
                );
                (quote!(#product + #c), Strength::Sum)
            }
            Step::Select(condition, a, b) if matches!(self.fused.body[b], Step::Number(0.0)) => {
                self.method("then", condition, &[a])
            }
            Step::Select(condition, a, b) => self.method("select", condition, &[a, b]),
        };
        let operations =
            1 + step.operands().map(|register| self.values[register].operations).sum::<usize>();
        Expression { tokens, strength, operations, is_literal: false }
    }
}
