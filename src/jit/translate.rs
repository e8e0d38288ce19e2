//! Loops and kernel calls, in Cranelift's IR.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{FuncRef, InstBuilder, Type, Value};
use cranelift_frontend::FunctionBuilder;
use oracle_dsl::loops::{Buffer, Instruction, Loop, Place, Step};

use super::steps::{Access, Body};

/// Cranelift's vectors, in bytes.
const VECTOR: usize = 16;
/// A body longer than this is not unrolled.
const SHORT_BODY: usize = 48;

#[derive(Clone, Copy)]
pub struct Target {
    pub pointer: Type,
    pub scalar: Type,
    pub has_fma: bool,
    pub product: FuncRef,
    pub map: FuncRef,
}

struct Translator<'a, 'f> {
    builder: &'a mut FunctionBuilder<'f>,
    target: Target,
    /// The function's arguments: the buffers, then the count.
    arguments: Vec<Value>,
}

/// Where each buffer's places of one step start in this iteration.
type Bases = Vec<((Buffer, usize, bool), Value)>;

pub fn function(builder: &mut FunctionBuilder, target: Target, body: &[Instruction]) {
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let mut translator =
        Translator { arguments: builder.block_params(entry).to_vec(), builder, target };
    for instruction in body {
        match instruction {
            Instruction::Loop(fused) if fused.lanes => translator.over_lanes(fused),
            Instruction::Loop(fused) => translator.over_elements(fused),
            Instruction::Product { shape, a, b, bias, c } => {
                translator.call(target.product, shape, &[*a, *b, *bias, *c])
            }
            Instruction::Map { shape, x, y, result } => {
                translator.call(target.map, shape, &[*x, *y, *result])
            }
        }
    }
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
}

fn key(place: &Place) -> (Buffer, usize, bool) {
    (place.buffer, place.step, place.lanes)
}

impl Translator<'_, '_> {
    fn bytes(&self, values: usize) -> usize {
        values * self.target.scalar.bytes() as usize
    }

    fn integer(&mut self, value: usize) -> Value {
        self.builder.ins().iconst(self.target.pointer, value as i64)
    }

    fn plus(&mut self, value: Value, constant: usize) -> Value {
        let constant = self.integer(constant);
        self.builder.ins().iadd(value, constant)
    }

    fn times(&mut self, value: Value, constant: usize) -> Value {
        let constant = self.integer(constant);
        self.builder.ins().imul(value, constant)
    }

    fn call<Shape>(&mut self, kernel: FuncRef, shape: &Shape, places: &[Place]) {
        let mut arguments =
            vec![self.integer(std::ptr::from_ref(shape).expose_provenance()), self.arguments[4]];
        for place in places {
            arguments
                .push(self.plus(self.arguments[place.buffer as usize], self.bytes(place.offset)));
        }
        self.builder.ins().call(kernel, &arguments);
    }

    /// Runs `body` with 0, `step`, ... while that is below `end`, and at least once.
    fn repeat(&mut self, end: Value, step: usize, body: impl FnOnce(&mut Self, Value)) {
        let (header, exit, zero) =
            (self.builder.create_block(), self.builder.create_block(), self.integer(0));
        let counter = self.builder.append_block_param(header, self.target.pointer);
        self.builder.ins().jump(header, &[zero.into()]);
        self.builder.switch_to_block(header);
        body(self, counter);
        let next = self.plus(counter, step);
        let goes_on = self.builder.ins().icmp(IntCC::UnsignedLessThan, next, end);
        self.builder.ins().brif(goes_on, header, &[next.into()], exit, &[]);
        self.builder.switch_to_block(exit);
    }

    fn bases(&self, fused: &Loop) -> Bases {
        let mut bases = Bases::new();
        for step in &fused.body {
            if let Step::Load(place) | Step::Store(place, _) = step
                && bases.iter().all(|(known, _)| *known != key(place))
            {
                bases.push((key(place), self.arguments[place.buffer as usize]));
            }
        }
        bases
    }

    /// The bases, each moved by what `by` says for its step and lanes.
    fn moved(
        &mut self,
        bases: &Bases,
        mut by: impl FnMut(&mut Self, usize, bool) -> Option<Value>,
    ) -> Bases {
        let moved = |&(key @ (_, step, lanes), base): &(_, Value)| match by(self, step, lanes) {
            Some(bytes) => (key, self.builder.ins().iadd(base, bytes)),
            None => (key, base),
        };
        bases.iter().map(moved).collect()
    }

    /// One copy of the body. `shift` gives each place's further offset in bytes, and whether a
    /// whole vector lies there.
    fn copy(&mut self, fused: &Loop, bases: &Bases, shift: impl Fn(&Place) -> (usize, bool)) {
        let size = self.bytes(1);
        let access = |place: &Place| {
            let (_, base) = *bases
                .iter()
                .find(|(known, _)| *known == key(place))
                .expect("every place has a base");
            let (further, whole) = shift(place);
            Access {
                base,
                offset: i32::try_from(place.offset * size + further)
                    .expect("the compiler limits buffers"),
                whole,
            }
        };
        Body::new(self.builder, self.target).run(&fused.body, access);
    }

    fn over_lanes(&mut self, fused: &Loop) {
        let (bases, end) = (self.bases(fused), self.times(self.arguments[4], self.bytes(1)));
        let copies = if fused.body.len() <= SHORT_BODY { 2 } else { 1 };
        let lanes = |this: &mut Self, bases: &Bases| {
            this.repeat(end, copies * VECTOR, |this, lane| {
                let bases = this.moved(bases, |_, _, lanes| lanes.then_some(lane));
                (0..copies).for_each(|copy| {
                    this.copy(fused, &bases, |place| {
                        (usize::from(place.lanes) * copy * VECTOR, place.lanes)
                    })
                });
            });
        };
        if fused.width == 1 {
            return lanes(self, &bases);
        }
        let width = self.integer(fused.width);
        self.repeat(width, 1, |this, element| {
            let bases = this.moved(&bases, |this, step, _| {
                (step > 0).then(|| this.times(element, this.bytes(step)))
            });
            lanes(this, &bases);
        });
    }

    fn over_elements(&mut self, fused: &Loop) {
        let (bases, end) = (self.bases(fused), self.bytes(fused.width));
        let copies = if fused.body.len() <= SHORT_BODY { 4 } else { 1 };
        let at = |bytes: usize, whole: bool| {
            move |place: &Place| (place.step.min(1) * bytes, whole && place.step > 0)
        };
        let mut done = 0;
        if end > 3 * copies * VECTOR {
            done = end - end % (copies * VECTOR);
            let end = self.integer(done);
            self.repeat(end, copies * VECTOR, |this, bytes| {
                let bases = this.moved(&bases, |_, step, _| (step > 0).then_some(bytes));
                (0..copies).for_each(|copy| this.copy(fused, &bases, at(copy * VECTOR, true)));
            });
        }
        while done < end {
            let whole = end - done >= VECTOR;
            self.copy(fused, &bases, at(done, whole));
            done += if whole { VECTOR } else { self.bytes(1) };
        }
    }
}
