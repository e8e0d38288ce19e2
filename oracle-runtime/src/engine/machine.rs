//! One thread's access to the compiled functions.

use std::sync::Arc;

use oracle_abi::{Call, FunctionId, Functions, Program, SLACK, Stage};

use crate::Real;
use crate::aligned::Aligned;

pub struct Machine<T> {
    functions: Arc<dyn Functions<T>>,
    pub shared: Aligned<T>,
    pub work: Aligned<T>,
    /// The shared values at slightly different parameters, where a solver needs them.
    pub twin: Aligned<T>,
}

impl<T: Real> Machine<T> {
    pub fn new(program: &Program, functions: &Arc<dyn Functions<T>>) -> Self {
        let work = program.functions.iter().map(|function| function.work).fold(0, usize::max);
        let mut shared = Aligned::zeros(program.shared.length + SLACK);
        shared[program.shared.ones.clone()].fill(T::ONE);
        Machine {
            functions: functions.clone(),
            shared,
            work: Aligned::zeros(work + SLACK),
            twin: Aligned::default(),
        }
    }

    #[inline(always)]
    pub fn run(
        &mut self,
        function: Option<FunctionId>,
        frame: &mut [T],
        sums: &mut [T],
        count: usize,
    ) {
        if let Some(function) = function {
            self.functions.call(
                function,
                Call { shared: &mut self.shared, frame, work: &mut self.work, sums, count },
            );
        }
    }

    /// Runs a function with the caller's own `work`.
    #[inline(always)]
    pub fn run_in(
        &mut self,
        function: Option<FunctionId>,
        frame: &mut [T],
        work: &mut [T],
        sums: &mut [T],
        count: usize,
    ) {
        if let Some(function) = function {
            self.functions
                .call(function, Call { shared: &mut self.shared, frame, work, sums, count });
        }
    }

    pub fn once(&mut self, function: Option<FunctionId>, sums: &mut [T]) {
        self.run(function, &mut [], sums, 1);
    }

    /// Computes the shared values that follow from the others. Only a simulation has stages of one lane to pack for.
    pub fn prepare(&mut self, program: &Program) {
        self.once(program.once.prepare, &mut []);
        self.once(program.once.pack.filter(|_| program.dynamics.is_some()), &mut []);
    }

    /// Completes `sums` after the reverse passes over `count` consecutive frames.
    pub fn collect(&mut self, stage: &Stage, frames: &mut [T], count: usize, sums: &mut [T]) {
        if count > 0 {
            self.run(
                stage.collect,
                frames,
                sums,
                if stage.stride == 1 { count } else { stage.stride },
            );
        }
    }

    pub fn swap_twin(&mut self) {
        std::mem::swap(&mut self.shared, &mut self.twin);
    }

    pub fn follow(&mut self, leader: &Machine<T>) {
        self.shared.copy_from(&leader.shared);
        self.twin.copy_from(&leader.twin);
    }
}
