//! Which optimisers run, and when each has done enough.

use oracle_abi::{Descent, LearnedKind, Model, Optimizer, Process};

use crate::engine::Binding;
use crate::optimise::{Ending, Objective, Space, Watcher, lbfgs, least_squares};

/// Up to these sizes, an iteration of least squares is worth its price: the values without `per`
/// of a static, a dynamic and a recurrent network, and the flops of the normal equations.
const STATIC_VALUES: usize = 600;
const DYNAMIC_VALUES: usize = 1500;
const RECURRENT_VALUES: usize = 200;
const FLOPS: f64 = 2e10;

#[derive(Clone, Copy)]
pub struct Stage {
    pub optimizer: Optimizer,
    /// The most iterations or epochs.
    pub limit: usize,
    /// How many of them may pass without progress.
    pub patience: usize,
    /// The share by which the objective must fall in that time. A named optimiser has none.
    pub least_gain: Option<f64>,
    pub is_default: bool,
}

impl Stage {
    pub fn cut_to(&mut self, limit: usize) {
        self.limit = self.limit.min(limit);
        // A rate that falls keeps its pace.
        if let Optimizer::Adam(descent) | Optimizer::Sgd(descent) = &mut self.optimizer {
            let share = self.limit as f64 / descent.epochs.max(1) as f64;
            descent.final_rate =
                descent.final_rate.map(|last| descent.rate * (last / descent.rate).powf(share));
            descent.epochs = self.limit;
        }
    }
}

pub fn has_hidden_layers(model: &Model) -> bool {
    model.learned.iter().any(|learned| learned.parameters.len() > 2)
}

pub fn stages(binding: &Binding) -> Vec<Stage> {
    let model = binding.model;
    let is_default = model.settings.optimizer.is_empty();
    let is_network =
        has_hidden_layers(model) || model.processes.iter().any(|process| !process.has_labels());
    let has_evidence = model.processes.iter().any(Process::has_labels);
    let stage = |optimizer| {
        let (limit, patience, least_gain) = match optimizer {
            Optimizer::Adam(descent) | Optimizer::Sgd(descent) => {
                let batches =
                    binding.units.len().div_ceil(descent.batch.unwrap_or(usize::MAX)).max(1);
                (descent.epochs, 600usize.div_ceil(batches).clamp(3, 200), 1e-2)
            }
            Optimizer::Lbfgs { iterations } if has_evidence && !is_network => {
                (iterations.unwrap_or(1000), if binding.units.len() <= 1000 { 30 } else { 8 }, 1e-8)
            }
            Optimizer::Lbfgs { iterations } => (iterations.unwrap_or(5000), 150, 2e-3),
            Optimizer::LeastSquares { iterations } => {
                (iterations.unwrap_or(if is_network { 500 } else { 5000 }), 15, 2e-3)
            }
        };
        Stage {
            optimizer,
            limit,
            patience,
            least_gain: (is_default && (is_network || has_evidence)).then_some(least_gain),
            is_default,
        }
    };
    let optimizers =
        if is_default { default_optimizers(binding) } else { model.settings.optimizer.clone() };
    optimizers.into_iter().map(stage).collect()
}

/// The optimiser for a short fit besides the stages.
pub fn method(
    binding: &Binding,
) -> fn(&mut dyn Objective, &Space, &mut [f64], usize, Watcher) -> Ending {
    if matches!(default_optimizers(binding)[0], Optimizer::LeastSquares { .. }) {
        least_squares
    } else {
        lbfgs
    }
}

pub fn default_optimizers(binding: &Binding) -> Vec<Optimizer> {
    let (model, values) = (binding.model, binding.layout.separable.0);
    let is_static = model.states.is_empty();
    let most = if is_static && has_hidden_layers(model) { STATIC_VALUES } else { DYNAMIC_VALUES };
    // A Jacobian takes a reverse pass for each hidden state.
    let most = if model.learned.iter().any(|it| it.kind == LearnedKind::Recurrent) {
        RECURRENT_VALUES
    } else {
        most
    };
    // Without a network, L-BFGS soon learns a likelihood's true curvature.
    if (model.program.is_sum_of_squares()
        || model.program.squares.is_some() && has_hidden_layers(model))
        && values <= most
        && binding.residuals() as f64 * (values * values) as f64 <= FLOPS
    {
        return vec![Optimizer::LeastSquares { iterations: None }];
    }
    let polish = Optimizer::Lbfgs { iterations: None };
    // An evidence takes all rows at once.
    if !has_hidden_layers(model) || model.processes.iter().any(Process::has_labels) {
        return vec![polish];
    }
    let units = binding.units.len();
    let batch = if is_static { (units / 32).clamp(32, 240).next_multiple_of(16) } else { 32 };
    let adam = |rate| {
        Optimizer::Adam(Descent { rate, final_rate: None, epochs: 2000, batch: Some(batch) })
    };
    // On many rows, a full pass for each step of L-BFGS costs more than it gains.
    [1e-2, 3e-3, 1e-3, 3e-4]
        .map(adam)
        .into_iter()
        .chain((units <= 500 * batch).then_some(polish))
        .collect()
}
