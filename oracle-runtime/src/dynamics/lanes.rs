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

impl Grid {
    pub fn len(self) -> usize {
        self.states * self.stride
    }

    /// How far `slots` slots reach.
    #[inline(always)]
    fn reach<const W: usize>(self, slots: usize) -> usize {
        if W == 1 { slots } else { slots * self.stride }
    }

    /// Calls `visit` with the offset and the first lane of each `W` lanes of `slots` slots. All
    /// lie within their `reach`.
    #[inline(always)]
    fn each<const W: usize>(self, slots: usize, mut visit: impl FnMut(usize, usize)) {
        assert!(W == 1 || self.count <= self.stride);
        for slot in 0..slots {
            let mut lane = 0;
            while lane + W <= if W == 1 { 1 } else { self.count } {
                visit(self.reach::<W>(slot) + lane, lane);
                lane += W;
                // The runs are too short for the vectoriser's preparations to pay.
                std::hint::black_box(());
            }
        }
    }

    #[inline(always)]
    pub fn copy<T: Real, const W: usize>(self, slots: usize, from: &[T], to: &mut [T]) {
        assert!(self.reach::<W>(slots) <= from.len().min(to.len()));
        // SAFETY: both reach far enough.
        self.each::<W>(
            slots,
            #[inline(always)]
            |at, _| unsafe { put::<T, W>(to, at, get(from, at)) },
        );
    }

    #[inline(always)]
    pub fn add<T: Real, const W: usize>(self, slots: usize, from: &[T], to: &mut [T]) {
        assert!(self.reach::<W>(slots) <= from.len().min(to.len()));
        // SAFETY: both reach far enough.
        self.each::<W>(
            slots,
            #[inline(always)]
            |at, _| unsafe { put::<T, W>(to, at, plus(get(to, at), T::ONE, get(from, at))) },
        );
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
        self.each::<W>(
            self.states,
            #[inline(always)]
            |at, lane| unsafe {
                // One lane never stands still, and waits for each operation: it scales the weights.
                let sizes = get::<T, W>(sizes, lane);
                let scale = if W == 1 { sizes[0] } else { T::ONE };
                let base = base.map(|base| get::<T, W>(base, at));
                let mut sum = get::<T, W>(source, first + at).map(|term| scale * *weight * term);
                for &(offset, weight) in rest {
                    sum = plus(sum, scale * weight, get(source, offset + at));
                }
                for l in (0..W).filter(|_| W > 1) {
                    sum[l] = if sizes[l] == T::ZERO { T::ZERO } else { sizes[l] * sum[l] };
                }
                put::<T, W>(out, at, base.map_or(sum, |base| plus(sum, T::ONE, base)));
            },
        );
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
fn plus<T: Real, const W: usize>(sum: [T; W], weight: T, term: [T; W]) -> [T; W] {
    std::array::from_fn(|l| sum[l] + weight * term[l])
}
