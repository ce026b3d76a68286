//! Products with a random sparse matrix that is drawn again on every use.
//!
//! Each output adds up its terms in the order of the inputs, so its bits depend neither on the number of threads
//! nor on the other rows of its batch.

mod draws;
mod products;
mod walk;

use crate::math::number::Real;
use crate::{Output, View, threads};
use corten_base::{Bool, Result, WeightLaw, Wiring};
use draws::Streams;
use walk::{Affine, Walker};

/// Of drawing and using one synapse, and of starting a stream.
const SYNAPSE_WORK: f64 = 10.0;
const STREAM_WORK: f64 = 300.0;

pub(crate) fn multiply(wiring: Wiring, events: bool, inputs: &[View], output: &mut Output) -> Result<()> {
    with_real!(output.dtype, T => {
        let [offset, scale] = [inputs[1].dense::<T>()?.values()[0], inputs[2].dense::<T>()?.values()[0]];
        let sums = output.values::<T>();
        if wiring.inputs == 0 || wiring.probability == 0.0 {
            sums.fill(0.0);
            return Ok(());
        }
        let matrix = Matrix::new(wiring, Affine { offset, scale });
        match events {
            true => matrix.multiply(inputs[0].dense::<Bool>()?.values(), sums),
            false => matrix.multiply(inputs[0].dense::<T>()?.values(), sums),
        }
    })
}

/// Writes a line to a row, with NaN where there is no synapse. The constant law gives 1.
pub(crate) fn noise(wiring: Wiring, output: &mut Output) -> Result<()> {
    let matrix = Matrix::new(wiring, Affine { offset: 0f32, scale: 1.0 });
    let (lines, len) = wiring.lines();
    let per_task = threads::items_per_task(lines, matrix.work(1) + len);
    threads::for_chunks(output.values(), per_task * len, matrix.work(lines), |start, rows: &mut [f32]| {
        rows.fill(f32::NAN);
        let mut walker = matrix.walker();
        for (line, row) in (start / len..).zip(rows.chunks_mut(len)) {
            for (segment, part) in row.chunks_mut(matrix.streams.width).enumerate() {
                dispatch!(_simd => walker.walk(line, segment, part.len(), |place, noise| part[place] = noise));
            }
        }
        Ok(())
    })
}

/// What a matrix multiplies: events or numbers.
trait Signal<T>: Copy + Sync {
    fn is_active(self) -> bool;

    /// Zero for an input that is not active, whatever the weight.
    fn weighted(self, weight: T) -> T;
}

impl<T: Real> Signal<T> for Bool {
    #[inline(always)]
    fn is_active(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    fn weighted(self, weight: T) -> T {
        if self.0 != 0 { weight } else { T::ZERO }
    }
}

impl<T: Real> Signal<T> for T {
    #[inline(always)]
    fn is_active(self) -> bool {
        self != T::ZERO
    }

    #[inline(always)]
    fn weighted(self, weight: T) -> T {
        if self != T::ZERO { self * weight } else { T::ZERO }
    }
}

struct Matrix<T> {
    wiring: Wiring,
    streams: Streams,
    affine: Affine<T>,
    /// Multiplies each finished sum. Counting synapses is exact, where adding up their one weight would round.
    common_weight: Option<T>,
}

impl<T: Real + From<f32>> Matrix<T> {
    fn new(wiring: Wiring, mut affine: Affine<T>) -> Matrix<T> {
        let common_weight =
            (wiring.law == WeightLaw::Constant).then(|| std::mem::replace(&mut affine.offset, T::ONE));
        Matrix { wiring, streams: Streams::new(wiring), affine, common_weight }
    }

    #[inline(always)]
    fn walker(&self) -> Walker<T> {
        Walker::new(self.wiring, self.streams, self.affine)
    }

    fn work(&self, lines: usize) -> usize {
        let len = self.wiring.lines().1;
        let segments = len.div_ceil(self.streams.width) as f64;
        (lines as f64 * (len as f64 * self.wiring.probability * SYNAPSE_WORK + segments * STREAM_WORK))
            as usize
    }
}
