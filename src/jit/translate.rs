//! Loops and kernel calls, in Cranelift's IR.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AbiParam, Inst, InstBuilder, Signature, Type, Value};
use cranelift_frontend::FunctionBuilder;
use oracle_abi::{System, Task};
use oracle_dsl::loops::{Buffer, Instruction, Loop, Place, Step};
use oracle_runtime::Real;

use super::steps::{Access, Body, Recent};

/// Cranelift's vectors, in bytes.
const VECTOR: usize = 16;
/// A body longer than this is not unrolled.
const SHORT_BODY: usize = 48;

#[derive(Clone, Copy)]
pub struct Target {
    pub pointer: Type,
    pub scalar: Type,
    pub has_fma: bool,
}

struct Translator<'a, 'f> {
    builder: &'a mut FunctionBuilder<'f>,
    target: Target,
    /// The function's arguments: the buffers, the count, and the length of the first buffer.
    arguments: Vec<Value>,
    recent: Recent,
}

/// Where each buffer's places of one step start in this iteration.
type Bases = Vec<((Buffer, usize, bool), Value)>;

pub fn function<T: Real>(builder: &mut FunctionBuilder, target: Target, body: &[Instruction]) {
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let mut translator = Translator {
        arguments: builder.block_params(entry).to_vec(),
        builder,
        target,
        recent: Recent::default(),
    };
    translator.instructions::<T>(body);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
}

fn offset(bytes: usize) -> i32 {
    i32::try_from(bytes).expect("the compiler limits buffers")
}

fn base(bases: &Bases, place: &Place) -> Value {
    bases.iter().find(|(known, _)| *known == key(place)).expect("every place has a base").1
}

fn key(place: &Place) -> (Buffer, usize, bool) {
    (place.buffer, place.step, place.lanes)
}

impl Translator<'_, '_> {
    fn instructions<T: Real>(&mut self, body: &[Instruction]) {
        let count = self.arguments[4];
        for instruction in body {
            match instruction {
                Instruction::Remark(_) => {}
                Instruction::Loop(fused) if fused.lanes => self.over_lanes(fused),
                Instruction::Loop(fused) => self.over_elements(fused),
                Instruction::Dot { length, a, b, bias, c } => {
                    self.dot(*length, [*a, *b], *bias, *c)
                }
                Instruction::Product { shape, a, b, bias, c } => {
                    self.call(
                        T::product_kernel(shape) as usize,
                        shape,
                        count,
                        &[*a, *b, *bias, *c],
                        &[],
                    );
                }
                Instruction::Map { shape, x, y, result } => {
                    self.call(T::map_kernel(shape) as usize, shape, count, &[*x, *y, *result], &[]);
                }
                Instruction::System { shape, operands } => _ = self.system::<T>(shape, operands),
                Instruction::Repeat { body, shape, operands } => {
                    let (header, exit) = (self.builder.create_block(), self.builder.create_block());
                    self.builder.ins().jump(header, &[]);
                    self.builder.switch_to_block(header);
                    self.recent = Recent::default();
                    self.instructions::<T>(body);
                    let goes_on = self.system::<T>(shape, operands);
                    self.builder.ins().brif(goes_on, header, &[], exit, &[]);
                    self.builder.switch_to_block(exit);
                }
            }
        }
    }

    fn system<T: Real>(&mut self, shape: &System, operands: &[Place]) -> Value {
        let count = self.arguments[if matches!(shape.task, Task::Fetch { .. }) { 5 } else { 4 }];
        let call =
            self.call(T::system_kernel() as usize, shape, count, operands, &[self.target.pointer]);
        self.builder.inst_results(call)[0]
    }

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

    fn call<Shape>(
        &mut self,
        kernel: usize,
        shape: &Shape,
        count: Value,
        places: &[Place],
        returns: &[Type],
    ) -> Inst {
        let mut arguments =
            vec![self.integer(std::ptr::from_ref(shape).expose_provenance()), count];
        for place in places {
            arguments
                .push(self.plus(self.arguments[place.buffer as usize], self.bytes(place.offset)));
        }
        let params = vec![AbiParam::new(self.target.pointer); arguments.len()];
        let signature = Signature {
            params,
            returns: returns.iter().copied().map(AbiParam::new).collect(),
            call_conv: self.builder.func.signature.call_conv,
        };
        let (signature, kernel) = (self.builder.import_signature(signature), self.integer(kernel));
        self.recent = Recent::default();
        self.builder.ins().call_indirect(signature, kernel, &arguments)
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
        self.recent = Recent::default();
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

    /// Starts a loop with nothing in registers but what `is_fixed` in it.
    fn hoist(&mut self, fused: &Loop, bases: &Bases, is_fixed: impl Fn(&Place) -> bool) {
        let size = self.bytes(1);
        self.recent = Recent::default();
        let access = |place: &Place| {
            is_fixed(place).then(|| Access {
                base: base(bases, place),
                offset: offset(place.offset * size),
                whole: false,
            })
        };
        Body::new(self.builder, self.target, &mut self.recent)
            .hoist(if fused.body.len() <= SHORT_BODY { &fused.body } else { &[] }, access);
    }

    /// One copy of the body. `shift` gives each place's further offset in bytes, and whether a
    /// whole vector lies there.
    fn copy(&mut self, fused: &Loop, bases: &Bases, shift: impl Fn(&Place) -> (usize, bool)) {
        let size = self.bytes(1);
        let access = |place: &Place| {
            let (further, whole) = shift(place);
            Access {
                base: base(bases, place),
                offset: offset(place.offset * size + further),
                whole,
            }
        };
        Body::new(self.builder, self.target, &mut self.recent).run(&fused.body, access);
    }

    fn dot(&mut self, length: usize, factors: [Place; 2], bias: Option<Place>, c: Place) {
        let (size, arguments) = (self.bytes(1), &self.arguments);
        let access = |place: Place, element: usize, whole| Access {
            base: arguments[place.buffer as usize],
            offset: offset((place.offset + element) * size),
            whole,
        };
        let lanes = VECTOR / size;
        let starts = (0..length / lanes)
            .map(|vector| (vector * lanes, true))
            .chain((length - length % lanes..length).map(|element| (element, false)));
        let pairs: Vec<[Access; 2]> = starts
            .map(|(element, whole)| factors.map(|factor| access(factor, element, whole)))
            .collect();
        Body::new(self.builder, self.target, &mut self.recent).dot(
            &pairs,
            bias.map(|bias| access(bias, 0, false)),
            access(c, 0, false),
        );
    }

    fn over_lanes(&mut self, fused: &Loop) {
        let (bases, end) = (self.bases(fused), self.times(self.arguments[4], self.bytes(1)));
        let copies = if fused.body.len() <= SHORT_BODY { 2 } else { 1 };
        // A very short body also takes two elements at a time, which halves the loops' own work.
        let elements = if fused.body.len() <= SHORT_BODY / 3 { fused.width.min(2) } else { 1 };
        let lanes = |this: &mut Self, bases: &Bases, elements: std::ops::Range<usize>| {
            let size = this.bytes(1);
            this.hoist(fused, bases, |place| !place.lanes && elements.start == 0);
            this.repeat(end, copies * VECTOR, |this, lane| {
                let bases = this.moved(bases, |_, _, lanes| lanes.then_some(lane));
                for (element, copy) in
                    elements.flat_map(|element| (0..copies).map(move |copy| (element, copy)))
                {
                    this.copy(fused, &bases, |place| {
                        (
                            element * place.step * size + usize::from(place.lanes) * copy * VECTOR,
                            place.lanes,
                        )
                    });
                }
            });
        };
        let mut done = 0;
        if fused.width >= 2 * elements {
            done = fused.width - fused.width % elements;
            let end = self.integer(done);
            self.repeat(end, elements, |this, element| {
                let bases = this.moved(&bases, |this, step, _| {
                    (step > 0).then(|| this.times(element, this.bytes(step)))
                });
                lanes(this, &bases, 0..elements);
            });
        }
        if done < fused.width {
            lanes(self, &bases, done..fused.width);
        }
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
            self.hoist(fused, &bases, |place| place.step == 0);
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
