//! The Gauss-Newton normal equations. Blocks of the Jacobian are folded in as they come.
//!
//! Columns stand for the active shared values, and are passed on to the parameters at the end.

use oracle_abi::{Addend, Domain, Feed, Form, Product, SLACK, Size};

use super::rows::{Points, result};
use super::shards::divide;
use super::worker::Worker;
use super::{Engine, LEAST_SHARE, Scene};
use crate::Real;
use crate::aligned::Aligned;
use crate::data::Sheet;
use crate::dynamics::{Columns, Failure, Sensitivities};
use crate::kernels::{multiply, widely};
use crate::optimise::Normal;

/// The rows of the lower triangle that one product covers.
const BAND: usize = 24;
/// The rows of a simulation's Jacobian that are folded at a time.
const DEPTH: usize = 64;
/// Up to so many values, the normal equations of a static model cost about twice its objective.
const FEW_VALUES: usize = 16;

/// One share's part of the normal equations. Value `active` is the residual, so the gradient is
/// one more row of the matrix.
struct Fold {
    active: usize,
    /// The lower triangle over the active values and the residual.
    gram: Vec<f64>,
    /// What the `per` values add, where they follow the active values.
    locals: Normal,
    /// Part of the Jacobian, and how many rows of a simulation wait there.
    block: Aligned<f64>,
    waiting: usize,
}

impl Fold {
    fn new<T>(scene: &Scene<T>) -> Fold {
        let (active, layout) = (scene.model.program.shared.active, scene.layout);
        let extra = active - layout.shared;
        let locals = if layout.length > layout.shared {
            Normal::zeros(layout.length + extra, layout.separable.0 + extra, layout.separable.1)
        } else {
            Normal::zeros(0, 0, 1)
        };
        Fold {
            active,
            gram: vec![0.0; (active + 1).pow(2) + SLACK],
            locals,
            block: Aligned::default(),
            waiting: 0,
        }
    }

    /// Adds the block's product with itself. Its values lie `step` apart, and so do its rows if
    /// `form` is `Broadcast`.
    fn add_block(&mut self, form: Form, step: usize, depth: usize) {
        let size = self.active + 1;
        let (a_row, a_depth) = if form == Form::Dots { (step, 1) } else { (1, step) };
        let band = if form == Form::Dots { 3 } else { BAND };
        for first in (0..size).step_by(band) {
            let rows = band.min(size - first);
            let (columns, depth) = (Size::Fixed(first + rows), Size::Fixed(depth));
            let shape = Product {
                activation: None,
                form,
                addend: Addend::Accumulate,
                rows,
                columns,
                depth,
                a_row,
                a_depth,
                b_step: step,
                c_row: size,
            };
            multiply(
                &shape,
                &self.block[first * a_row..],
                &self.block,
                &mut self.gram[first * size..],
            );
        }
    }

    /// Adds one residual's slopes in some `per` values. Its others lie `step` apart from `at` on.
    fn add_locals(&mut self, slopes: &[(usize, f64)], at: usize, step: usize) {
        let (shared, residual) =
            (self.block[at..].iter().step_by(step), self.block[at + self.active * step]);
        for &(place, slope) in slopes.iter().filter(|(_, slope)| *slope != 0.0) {
            self.locals.gradient[place] += slope * residual;
            self.locals.row(place)[..self.active]
                .iter_mut()
                .zip(shared.clone())
                .for_each(|(sum, other)| *sum += slope * other);
            for &(other_place, other) in slopes.iter().filter(|(other, _)| *other <= place) {
                *self.locals.entry(place, other_place) += slope * other;
            }
        }
    }

    fn flush(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        self.add_block(Form::Broadcast, (self.active + 1).next_multiple_of(8), waiting);
    }
}

/// The square root of each residual's weight.
fn roots<T: Real>(domain: &Domain, weights: &[T]) -> Vec<T> {
    domain.residual_terms.iter().map(|&term| T::of(weights[term].f64().sqrt())).collect()
}

impl<T: Real> Worker<T> {
    fn fold_points(
        &mut self,
        scene: &Scene<T>,
        domain: &Domain,
        points: Points<T>,
        roots: &[T],
        fold: &mut Fold,
    ) {
        let (stage, active, machine) = (&domain.residuals, fold.active, &mut self.machine);
        let (stride, extra) = (stage.stride, active - scene.layout.shared);
        let mut lanes = Aligned::zeros(
            stage
                .reverse
                .map_or(0, |reverse| scene.model.program.functions[reverse.0].sums)
                .max(active * stride)
                + SLACK,
        );
        fold.block.reserve((active + 1) * stride + SLACK);
        let mut slopes = Vec::new();
        for (_, block) in points.blocks(stage) {
            let count = block.evaluate(stage, machine, scene, &mut self.frame);
            for (residual, &root) in roots.iter().enumerate() {
                machine.work[..stage.results * stride].fill(T::ZERO);
                machine.work[residual * stride..][..count].fill(root);
                machine.run(stage.reverse, &mut self.frame, &mut lanes, count);
                let (jacobian, values) = fold.block.split_at_mut(active * stride);
                widely(
                    #[inline(always)]
                    || {
                        jacobian
                            .iter_mut()
                            .zip(lanes.iter_mut())
                            .for_each(|(to, from)| *to = std::mem::take(from).f64());
                        values
                            .iter_mut()
                            .zip(result(stage, &self.frame, residual))
                            .for_each(|(to, &from)| *to = (root * from).f64());
                    },
                );
                fold.add_block(Form::Dots, stride, count);

                for (lane, &row) in
                    block.rows.iter().enumerate().filter(|_| scene.model.program.locals > 0)
                {
                    slopes.clear();
                    slopes.extend(stage.feeds.iter().filter_map(|feed| match *feed {
                        Feed::Local(local) => {
                            let slope = machine.work[(stage.results + local) * stride + lane].f64();
                            Some((
                                scene.layout.local(points.sheet, local, row as usize) + extra,
                                slope,
                            ))
                        }
                        _ => None,
                    }));
                    fold.add_locals(&slopes, lane, stride);
                }
            }
        }
    }

    fn fold_experiments(
        &mut self,
        scene: &Scene<T>,
        domain: &Domain,
        experiments: &[u32],
        roots: &[T],
        fold: &mut Fold,
    ) -> Result<(), Failure> {
        let (stage, sheet, active) = (&domain.residuals, &scene.data.sheet, fold.active);
        let (step, extra) = ((active + 1).next_multiple_of(8), active - scene.layout.shared);
        fold.block.reserve(DEPTH * step + SLACK);
        let (mut measured, mut jacobian, mut slopes) = (Vec::new(), Aligned::default(), Vec::new());
        let mut by_state = Vec::new();
        for &experiment in experiments {
            let (stepper, columns) =
                (&mut self.steppers[0], Columns::of(scene, experiment as usize));
            stepper.simulate(&mut self.machine, scene, &[experiment], true)?;
            let mut chain = Sensitivities {
                machine: &mut self.machine,
                scene,
                columns: &columns,
                by_state: &mut by_state,
            };
            let Columns::Parameters { locals, .. } = &columns else {
                unreachable!("`of` makes these")
            };
            jacobian.reserve(columns.room(scene.model, stage.results));
            stepper.sensitivities(&mut chain, |chain, row, states, derivatives| {
                measured.clear();
                measured.extend(
                    roots
                        .iter()
                        .copied()
                        .enumerate()
                        .filter(|&(residual, _)| is_measured(scene, domain, sheet, row, residual)),
                );
                if measured.is_empty() {
                    return;
                }
                Points { sheet, rows: &[row as u32], states }.evaluate(
                    stage,
                    chain.machine,
                    scene,
                    &mut self.frame,
                );
                chain.push(
                    stage,
                    &mut self.frame,
                    row,
                    measured.iter().copied(),
                    derivatives,
                    &mut jacobian,
                );
                for (&(residual, root), line) in
                    measured.iter().zip(jacobian.chunks_exact_mut(columns.width()))
                {
                    line[active] = root * result(stage, &self.frame, residual)[0];
                    let at = fold.waiting * step;
                    fold.block[at..]
                        .iter_mut()
                        .zip(&line[..=active])
                        .for_each(|(to, from)| *to = from.f64());
                    slopes.clear();
                    slopes.extend(
                        locals
                            .iter()
                            .zip(&line[active + 1..])
                            .map(|(place, slope)| (place + extra, slope.f64())),
                    );
                    fold.add_locals(&slopes, at, 1);
                    fold.waiting += 1;
                    if fold.waiting == DEPTH {
                        fold.flush();
                    }
                }
            });
        }
        fold.flush();
        Ok(())
    }
}

fn is_measured<T>(
    scene: &Scene<T>,
    domain: &Domain,
    sheet: &Sheet,
    row: usize,
    residual: usize,
) -> bool {
    scene.model.program.terms[domain.residual_terms[residual]]
        .cells
        .iter()
        .any(|needed| sheet.has(row, needed))
}

impl<T: Real> Engine<'_, T> {
    /// `JᵀJ` and `Jᵀr` of an objective that is a sum of squares.
    pub fn normal(&mut self, values: &[T]) -> Result<Normal, Failure> {
        let program = &self.binding.model.program;
        self.settle(values, None, program.passes)?;
        self.prepare_twin();
        self.weigh();
        let (binding, layout) = (&self.binding, &self.binding.layout);
        let (scene, active) = (binding.scene(values), program.shared.active);
        let extra = active - layout.shared;
        let mut normal =
            Normal::zeros(layout.length + extra, layout.separable.0 + extra, layout.separable.1);
        let mut squares = 0.0;
        for (domain, extent) in program
            .domains
            .iter()
            .zip(&binding.extents)
            .filter(|(domain, _)| domain.residuals.results > 0)
        {
            let ((sheet, units), roots) =
                (extent.points(binding, None), roots(domain, &self.weights));
            let size = (active * active + layout.length * active) as f64;
            let cost = 8.0 * binding.cost(domain, units)
                + (sheet.len() * roots.len() * active * active) as f64;
            let shares =
                divide(units, domain.residuals.stride, cost, (4.0 * LEAST_SHARE).max(300.0 * size));
            let mut folds: Vec<Fold> = shares.iter().map(|_| Fold::new(&scene)).collect();
            self.crew.run(&shares, &mut folds, |worker, units, fold| {
                if domain.residuals.states > 0 {
                    return worker.fold_experiments(&scene, domain, units, &roots, fold);
                }
                worker.fold_points(
                    &scene,
                    domain,
                    Points { sheet, rows: units, states: &[] },
                    &roots,
                    fold,
                );
                Ok(())
            })?;
            for fold in folds {
                normal.add(&fold.locals);
                squares += fold.gram[active * (active + 2)];
                let mut rows = fold.gram.chunks_exact(active + 1);
                for (place, row) in rows.by_ref().take(active).enumerate() {
                    normal
                        .row(place)
                        .iter_mut()
                        .zip(&row[..=place])
                        .for_each(|(sum, part)| *sum += part);
                }
                normal
                    .gradient
                    .iter_mut()
                    .zip(rows.flatten().take(active))
                    .for_each(|(sum, part)| *sum += part);
            }
        }
        let shared = &self.crew.workers[0].machine.shared;
        for penalty in program.squares.iter().flat_map(|squares| &squares.penalties) {
            for place in penalty.values.clone() {
                *normal.entry(place, place) += penalty.weight;
                normal.gradient[place] += penalty.weight * shared[place].f64();
                squares += penalty.weight * shared[place].f64().powi(2);
            }
        }
        let is_cheap = active <= FEW_VALUES && program.locals == 0 && program.dynamics.is_none();
        normal.squares = is_cheap.then_some(squares);
        let shared = layout.shared;
        Ok(normal.eliminate(shared, &self.prepared_slopes(values)))
    }

    /// For each prepared active value, its slopes in the parameters that it depends on.
    fn prepared_slopes(&mut self, values: &[T]) -> Vec<Vec<(usize, f64)>> {
        let program = &self.binding.model.program;
        let slopes = |prepared: usize| {
            let sums = &mut self.tallies[0].gradient.sums;
            sums[..program.shared.totals.end].fill(T::ZERO);
            sums[prepared] = T::ONE;
            self.pull(values);
            self.tallies[0].gradient.sums[..program.shared.parameters]
                .iter()
                .map(|slope| slope.f64())
                .enumerate()
                .filter(|&(_, slope)| slope != 0.0)
                .collect()
        };
        (program.shared.parameters..program.shared.active).map(slopes).collect()
    }
}
