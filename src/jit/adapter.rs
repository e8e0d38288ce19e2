//! Makes machine code safe to call: it checks each call's buffers against what the function uses.

use std::mem::ManuallyDrop;

use cranelift_jit::JITModule;
use oracle_abi::{Call, FunctionId, Functions, Program, SLACK};
use oracle_dsl::loops::Instruction;
use oracle_runtime::Real;

type Pointer<T> = unsafe extern "C" fn(*mut T, *mut T, *mut T, *mut T, usize, usize);

/// A module that frees its code when it is dropped.
pub struct Memory(ManuallyDrop<JITModule>);

impl Memory {
    pub fn new(module: JITModule) -> Memory {
        Memory(ManuallyDrop::new(module))
    }

    pub fn module(&mut self) -> &mut JITModule {
        &mut self.0
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and its functions are called only through the
        // `Jit` that owns it.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

// SAFETY: a shared reference gives no access to the module.
unsafe impl Sync for Memory {}

struct Entry<T> {
    pointer: Pointer<T>,
    most_count: usize,
    /// The least length of the frame: this much, and that much for each count.
    frame: (usize, usize),
    work: usize,
    sums: usize,
}

pub struct Jit<T> {
    entries: Vec<Entry<T>>,
    shared: usize,
    _memory: Memory,
    /// The code points to the shapes of its kernel calls in here.
    _bodies: Vec<Vec<Instruction>>,
}

impl<T> Jit<T> {
    /// # Safety
    ///
    /// `entries` must be the program's functions in `memory`, compiled from `bodies` for `T`.
    pub unsafe fn new(
        memory: Memory,
        program: &Program,
        bodies: Vec<Vec<Instruction>>,
        entries: &[*const u8],
    ) -> Self {
        let padded = |length: usize| if length == 0 { 0 } else { length + SLACK };
        let entries = program.functions.iter().zip(entries).map(|(function, &entry)| Entry {
            // SAFETY: every function has this signature.
            pointer: unsafe { std::mem::transmute::<*const u8, Pointer<T>>(entry) },
            most_count: if function.many_frames {
                usize::MAX / (1 + function.frame + SLACK)
            } else {
                function.stride
            },
            frame: if function.many_frames {
                (SLACK, function.frame)
            } else {
                (padded(function.frame), 0)
            },
            work: padded(function.work),
            sums: padded(function.sums),
        });
        Jit {
            entries: entries.collect(),
            shared: program.shared.length + SLACK,
            _memory: memory,
            _bodies: bodies,
        }
    }
}

impl<T: Real> Functions<T> for Jit<T> {
    fn call(&self, function: FunctionId, Call { shared, frame, work, sums, count }: Call<'_, T>) {
        let entry = &self.entries[function.0];
        assert!(
            count.wrapping_sub(1) < entry.most_count
                && frame.len() >= entry.frame.0 + count * entry.frame.1
        );
        assert!(
            shared.len() >= self.shared && work.len() >= entry.work && sums.len() >= entry.sums
        );
        // SAFETY: the buffers are distinct, and as long as the function needs. Loops round `count`
        // up to a vector, of which every stride is a multiple.
        unsafe {
            (entry.pointer)(
                shared.as_mut_ptr(),
                frame.as_mut_ptr(),
                work.as_mut_ptr(),
                sums.as_mut_ptr(),
                count,
                shared.len(),
            )
        }
    }
}
