//! A model's functions, and the one through which the runtime calls them.

use oracle_abi::{Function, KernelCall, Model, Precision, SLACK, Task};
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::idents::Scope;
use super::loops::{self, buffer};
use crate::loops::{Buffer, Instruction, Place};

/// The items, and the kernel calls that they refer to by number.
pub fn items(model: &Model, bodies: &[Vec<Instruction>]) -> (TokenStream, Vec<KernelCall>) {
    let real = format_ident!("{}", if model.precision == Precision::F32 { "f32" } else { "f64" });
    let (mut kernels, mut scope) = (Vec::new(), Scope::without(&["call", "at"]));
    let names: Vec<_> =
        model.program.functions.iter().map(|function| scope.fresh(&function.name)).collect();
    let functions = model.program.functions.iter().zip(bodies).zip(&names).map(|((function, body), name)| {
        let (lengths, body) = (lengths(model, function, body), instructions(model, function, body, &mut kernels));
        quote! {
            #[inline(always)]
            fn #name<S: Simd>(
                simd: Lanes<S, Real>, kernels: &Kernels<Real>,
                shared: &mut [Real], frame: &mut [Real], work: &mut [Real], sums: &mut [Real], count: usize,
            ) {
                #lengths
                #body
            }
        }
    });
    let functions: Vec<TokenStream> = functions.collect();
    let numbers = (0..names.len()).map(Literal::usize_unsuffixed);
    let items = quote! {
        type Real = #real;

        #(#functions)*

        pub fn call(function: usize, kernels: &Kernels<Real>, call: &mut Call<'_, Real>) {
            match function {
                #(#numbers => glue::widely!(#names, kernels, call),)*
                _ => unreachable!(),
            }
        }
    };
    (items, kernels)
}

/// The places that the code itself reads and writes.
fn places(body: &[Instruction]) -> Vec<Place> {
    let places = body.iter().flat_map(|instruction| match instruction {
        Instruction::Loop(fused) => fused.body.iter().filter_map(|step| step.place()).collect(),
        Instruction::Dot { a, b, bias, c, .. } => [*a, *b, *c].into_iter().chain(*bias).collect(),
        Instruction::Repeat { body, .. } => places(body),
        _ => Vec::new(),
    });
    places.collect()
}

/// Cuts each buffer that a loop uses to its length, which lets the compiler drop all later checks.
fn lengths(model: &Model, function: &Function, body: &[Instruction]) -> TokenStream {
    let used: Vec<Buffer> = places(body).iter().map(|place| place.buffer).collect();
    let all = [
        (Buffer::Shared, model.program.shared.length),
        (Buffer::Frame, function.frame),
        (Buffer::Work, function.work),
        (Buffer::Sums, function.sums),
    ];
    let cut = |(kind, length): (Buffer, usize)| {
        let (name, length) = (buffer(kind), Literal::usize_unsuffixed(length + SLACK));
        quote!(let #name = &mut #name[..#length];)
    };
    // The centres of processes follow the shared values.
    let is_longer = |kind: Buffer| match kind {
        Buffer::Frame => function.many_frames,
        Buffer::Shared => fetches(body),
        Buffer::Work | Buffer::Sums => false,
    };
    all.into_iter().filter(|&(kind, _)| used.contains(&kind) && !is_longer(kind)).map(cut).collect()
}

fn fetches(body: &[Instruction]) -> bool {
    body.iter().any(|instruction| {
        matches!(instruction, Instruction::Repeat { body, shape, .. } if shape.task != Task::Iterate || fetches(body))
    })
}

fn instructions(
    model: &Model,
    function: &Function,
    body: &[Instruction],
    kernels: &mut Vec<KernelCall>,
) -> TokenStream {
    let (mut code, mut remark) = (TokenStream::new(), "");
    let start = |place: &Place| (place.buffer, place.offset);
    for instruction in body {
        let kernel = match instruction {
            Instruction::Remark(words) => {
                remark = words;
                continue;
            }
            Instruction::Loop(fused) => {
                code.extend(loops::emit(fused, function.stride, model.precision));
                continue;
            }
            Instruction::Dot { length, a, b, bias, c } => {
                let from = |place: &Place| {
                    let (name, offset) =
                        (buffer(place.buffer), Literal::usize_unsuffixed(place.offset));
                    quote!(#name[#offset..])
                };
                let (length, a, b) = (Literal::usize_unsuffixed(*length), from(a), from(b));
                let (c, bias) = (loops::element(c), bias.iter().map(loops::element));
                let remark = std::mem::take(&mut remark);
                code.extend(quote!(#c = glue::dot::<_, #length>(#remark, &#a, &#b) #(+ #bias)*;));
                continue;
            }
            Instruction::Product { shape, a, b, bias, c } => {
                KernelCall::Product(*shape, [a, b, bias, c].map(start))
            }
            Instruction::System { shape, operands } => {
                KernelCall::System(*shape, operands.each_ref().map(start))
            }
            Instruction::Repeat { body, shape, operands } => {
                let body = instructions(model, function, body, kernels);
                let (number, remark) = (
                    Literal::usize_unsuffixed(kernels.len()),
                    if shape.task == Task::Iterate {
                        "a step of Newton's method"
                    } else {
                        "the next centre"
                    },
                );
                code.extend(quote!(loop {
                    #body
                    if !kernels.run(#remark, #number, [shared, frame, work, sums], count) {
                        break;
                    }
                }));
                kernels.push(KernelCall::System(*shape, operands.each_ref().map(start)));
                continue;
            }
            Instruction::Map { shape, x, y, result } => {
                KernelCall::Map(*shape, [x, y, result].map(start))
            }
        };
        let (number, remark) =
            (Literal::usize_unsuffixed(kernels.len()), std::mem::take(&mut remark));
        code.extend(quote!(kernels.run(#remark, #number, [shared, frame, work, sums], count);));
        kernels.push(kernel);
    }
    code
}
