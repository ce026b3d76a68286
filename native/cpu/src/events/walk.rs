//! Visits the synapses of a segment in order. Vectors draw them, and a scalar loop hands them out.

use super::draws::{LANES, Stream, Streams};
use crate::math::number::Real;
use corten_base::{WeightLaw, Wiring};

const CAPACITY: usize = 16 * LANES;

/// What turns noise into weights.
#[derive(Clone, Copy)]
pub(super) struct Affine<T> {
    pub offset: T,
    pub scale: T,
}

#[repr(C, align(64))]
pub(super) struct Walker<T> {
    /// From each synapse's place to the next one's.
    steps: [u32; CAPACITY],
    weights: [T; CAPACITY],
    streams: Streams,
    wiring: Wiring,
    affine: Affine<T>,
}

impl<T: Real + From<f32>> Walker<T> {
    #[inline(always)]
    pub fn new(wiring: Wiring, streams: Streams, affine: Affine<T>) -> Walker<T> {
        Walker { steps: [0; CAPACITY], weights: [affine.offset; CAPACITY], streams, wiring, affine }
    }

    /// Calls `visit` with the place, below `len`, and the weight of each synapse.
    #[inline(always)]
    pub fn walk(&mut self, line: usize, segment: usize, len: usize, mut visit: impl FnMut(usize, T)) {
        let stream = self.streams.stream(line, segment);
        // A little more than is expected, since a second round of draws costs more than a few spare ones.
        let expected = (len as f32 * self.wiring.probability as f32 * 1.0625) as usize + 4;
        let (mut place, mut drawn) = (usize::MAX, 0);
        loop {
            let count = expected.saturating_sub(drawn).clamp(1, CAPACITY).next_multiple_of(LANES);
            self.draw(stream, drawn as u32, count);
            let (steps, weights) =
                (self.steps[..count].as_chunks::<LANES>().0, self.weights.as_chunks::<LANES>().0);
            for (steps, weights) in steps.iter().zip(weights) {
                for lane in 0..LANES {
                    place = place.wrapping_add(steps[lane] as usize);
                    if place >= len {
                        return;
                    }
                    visit(place, weights[lane]);
                }
            }
            drawn += count;
        }
    }

    #[inline(always)]
    fn draw(&mut self, stream: Stream, first: u32, count: usize) {
        let Affine { offset, scale } = self.affine;
        fill(
            &mut self.steps[..count],
            first,
            #[inline(always)]
            |synapse| stream.step(synapse),
        );
        let weights = &mut self.weights[..count];
        macro_rules! fill_weights {
            ($law:expr) => {
                fill(
                    weights,
                    first,
                    #[inline(always)]
                    |synapse| offset + scale * stream.noise($law, synapse).into(),
                )
            };
        }
        match self.wiring.law {
            WeightLaw::Constant => {}
            WeightLaw::Uniform => fill_weights!(WeightLaw::Uniform),
            WeightLaw::Normal => fill_weights!(WeightLaw::Normal),
        }
    }
}

#[inline(always)]
fn fill<T>(values: &mut [T], mut first: u32, value: impl Fn(u32) -> T) {
    for vector in values.as_chunks_mut::<LANES>().0 {
        for (lane, slot) in vector.iter_mut().enumerate() {
            *slot = value(first.wrapping_add(lane as u32));
        }
        first = first.wrapping_add(LANES as u32);
    }
}
