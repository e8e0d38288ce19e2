//! The progress bar, and Ctrl-C.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use crate::text::number;

const PAUSE: Duration = Duration::from_millis(100);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Reporter {
    /// It draws nothing unless standard error is a terminal.
    bar: ProgressBar,
    drawn: Instant,
}

impl Reporter {
    pub fn new() -> Reporter {
        // Without a handler Ctrl-C just ends the process, as a second one does here.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(130);
            }
        });
        let style = ProgressStyle::with_template("{prefix} {bar:24} {pos}/{len} {wide_msg}")
            .expect("the template is valid");
        Reporter { bar: ProgressBar::new(1).with_style(style), drawn: Instant::now() }
    }

    pub fn observe(&mut self, progress: &Progress) -> ControlFlow<()> {
        if !self.bar.is_hidden() && self.drawn.elapsed() >= PAUSE {
            self.drawn = Instant::now();
            let Progress {
                start: (start, starts),
                optimizer,
                iteration: (iteration, limit),
                objective,
                validation,
            } = *progress;
            let validation = validation
                .map_or(String::new(), |loss| format!(", validation {}", number(loss, 4)));
            self.bar.set_prefix(if starts > 1 {
                format!("run {}/{starts}: {optimizer}", start + 1)
            } else {
                optimizer.into()
            });
            self.bar.set_length(limit as u64);
            self.bar.set_position(iteration as u64);
            self.bar.set_message(format!("objective {}{validation}", number(objective, 4)));
        }
        if INTERRUPTED.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
