//! The stepper's arithmetic on whole states, `W` lanes at a time.

use crate::Real;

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

    /// Calls `visit` with the offset and the first lane of each `W` lanes of `slots` slots.
    #[inline(always)]
    pub fn each<const W: usize>(self, slots: usize, mut visit: impl FnMut(usize, usize)) {
        for slot in 0..slots {
            if W == 1 {
                visit(slot, 0);
            } else {
                (0..self.count / W)
                    .for_each(|group| visit(slot * self.stride + group * W, group * W));
            }
        }
    }

    #[inline(always)]
    pub fn copy<T: Real, const W: usize>(self, slots: usize, from: &[T], to: &mut [T]) {
        self.each::<W>(slots, |at, _| put::<T, W>(to, at, get(from, at)));
    }

    #[inline(always)]
    pub fn add<T: Real, const W: usize>(self, slots: usize, from: &[T], to: &mut [T]) {
        self.each::<W>(slots, |at, _| {
            put::<T, W>(to, at, plus(get(to, at), T::ONE, get(from, at)))
        });
    }

    /// `out = base + sizes * Σ weight * source[offset..]`. A size of 0 absorbs NaN.
    #[inline(always)]
    pub fn combine<T: Real, const W: usize>(
        self,
        base: Option<&[T]>,
        sizes: &[T],
        terms: &[(usize, T)],
        source: &[T],
        out: &mut [T],
    ) {
        self.each::<W>(self.states, |at, lane| {
            let sum = terms.iter().fold([T::ZERO; W], |sum, &(offset, weight)| {
                plus(sum, weight, get(source, offset + at))
            });
            let (base, sizes) =
                (base.map_or([T::ZERO; W], |base| get(base, at)), get::<T, W>(sizes, lane));
            put::<T, W>(
                out,
                at,
                std::array::from_fn(|l| {
                    if sizes[l] == T::ZERO { base[l] } else { base[l] + sizes[l] * sum[l] }
                }),
            );
        });
    }

    /// The first state of a lane that is not finite.
    #[inline(always)]
    pub fn broken<T: Real>(self, values: &[T], lane: usize) -> Option<usize> {
        (0..self.states).find(|state| !values[state * self.stride + lane].f64().is_finite())
    }
}

#[inline(always)]
fn get<T: Real, const W: usize>(values: &[T], at: usize) -> [T; W] {
    values[at..at + W].try_into().expect("the range has this length")
}

#[inline(always)]
fn put<T: Real, const W: usize>(values: &mut [T], at: usize, lanes: [T; W]) {
    values[at..at + W].copy_from_slice(&lanes);
}

#[inline(always)]
fn plus<T: Real, const W: usize>(sum: [T; W], weight: T, term: [T; W]) -> [T; W] {
    std::array::from_fn(|l| sum[l] + weight * term[l])
}
