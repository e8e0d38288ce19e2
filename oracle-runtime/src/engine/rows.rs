//! Evaluates a stage on blocks of points.

use oracle_abi::{Feed, Root, SLACK, Stage};

use super::{Gradient, Machine, Scene};
use crate::Real;
use crate::aligned::Aligned;
use crate::data::Sheet;
use crate::kernels::{lane_multiple, widely};

/// Some points of a sheet, with the state at each if the stage reads one.
#[derive(Clone, Copy)]
pub struct Points<'a, T> {
    pub sheet: &'a Sheet,
    pub rows: &'a [u32],
    pub states: &'a [T],
}

/// The length of the fewest equal blocks that hold `count` items in `lanes` lanes.
pub fn block_length<T: Real>(count: usize, lanes: usize) -> usize {
    count
        .div_ceil(count.div_ceil(lanes).max(1))
        .next_multiple_of(lane_multiple::<T>())
        .clamp(1, lanes)
}

impl<'a, T: Real> Points<'a, T> {
    /// Its blocks, each with the place of its first point.
    pub fn blocks(self, stage: &Stage) -> impl Iterator<Item = (usize, Points<'a, T>)> {
        let (length, states) = (block_length::<T>(self.rows.len(), stage.stride), stage.states);
        let block = move |(place, rows): (usize, &'a [u32])| {
            (
                place * length,
                Points {
                    rows,
                    states: &self.states[place * length * states..][..rows.len() * states],
                    ..self
                },
            )
        };
        self.rows.chunks(length).enumerate().map(block)
    }

    /// Runs a stage forwards on one block. Returns how many lanes it used.
    pub fn evaluate(
        self,
        stage: &Stage,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        frame: &mut Aligned<T>,
    ) -> usize {
        let count = if stage.stride == 1 {
            1
        } else {
            self.rows.len().next_multiple_of(lane_multiple::<T>())
        };
        frame.reserve(stage.frame + SLACK);
        widely(
            #[inline(always)]
            || self.feed(stage, scene, count, frame),
        );
        machine.run(stage.forward, frame, &mut [], count);
        count
    }

    /// Writes the states and the feeds. Padding lanes repeat the first, and do not count.
    #[inline(always)]
    fn feed(self, stage: &Stage, scene: &Scene<T>, count: usize, frame: &mut [T]) {
        let Points { sheet, rows, states } = self;
        let first = rows[0] as usize;
        let consecutive =
            rows.iter().zip(rows[0]..).fold(true, |all, (&row, expected)| all & (row == expected));
        for (place, slot) in
            frame.chunks_exact_mut(stage.stride).take(stage.states + stage.feeds.len()).enumerate()
        {
            let (slot, padding) = slot[..count].split_at_mut(rows.len());
            macro_rules! gather {
                ($values:expr, $convert:path) => {
                    if consecutive {
                        for (lane, &value) in slot.iter_mut().zip(&$values[first..]) {
                            *lane = $convert(value);
                        }
                    } else {
                        for (lane, &row) in slot.iter_mut().zip(rows) {
                            *lane = $convert($values[row as usize]);
                        }
                    }
                };
            }
            let feed = place.checked_sub(stage.states).map(|place| stage.feeds[place]);
            match feed {
                None => slot
                    .iter_mut()
                    .zip(states.chunks_exact(stage.states))
                    .for_each(|(lane, state)| *lane = state[place]),
                Some(Feed::Column(column)) => gather!(sheet.columns[column], T::of),
                Some(Feed::Time) => gather!(sheet.time, T::of),
                Some(Feed::Counted) => gather!(sheet.counted, T::from),
                Some(Feed::Local(local)) => {
                    slot.iter_mut().zip(rows).for_each(|(lane, &row)| {
                        *lane = scene.values[scene.layout.local(sheet, local, row as usize)]
                    });
                }
                Some(Feed::Stays) => slot.fill(T::ZERO),
                Some(Feed::Root(unknown)) => slot.iter_mut().zip(rows).for_each(|(lane, &row)| {
                    *lane = T::of(scene.recall.start(row as usize, unknown))
                }),
                Some(Feed::Switch(_) | Feed::Mode(_) | Feed::Slope(_)) => {
                    unreachable!("only the stepper's stages read these")
                }
            }
            padding.fill(if feed == Some(Feed::Counted) { T::ZERO } else { slot[0] });
        }
    }

    /// Notes the roots of an evaluated stage, if a descent follows them.
    pub fn follow_roots(self, stage: &Stage, scene: &Scene<T>, frame: &[T]) {
        for &Root { unknown, offset, .. } in
            stage.roots.iter().filter(|_| stage.states == 0 && !scene.recall.is_empty())
        {
            self.rows
                .iter()
                .zip(&frame[offset..])
                .for_each(|(&row, root)| scene.recall.follow(row as usize, unknown, root.f64()));
        }
    }

    /// Adds the cotangents of the `per` values that a reverse pass left in `work`.
    pub fn scatter_locals(
        self,
        stage: &Stage,
        scene: &Scene<T>,
        work: &[T],
        gradient: &mut Gradient<T>,
    ) {
        for feed in &stage.feeds {
            let Feed::Local(local) = *feed else { continue };
            for (&row, &cotangent) in
                self.rows.iter().zip(&work[(stage.results + stage.states + local) * stage.stride..])
            {
                gradient.add_local(scene.layout.local(self.sheet, local, row as usize), cotangent);
            }
        }
    }
}

/// One result of an evaluated stage, in all lanes.
pub fn result<'f, T>(stage: &Stage, frame: &'f [T], place: usize) -> &'f [T] {
    &frame[(stage.states + stage.feeds.len() + place) * stage.stride..][..stage.stride]
}

/// Eight sums side by side, in a fixed order.
#[inline(always)]
pub fn sum<T: Real>(values: &[T]) -> f64 {
    let ((groups, rest), mut sums) = (values.as_chunks::<8>(), [0.0; 8]);
    for group in groups {
        sums = std::array::from_fn(|lane| sums[lane] + group[lane].f64());
    }
    let sum =
        ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    rest.iter().fold(sum, |sum, value| sum + value.f64())
}
