//! The loops of a product, over one row or over a group of rows that lie side by side.

use super::{Matrix, Signal};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads;
use corten_base::{Result, Side};

/// The rows of a batch that share one drawing of the matrix.
const GROUP: usize = 16;

/// A synapse costs about this many times more in a group than for one row.
const GROUP_COST: usize = 3;

/// The inputs that one test passes over when none of them is active.
const RUN: usize = 32;

impl<T: Real + From<f32>> Matrix<T> {
    pub fn multiply(&self, x: &[impl Signal<T>], sums: &mut [T]) -> Result<()> {
        let (inputs, outputs) = (self.wiring.inputs, self.wiring.outputs);
        let rows = sums.len() / outputs;
        if rows == 1 {
            return self.side_by_side::<_, 1>(x.as_chunks().0, sums.as_chunks_mut().0);
        }
        let (lines, _) = self.wiring.lines();
        let visited = match self.wiring.streams {
            Side::Inputs => count_active::<T, _, 1>(x.as_chunks().0),
            Side::Outputs => rows * lines,
        };
        let is_grouped = visited > rows.div_ceil(GROUP).saturating_mul(lines * GROUP_COST);
        let per_task = if is_grouped { GROUP } else { 1 };
        // With few tasks, each has all the threads in turn.
        let work = if rows >= 2 * per_task * threads::count() { self.work(visited) + x.len() } else { 0 };
        threads::for_chunks(sums, per_task * outputs, work, |start, sums: &mut [T]| {
            let x = &x[start / outputs * inputs..][..sums.len() / outputs * inputs];
            match is_grouped {
                true => self.group(x, sums),
                false => self.side_by_side::<_, 1>(x.as_chunks().0, sums.as_chunks_mut().0),
            }
        })
    }

    fn group(&self, x: &[impl Signal<T>], sums: &mut [T]) -> Result<()> {
        let (inputs, outputs) = (self.wiring.inputs, self.wiring.outputs);
        let mut scratch = Scratch::<T>::zeroed((inputs + outputs) * GROUP)?;
        let (values, totals) = scratch.as_chunks_mut::<GROUP>().0.split_at_mut(inputs);
        for (lane, row) in x.chunks(inputs).enumerate() {
            values.iter_mut().zip(row).for_each(|(slots, signal)| slots[lane] = signal.weighted(T::ONE));
        }
        self.side_by_side(values, totals)?;
        for (lane, row) in sums.chunks_mut(outputs).enumerate() {
            row.iter_mut().zip(&*totals).for_each(|(sum, slots)| *sum = slots[lane]);
        }
        Ok(())
    }

    fn side_by_side<S: Signal<T>, const W: usize>(&self, x: &[[S; W]], sums: &mut [[T; W]]) -> Result<()> {
        match self.wiring.streams {
            Side::Inputs => self.scatter(x, sums),
            Side::Outputs => self.gather(x, sums),
        }
    }

    /// A task owns one segment of the outputs, so no two write to the same place.
    fn scatter<S: Signal<T>, const W: usize>(&self, x: &[[S; W]], sums: &mut [[T; W]]) -> Result<()> {
        let (active, width) = (active_inputs(x)?, self.streams.width);
        threads::for_chunks(sums, width, self.work(active.len()), |start, sums: &mut [[T; W]]| {
            dispatch!(_simd => {
                sums.fill([T::ZERO; W]);
                let mut walker = self.walker();
                for &input in active.iter() {
                    let signals = x[input];
                    // Never true, but it lets the compiler drop this test from every synapse.
                    if W == 1 && !signals[0].is_active() {
                        continue;
                    }
                    walker.walk(input, start / width, sums.len(), #[inline(always)] |place, weight| {
                        add(&mut sums[place], signals, weight)
                    });
                }
                self.weigh(sums.as_flattened_mut());
            });
            Ok(())
        })
    }

    fn gather<S: Signal<T>, const W: usize>(&self, x: &[[S; W]], sums: &mut [[T; W]]) -> Result<()> {
        let per_task = threads::items_per_task(sums.len(), self.work(1));
        threads::for_chunks(sums, per_task, self.work(self.wiring.outputs), |start, sums: &mut [[T; W]]| {
            dispatch!(_simd => {
                sums.fill([T::ZERO; W]);
                let mut walker = self.walker();
                // A segment of the inputs stays in the cache for all of these outputs.
                for (segment, x) in x.chunks(self.streams.width).enumerate() {
                    for (output, slot) in (start..).zip(&mut *sums) {
                        let mut sum = *slot;
                        walker.walk(output, segment, x.len(), #[inline(always)] |place, weight| {
                            add(&mut sum, x[place], weight)
                        });
                        *slot = sum;
                    }
                }
                self.weigh(sums.as_flattened_mut());
            });
            Ok(())
        })
    }

    #[inline(always)]
    fn weigh(&self, sums: &mut [T]) {
        if let Some(weight) = self.common_weight {
            for sum in sums {
                *sum = sum.weighted(weight);
            }
        }
    }
}

#[inline(always)]
fn add<T: Real, const W: usize>(sums: &mut [T; W], signals: [impl Signal<T>; W], weight: T) {
    for lane in 0..W {
        sums[lane] += signals[lane].weighted(weight);
    }
}

#[inline(always)]
fn any_active<T>(signals: &[impl Signal<T>]) -> bool {
    signals.iter().fold(
        false,
        #[inline(always)]
        |any, signal| any | signal.is_active(),
    )
}

fn count_active<T, S: Signal<T>, const W: usize>(x: &[[S; W]]) -> usize {
    let mut count = 0;
    dispatch!(_simd => {
        // Counts in bytes take the fewest vectors.
        for part in x.chunks(128) {
            count += part.iter().fold(0u8, |count, signals| count.wrapping_add(any_active(signals).into())) as usize;
        }
    });
    count
}

fn active_inputs<T, S: Signal<T>, const W: usize>(x: &[[S; W]]) -> Result<Scratch<usize>> {
    let mut active = Scratch::new(count_active(x))?;
    let mut slots = active.iter_mut();
    dispatch!(_simd => {
        for (start, run) in (0..).step_by(RUN).zip(x.chunks(RUN)) {
            let mut found = match run.first_chunk::<RUN>() {
                Some(whole) => mask(whole),
                None => mask(run),
            };
            while found != 0 && let Some(slot) = slots.next() {
                *slot = start + found.trailing_zeros() as usize;
                found &= found - 1;
            }
        }
    });
    Ok(active)
}

#[inline(always)]
fn mask<T, S: Signal<T>, const W: usize>(run: &[[S; W]]) -> u32 {
    let mut mask = 0;
    if any_active(run.as_flattened()) {
        for (bit, signals) in run.iter().enumerate() {
            mask |= u32::from(any_active(signals)) << bit;
        }
    }
    mask
}
