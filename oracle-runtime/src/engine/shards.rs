//! Spreads work over threads, in shares that depend on its size alone. The shares' results are
//! added in order, so the number of threads never changes a result.

use std::sync::Arc;

use std::sync::Mutex;

use oracle_abi::{Functions, Model};
use rayon::prelude::*;

use super::Machine;
use super::worker::Worker;
use crate::Real;
use crate::dynamics::Failure;

const MOST_SHARDS: usize = 16;

/// Divides units, which go `lanes` at a time, into shares that cost at least `least` each.
pub fn divide(units: &[u32], lanes: usize, cost: f64, least: f64) -> Vec<&[u32]> {
    let blocks = units.len().div_ceil(lanes);
    let worthwhile = ((cost / least) as usize).clamp(1, MOST_SHARDS);
    // A power of two divides evenly among the usual numbers of cores.
    let shards = blocks.clamp(1, 1 << worthwhile.ilog2());
    let length = if shards == blocks {
        units.len().div_ceil(shards).next_multiple_of(lanes.min(16))
    } else {
        blocks.div_ceil(shards) * lanes
    };
    units.chunks(length.max(1)).collect()
}

/// The workers. The first one's shared values are the master copy.
pub struct Crew<'a, T> {
    model: &'a Model,
    functions: &'a Arc<dyn Functions<T>>,
    pub workers: Vec<Worker<T>>,
}

impl<'a, T: Real> Crew<'a, T> {
    pub fn new(model: &'a Model, functions: &'a Arc<dyn Functions<T>>) -> Self {
        Crew { model, functions, workers: vec![Worker::new(model, functions)] }
    }

    pub fn machine(&self) -> Machine<T> {
        Machine::new(&self.model.program, self.functions)
    }

    /// Runs `job` on each share with its own result. Returns the first share's failure, if any.
    pub fn run<R: Send>(
        &mut self,
        shares: &[&[u32]],
        results: &mut [R],
        job: impl Fn(&mut Worker<T>, &[u32], &mut R) -> Result<(), Failure> + Sync,
    ) -> Result<(), Failure> {
        let threads =
            if shares.len() > 1 { rayon::current_num_threads().min(shares.len()) } else { 1 };
        let mut queue = shares.iter().zip(results);
        if threads == 1 {
            return queue.try_for_each(|(units, result)| job(&mut self.workers[0], units, result));
        }
        while self.workers.len() < threads {
            self.workers.push(Worker::new(self.model, self.functions));
        }
        let (leader, others) = self.workers[..threads].split_at_mut(1);
        others.iter_mut().for_each(|worker| worker.machine.follow(&leader[0].machine));

        let queue = Mutex::new(queue.enumerate());
        let take = || queue.lock().expect("taking from the queue cannot panic").next();
        let failures = self.workers[..threads].par_iter_mut().filter_map(|worker| {
            std::iter::from_fn(take).find_map(|(place, (units, result))| {
                Some((place, job(worker, units, result).err()?))
            })
        });
        failures.min_by_key(|&(place, _)| place).map_or(Ok(()), |(_, failure)| Err(failure))
    }
}
