//! The weight of the prior of a process without labels.
//!
//! Against a sum of squares it is the variance of the errors, which only a fit can tell.

use oracle_abi::{Method, Points};

use crate::Real;
use crate::engine::Engine;
use crate::real::narrow;

/// Before training, the errors are taken to end up at this share of their variance.
pub const FIRST_SHARE: f64 = 1e-2;

/// Sets the weight from `share` of the errors at these values. Returns whether it has changed much.
pub fn weigh<T: Real>(
    engine: &mut Engine<T>,
    values: &[f64],
    scales: &mut [f64],
    share: f64,
) -> bool {
    let model = engine.binding.model;
    let priors = model.processes.iter().filter_map(|process| match process.method {
        Method::Unlabelled { prior, .. } => Some(prior),
        _ => None,
    });
    let Some(first) = priors.clone().next() else { return false };
    let Ok(terms) = engine.terms(&narrow(values)) else { return false };
    let program = &model.program;
    let over_rows = (0..terms.len())
        .filter(|&term| program.domains[program.terms[term].domain].points == Points::Rows);
    let weight = match program.likelihood.and_then(|likelihood| likelihood.term) {
        Some(term) => 0.5 * terms[term].0,
        None => {
            let cells: usize = over_rows.clone().map(|term| engine.binding.counts[term]).sum();
            share * over_rows.map(|term| terms[term].0 * terms[term].1).sum::<f64>() / cells as f64
        }
    };
    let ratio = weight / scales[first].powi(2);
    if !weight.sqrt().is_normal() || share == 1.0 && (0.7..1.4).contains(&ratio) {
        return false;
    }
    priors.for_each(|prior| scales[prior] = weight.sqrt());
    engine.set_scales(scales);
    true
}
