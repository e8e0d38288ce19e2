//! Passes over pairs: a block of points in the lanes, and one centre after the other.
//!
//! The lanes hold a block from its last point back. So those that a triangle needs are the first.

use std::ops::Range;

use faer::Mat;
use oracle_abi::{Feed, SLACK, Stage};

use super::Cloud;
use super::factor::mirror;
use crate::Real;
use crate::aligned::Aligned;
use crate::engine::{Machine, result};
use crate::kernels::{lane_multiple, widely};

pub struct Pairs<'a, T> {
    pub stage: &'a Stage,
    /// Where the centre lies among the shared values.
    pub centre: usize,
    pub machine: &'a mut Machine<T>,
    pub frame: &'a mut Aligned<T>,
}

/// Which pairs a pass takes, and where they lie in its matrix.
#[derive(Clone)]
enum Span {
    /// Each point with the centres up to itself.
    Triangle,
    /// These points with all centres. The first is row 0.
    Rows(Range<usize>),
}

impl<T: Real> Pairs<'_, T> {
    /// Calls `visit` with each centre, the rows of the matrix that it meets, and the lanes in use.
    #[inline(always)]
    fn each(
        &mut self,
        points: &[Vec<f64>],
        span: Span,
        centres: &Cloud,
        mut visit: impl FnMut(&mut Self, usize, Range<usize>, usize),
    ) {
        let (stage, multiple) = (self.stage, lane_multiple::<T>());
        let all = if let Span::Rows(rows) = &span { rows.clone() } else { 0..centres[0].len() };
        self.frame.reserve(stage.frame + SLACK);
        for first in all.clone().step_by(stage.stride) {
            let end = all.end.min(first + stage.stride);
            for (place, slot) in self
                .frame
                .chunks_exact_mut(stage.stride)
                .take(stage.states + stage.feeds.len())
                .enumerate()
            {
                let column = if let Some(&Feed::Column(column)) = stage.feeds.get(place) {
                    column
                } else {
                    place
                };
                let values = points[column][first..end]
                    .iter()
                    .rev()
                    .chain(std::iter::repeat(&points[column][first]));
                slot.iter_mut().zip(values).for_each(|(lane, &value)| *lane = T::of(value));
            }
            let is_triangle = matches!(span, Span::Triangle);
            for centre in 0..if is_triangle { end } else { centres[0].len() } {
                self.machine.shared[self.centre..]
                    .iter_mut()
                    .zip(centres)
                    .for_each(|(own, axis)| *own = T::of(axis[centre]));
                let from = if is_triangle { first.max(centre) } else { first };
                visit(
                    self,
                    centre,
                    from - all.start..end - all.start,
                    (end - from).next_multiple_of(multiple),
                );
            }
        }
    }

    fn fill(
        &mut self,
        points: &[Vec<f64>],
        span: Span,
        centres: &Cloud,
        place: usize,
        matrix: &mut Mat<f64>,
    ) {
        widely(
            #[inline(always)]
            || {
                self.each(
                    points,
                    span,
                    centres,
                    #[inline(always)]
                    |pairs, centre, rows, count| {
                        pairs.machine.run(pairs.stage.forward, pairs.frame, &mut [], count);
                        let values = &result(pairs.stage, pairs.frame, place)[..rows.len()];
                        matrix.col_as_slice_mut(centre)[rows]
                            .iter_mut()
                            .zip(values.iter().rev())
                            .for_each(|(entry, value)| *entry = value.f64());
                    },
                )
            },
        );
    }

    /// Writes the lower triangle of the kernel's matrix.
    pub fn triangle(&mut self, points: &Cloud, matrix: &mut Mat<f64>) {
        self.fill(points, Span::Triangle, points, 0, matrix);
    }

    /// Writes one result of the stage for some points and all centres.
    pub fn rectangle(
        &mut self,
        points: &[Vec<f64>],
        rows: Range<usize>,
        centres: &Cloud,
        result: usize,
        matrix: &mut Mat<f64>,
    ) {
        self.fill(points, Span::Rows(rows), centres, result, matrix);
    }

    fn pull(
        &mut self,
        (points, span, centres): (&Cloud, Span, &Cloud),
        cotangent: &Mat<f64>,
        weights: [f64; 2],
        sums: &mut [T],
        moves: &mut [Vec<f64>],
    ) {
        let (stage, first) =
            (self.stage, if let Span::Rows(rows) = &span { rows.start } else { 0 });
        widely(
            #[inline(always)]
            || {
                self.each(
                    points,
                    span,
                    centres,
                    #[inline(always)]
                    |pairs, centre, rows, count| {
                        let (own, padding) = pairs.machine.work[..count].split_at_mut(rows.len());
                        own.iter_mut()
                            .zip(cotangent.col_as_slice(centre)[rows.clone()].iter().rev())
                            .for_each(|(lane, &entry)| *lane = T::of(weights[0] * entry));
                        padding.fill(T::ZERO);
                        pairs.machine.run(stage.reverse, pairs.frame, sums, count);
                        for (axis, slot) in moves
                            .iter_mut()
                            .zip(pairs.machine.work[stage.stride..].chunks(stage.stride))
                            .take(stage.states)
                        {
                            let found = slot[..rows.len()].iter().rev();
                            axis[first..][rows.clone()]
                                .iter_mut()
                                .zip(found)
                                .for_each(|(sum, found)| *sum += weights[1] * found.f64());
                        }
                    },
                )
            },
        );
        self.machine.collect(stage, self.frame, 1, sums);
    }

    /// Adds the derivatives that follow from the symmetric cotangent of [`Self::triangle`], which it
    /// overwrites. Those of the points go to `moves`, if they move at all.
    pub fn pull_triangle(
        &mut self,
        points: &Cloud,
        cotangent: &mut Mat<f64>,
        sums: &mut [T],
        moves: &mut [Vec<f64>],
    ) {
        let size = cotangent.nrows();
        if self.stage.states > 0 && !moves.is_empty() {
            // A point stands on both sides of the kernel, with the same effect.
            mirror(cotangent.as_mut());
            return self.pull(
                (points, Span::Rows(0..size), points),
                cotangent,
                [1.0, 2.0],
                sums,
                moves,
            );
        }
        (0..size).for_each(|at| cotangent[(at, at)] *= 0.5);
        self.pull((points, Span::Triangle, points), cotangent, [2.0, 0.0], sums, &mut []);
    }

    /// The same for [`Self::rectangle`].
    pub fn pull_rectangle(
        &mut self,
        (points, rows, centres): (&Cloud, Range<usize>, &Cloud),
        cotangent: &Mat<f64>,
        sums: &mut [T],
        moves: &mut [Vec<f64>],
    ) {
        self.pull((points, Span::Rows(rows), centres), cotangent, [1.0, 1.0], sums, moves);
    }
}
