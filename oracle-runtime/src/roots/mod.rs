//! Newton's method and small linear systems, in each lane of compiled code.
//!
//! Compiled code evaluates the equations for all lanes at once, and between evaluations each lane
//! chooses its next point here. No lane's result depends on another's.

mod coupled;
mod linear;
mod recall;
mod scalar;

pub use recall::Recall;

use oracle_abi::{Model, Part, System, Task, Unknown};

use crate::error::{listed, quoted};
use crate::kernels::widely;
use crate::{Error, Real};

/// `kernel(shape, count, operands...)`, which returns 1 if a search must go on.
///
/// # Safety
///
/// Each pointer must be valid for its [length](System::lengths). None may overlap another, except
/// that a search's start may be its guess. A fetch uses the first alone, for `count` values.
pub type SystemKernel<T> =
    unsafe extern "C" fn(&System, usize, *mut T, *mut T, *mut T, *mut T) -> usize;

/// Says that an unknown's block has no root; `at` may say when.
pub fn no_root(model: &Model, unknown: usize, at: &str) -> Error {
    let block = &model.unknowns[model.unknowns[unknown].block.clone()];
    let is_bounded = |it: &Unknown| it.lower.is_finite() || it.upper.is_finite();
    let name = |it: &Unknown| match is_bounded(it) {
        true => format!("{} in [{}, {}]", quoted(&it.name), it.lower, it.upper),
        false => quoted(&it.name),
    };
    let help = match &block[0] {
        _ if !at.is_empty() => {
            "there may be none within the bounds from here on, or the branch that the simulation follows may end here"
        }
        _ if block.len() > 1 => {
            "the equations may have none here or depend on each other, or the first guesses may be too far off"
        }
        own if !own.needs.is_empty() => {
            "the measurement may lie outside all that the equations can give"
        }
        own if is_bounded(own) => {
            "its equation may have no root here, or only one outside the bounds"
        }
        _ if model.learned.iter().any(|it| it.behind_equations) => {
            "its equation may have no root here; with an untrained network, a known term that grows with the unknown gives it one"
        }
        _ => "its equation may have no root here, or may not be a finite number",
    };
    Error::new(format!("no solution was found for {}{at}", listed(block.iter().map(name))))
        .help(help)
}

/// A root is found once the step is this share of it. The error that is left is about its square.
fn tolerance<T: Real>() -> f64 {
    0.7 * T::EPSILON.sqrt()
}

/// Next to a pole the step is small too, so the residual must also be this share of its terms, or
/// have fallen tenfold along with the step.
fn balance<T: Real>() -> f64 {
    10.0 * tolerance::<T>()
}

/// A residual within this share of its terms is rounding error.
fn rounding<T: Real>() -> f64 {
    4.0 * T::EPSILON
}

/// What a lane does after an evaluation.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Again,
    Found,
    Failed,
}

/// A search's memory. Each part is slots of `stride` values.
struct Search<'a, T> {
    size: usize,
    stride: usize,
    guess: &'a [T],
    lower: &'a [T],
    upper: &'a [T],
    residual: &'a [T],
    magnitude: &'a [T],
    jacobian: &'a [T],
    /// Four vectors. The first holds marks, the last whether each lane stays near its start.
    vectors: [&'a mut [T]; 4],
    states: &'a mut [T],
    scratch: &'a mut [T],
    point: &'a mut [T],
    root: &'a mut [T],
}

/// # Safety
///
/// As for a [`SystemKernel`].
pub unsafe extern "C" fn kernel<T: Real>(
    shape: &System,
    count: usize,
    a: *mut T,
    b: *mut T,
    c: *mut T,
    d: *mut T,
) -> usize {
    // SAFETY: the caller's promise.
    let slice = |start: *mut T, length| unsafe { std::slice::from_raw_parts_mut(start, length) };
    if let Task::Fetch { first } = shape.task {
        let coefficient = b.addr().wrapping_sub(a.addr()) / size_of::<T>();
        return crate::process::fetch(slice(a, count), coefficient, shape.size, first)
            .map_or(0, usize::from);
    }
    let (lengths, count) = (shape.lengths(), count.min(shape.stride));
    if let Task::Solve { transposed } = shape.task {
        let [scratch, matrix, side, solution] =
            [(a, 0), (b, 1), (c, 2), (d, 3)].map(|(start, at)| slice(start, lengths[at]));
        linear::in_lanes(shape, count, transposed, [matrix, side], solution, scratch);
        return 0;
    }
    let point = slice(c, lengths[2]);
    let mut stays: &[T] = &[];
    if let Task::Begin { warm } = shape.task {
        point.copy_from_slice(slice(b, lengths[2]));
        if warm {
            stays = &slice(b, lengths[1])[lengths[2]..];
        }
    }
    let vector = lengths[2];
    let (given, own) = slice(a, lengths[0]).split_at_mut(shape.part(Part::Own));
    let (vectors, own) = own.split_at_mut(4 * vector);
    let (states, scratch) = own.split_at_mut(System::LANE_STATE * shape.stride);
    let (part, mut vectors) = (|part| &given[shape.part(part)..], vectors.chunks_exact_mut(vector));
    let mut search = Search {
        size: shape.size,
        stride: shape.stride,
        guess: part(Part::Guess),
        lower: part(Part::Lower),
        upper: part(Part::Upper),
        residual: part(Part::Residual),
        magnitude: part(Part::Magnitude),
        jacobian: part(Part::Jacobian),
        vectors: std::array::from_fn(|_| vectors.next().expect("there are four")),
        states,
        scratch,
        point,
        root: slice(d, lengths[3]),
    };
    usize::from(match (shape.task, shape.size) {
        (Task::Begin { .. }, _) => widely(
            #[inline(always)]
            || search.begin(count, stays),
        ),
        (_, 1) => scalar::iterate(&mut search, count),
        _ => coupled::iterate(&mut search, count),
    })
}

/// Marks in a lane's first own value. A method may also keep a positive number there.
const FRESH: f64 = f64::INFINITY;
const SEARCHING: f64 = -1.0;
const ENDED: f64 = -2.0;

impl<T: Real> Search<'_, T> {
    /// Starts from the given point or else from the guess, within the bounds.
    #[inline(always)]
    fn begin(&mut self, count: usize, stays: &[T]) -> bool {
        let own = &mut self.vectors[3][..count];
        own.fill(T::ZERO);
        for ((own, &stays), start) in own.iter_mut().zip(stays).zip(&*self.point) {
            *own = if start.f64().is_finite() { stays } else { T::ZERO };
        }
        let marks = &mut self.vectors[0][..count];
        marks.fill(T::of(FRESH));
        for first in (0..self.size).map(|unknown| unknown * self.stride) {
            let [guess, lower, upper] =
                [self.guess, self.lower, self.upper].map(|part| &part[first..][..count]);
            let (point, root) =
                (&mut self.point[first..][..count], &mut self.root[first..][..count]);
            for l in 0..count {
                let is_missing = guess[l].f64().is_nan();
                let start = if point[l].f64().is_finite() {
                    point[l]
                } else if is_missing {
                    T::ZERO
                } else {
                    guess[l]
                };
                let start = if start < lower[l] { lower[l] } else { start };
                point[l] = if start > upper[l] { upper[l] } else { start };
                marks[l] = if is_missing { T::of(ENDED) } else { marks[l] };
                root[l] = T::of(f64::NAN);
            }
        }
        true
    }

    /// Runs `step` on a lane's state, which starts as its default.
    ///
    /// # Safety
    ///
    /// Any bits must be a value of `S`.
    unsafe fn with_state<S: Copy + Default>(
        &mut self,
        l: usize,
        step: impl FnOnce(&mut Self, &mut S) -> Verdict,
    ) -> bool {
        const { assert!(size_of::<S>() <= System::LANE_STATE * size_of::<f32>()) };
        let place = |search: &mut Self| {
            search.states[l * System::LANE_STATE..][..System::LANE_STATE].as_mut_ptr().cast::<S>()
        };
        let is_new = self.vectors[0][l] != T::of(SEARCHING);
        // SAFETY: it fits in there, and the caller's promise covers the rest.
        let mut state = if is_new { S::default() } else { unsafe { place(self).read_unaligned() } };
        let verdict = step(self, &mut state);
        // SAFETY: it fits in there.
        unsafe { place(self).write_unaligned(state) };
        self.vectors[0][l] = T::of(if verdict == Verdict::Again { SEARCHING } else { ENDED });
        verdict == Verdict::Again
    }
}

/// Where a step ends, in the precision of `T`. What cancels to rounding error is 0.
fn moved<T: Real>(from: f64, step: f64) -> f64 {
    let to = from + step;
    if to.abs() <= 64.0 * T::EPSILON * from.abs() { 0.0 } else { T::of(to).f64() }
}
