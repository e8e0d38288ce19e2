//! The stepper's arithmetic on whole states, `W` lanes at a time.

use crate::Real;

/// Weights, each with the offset of what it multiplies.
pub struct Terms<T> {
    terms: Vec<(usize, T)>,
    furthest: usize,
}

impl<T: Real> Terms<T> {
    /// Leaves out the weights that are 0.
    pub fn new(terms: impl Iterator<Item = (usize, f64)>) -> Self {
        let terms: Vec<_> = terms
            .filter(|&(_, weight)| weight != 0.0)
            .map(|(offset, weight)| (offset, T::of(weight)))
            .collect();
        Terms { furthest: terms.iter().map(|&(offset, _)| offset).fold(0, usize::max), terms }
    }

    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().map(|&(offset, _)| offset)
    }
}

/// The shape of a state in all lanes.
#[derive(Clone, Copy, Default)]
pub struct Grid {
    pub states: usize,
    pub stride: usize,
    /// The lanes in use, padding included.
    pub count: usize,
}

/// Evaluates `$body` for each run of `$n` lanes in `$slots` slots, given its offset and its first
/// lane. All lie within the slots' `reach`. Long runs come first, and then runs of `W`.
macro_rules! each {
    ($grid:ident, $slots:expr, |$n:ident, $at:ident, $lane:pat_param| $body:expr) => {
        assert!(W == 1 || $grid.count <= $grid.stride);
        let mut lane = 0;
        each!($grid, $slots, lane, W > 1, 16, |$n, $at, $lane| $body);
        each!($grid, $slots, lane, W > 1, 4, |$n, $at, $lane| $body);
        each!($grid, $slots, lane, W == 1, 1, |$n, $at, $lane| $body);
    };
    ($grid:ident, $slots:expr, $next:ident, $wanted:expr, $run:literal, |$n:ident, $at:ident, $lane:pat_param| $body:expr) => {
        while $wanted && (if W == 1 { 1 } else { $grid.count }) - $next >= $run {
            const $n: usize = $run;
            for slot in 0..$slots {
                let ($at, $lane) = ($grid.reach::<W>(slot) + $next, $next);
                $body;
                // The runs are too short for the vectoriser's preparations to pay.
                std::hint::black_box(());
            }
            $next += $run;
        }
    };
}

impl Grid {
    pub fn len(self) -> usize {
        self.states * self.stride
    }

    /// How far `slots` slots reach.
    #[inline(always)]
    fn reach<const W: usize>(self, slots: usize) -> usize {
        if W == 1 { slots } else { slots * self.stride }
    }

    #[inline(always)]
    pub fn copy<T: Real, const W: usize>(self, slots: usize, from: &[T], to: &mut [T]) {
        assert!(self.reach::<W>(slots) <= from.len().min(to.len()));
        // SAFETY: both reach far enough.
        each!(self, slots, |N, at, _| unsafe { put::<T, N>(to, at, get(from, at)) });
    }

    /// Adds `count` states, which lie `step` apart, to one.
    #[inline(always)]
    pub fn add<T: Real, const W: usize>(self, from: &[T], count: usize, step: usize, to: &mut [T]) {
        let reach = self.reach::<W>(self.states);
        assert!(count > 0 && (count - 1) * step + reach <= from.len() && reach <= to.len());
        // SAFETY: both reach far enough.
        each!(self, self.states, |N, at, _| unsafe {
            let mut sum = get::<T, N>(to, at);
            for part in 0..count {
                sum = plus(sum, T::ONE, get(from, part * step + at));
            }
            put::<T, N>(to, at, sum);
        });
    }

    /// `out = base + sizes * Σ weight * source[offset..]`. A size of 0 absorbs NaN.
    #[inline(always)]
    pub fn combine<T: Real, const W: usize>(
        self,
        base: Option<&[T]>,
        sizes: &[T],
        terms: &Terms<T>,
        source: &[T],
        out: &mut [T],
    ) {
        let reach = self.reach::<W>(self.states);
        let Some(((first, weight), rest)) = terms.terms.split_first() else {
            return self.copy::<T, W>(
                self.states,
                base.expect("only a first stage has no terms"),
                out,
            );
        };
        assert!(reach <= out.len() && reach <= base.map_or(reach, <[T]>::len));
        assert!(terms.furthest + reach <= source.len() && self.reach::<W>(1) <= sizes.len());
        // SAFETY: all reach far enough.
        each!(self, self.states, |N, at, lane| unsafe {
            // One lane never stands still, and waits for each operation: it scales the weights.
            let sizes = get::<T, N>(sizes, lane);
            let scale = if N == 1 { sizes[0] } else { T::ONE };
            let mut sum = get::<T, N>(source, first + at);
            for term in &mut sum {
                *term *= scale * *weight;
            }
            for &(offset, weight) in rest {
                sum = plus(sum, scale * weight, get(source, offset + at));
            }
            if N > 1 {
                for l in 0..N {
                    sum[l] = if sizes[l] == T::ZERO { T::ZERO } else { sizes[l] * sum[l] };
                }
            }
            if let Some(base) = base {
                sum = plus(sum, T::ONE, get(base, at));
            }
            put::<T, N>(out, at, sum);
        });
    }

    /// Has two lanes change places in all slots.
    pub fn exchange<V>(self, slots: &mut [V], [a, b]: [usize; 2]) {
        slots.chunks_exact_mut(self.stride).for_each(|slot| slot.swap(a, b));
    }

    /// The first state of a lane that is not finite.
    #[inline(always)]
    pub fn broken<T: Real>(self, values: &[T], lane: usize) -> Option<usize> {
        (0..self.states).find(|state| !values[state * self.stride + lane].f64().is_finite())
    }
}

/// # Safety
///
/// `values` must have `W` values from `at` on.
#[inline(always)]
unsafe fn get<T: Real, const W: usize>(values: &[T], at: usize) -> [T; W] {
    // SAFETY: the caller's promise.
    unsafe { values.as_ptr().add(at).cast::<[T; W]>().read() }
}

/// # Safety
///
/// As for `get`.
#[inline(always)]
unsafe fn put<T: Real, const W: usize>(values: &mut [T], at: usize, lanes: [T; W]) {
    // SAFETY: the caller's promise.
    unsafe { values.as_mut_ptr().add(at).cast::<[T; W]>().write(lanes) }
}

#[inline(always)]
fn plus<T: Real, const W: usize>(mut sum: [T; W], weight: T, term: [T; W]) -> [T; W] {
    for l in 0..W {
        sum[l] += weight * term[l];
    }
    sum
}

/// `W` values from `at` on.
#[inline(always)]
pub fn run<V: Copy, const W: usize>(values: &[V], at: usize) -> [V; W] {
    *values[at..].first_chunk().expect("a run lies within its slot")
}
