//! Runs jobs on rayon's current pool. Only the calling thread may call the observer, so the others write to it.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use super::{Done, Job, Study};
use crate::train::Observer;
use crate::{Progress, Result};

/// The result of each job, in order. Once the observer breaks, those that have not begun are left out.
pub fn run(study: &Study, jobs: &[Job], observer: &mut Observer) -> (Vec<Result<Done>>, bool) {
    let (next, is_stopped) = (AtomicUsize::new(0), AtomicBool::new(false));
    let results: Vec<OnceLock<Result<Done>>> = jobs.iter().map(|_| OnceLock::new()).collect();
    let flow = || {
        if is_stopped.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let work = |report: &mut dyn FnMut(Progress)| {
        let places =
            std::iter::from_fn(|| flow().is_continue().then(|| next.fetch_add(1, Relaxed)));
        for place in places.take_while(|&place| place < jobs.len()) {
            results[place].get_or_init(|| {
                study.run(&jobs[place], &mut |progress| {
                    report(Progress { start: (place, jobs.len()), ..*progress });
                    flow()
                })
            });
        }
    };
    let mut show = |progress: Progress| {
        if flow().is_continue() && observer(&progress).is_break() {
            is_stopped.store(true, Relaxed);
        }
    };
    let (sender, receiver) = mpsc::channel();
    rayon::in_place_scope(|scope| {
        for sender in std::iter::repeat_n(
            sender,
            rayon::current_num_threads().min(jobs.len()).saturating_sub(1),
        ) {
            scope.spawn(move |_| work(&mut |progress| sender.send(progress).unwrap_or(())));
        }
        work(&mut |own| receiver.try_iter().chain([own]).for_each(&mut show));
        // It helps the last jobs with their shares of rows.
        loop {
            let wait = if rayon::yield_now() == Some(rayon::Yield::Executed) { 0 } else { 200 };
            match receiver.recv_timeout(Duration::from_micros(wait)) {
                Ok(progress) => show(progress),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
        }
    });
    (results.into_iter().filter_map(OnceLock::into_inner).collect(), is_stopped.into_inner())
}
