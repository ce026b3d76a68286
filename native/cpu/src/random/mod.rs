//! Counter-based random numbers. An element's value depends only on the key and its own index.

use crate::math::lanes;
use crate::simd::Simd;
use crate::{Output, View, threads};
use corten_base::{Bool, DType, Element, Law, Result, invalid};
use rand_distr::{Binomial, Distribution, Gamma, Poisson};
use std::convert::Infallible;
use std::f64::consts::TAU;

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
#[inline(always)]
fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (first, second) = (0xd251_1f53 * u64::from(counter[0]), 0xcd9e_8d57 * u64::from(counter[2]));
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

#[inline(always)]
fn mix(key: u64, [low, high]: [u64; 2]) -> [u64; 2] {
    let halves = |word: u64| [word as u32, (word >> 32) as u32];
    let ([a, b], [c, d]) = (halves(low), halves(high));
    let [a, b, c, d] = philox([a, b, c, d], halves(key)).map(u64::from);
    [b << 32 | a, d << 32 | c]
}

/// The endless numbers of one element, for the laws that reject some.
struct Stream {
    key: u64,
    counter: [u64; 2],
}

impl Stream {
    #[inline(always)]
    fn next_pair(&mut self) -> [u64; 2] {
        self.counter[1] += 1;
        mix(self.key, self.counter)
    }
}

impl rand_core::TryRng for Stream {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.next_pair()[0] as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.next_pair()[0])
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill_with(|| self.next_pair()[0] as u8);
        Ok(())
    }
}

/// From 0 up to 1, with 53 random bits. Few CPUs can convert vectors of 64-bit integers.
#[inline(always)]
fn unit(word: u64) -> f64 {
    let last_bit = if word & 1 << 11 == 0 { 0.0 } else { f64::EPSILON / 2.0 };
    (f64::from_bits(word >> 12 | 1f64.to_bits()) - 1.0) + last_bit
}

/// Elements whose first numbers are made side by side.
const BATCH: usize = 64;

/// Each element's first pair of words.
type Words = [[u64; BATCH]; 2];

/// The first [`Stream::next_pair`] of the elements from `first` on, in a form that the compiler vectorizes. Each half of
/// a word has 64 bits to itself, as the multiplying instructions want.
#[inline(always)]
fn first_words<S: Simd>(_: S, key: u64, first: u64, [lows, highs]: &mut Words) {
    const HALF: u64 = u32::MAX as u64;
    macro_rules! rounds {
        ($counter:expr; $($round:literal)*) => {{
            let mut counter: [u64; 4] = $counter;
            $(
                let (first, second) = (0xd251_1f53 * (counter[0] & HALF), 0xcd9e_8d57 * (counter[2] & HALF));
                let keys = [key.wrapping_add($round * 0x9e37_79b9), (key >> 32).wrapping_add($round * 0xbb67_ae85)];
                counter = [(second >> 32) ^ counter[1] ^ keys[0], second, (first >> 32) ^ counter[3] ^ keys[1], first];
            )*
            counter
        }};
    }
    let start = |at: usize| [first + at as u64, (first + at as u64) >> 32, 1, 0];
    let words = |[a, b, c, d]: [u64; 4]| (b << 32 | a & HALF, d << 32 | c & HALF);
    if const { S::HAS_32_REGISTERS } {
        for at in 0..BATCH {
            (lows[at], highs[at]) = words(rounds!(start(at); 0 1 2 3 4 5 6 7 8 9));
        }
        return;
    }
    // All ten rounds are a longer chain than such a CPU looks ahead, and their keys would not fit its registers.
    let [a, b, c, d] = &mut [[0; BATCH]; 4];
    for at in 0..BATCH {
        [a[at], b[at], c[at], d[at]] = rounds!(start(at); 0 1);
    }
    macro_rules! passes {
        ($($even:literal $odd:literal,)*) => {$(
            for at in 0..BATCH {
                [a[at], b[at], c[at], d[at]] = rounds!([a[at], b[at], c[at], d[at]]; $even $odd);
            }
        )*};
    }
    passes!(2 3, 4 5, 6 7,);
    for at in 0..BATCH {
        (lows[at], highs[at]) = words(rounds!([a[at], b[at], c[at], d[at]]; 8 9));
    }
}

/// By the method of Box and Muller.
fn normals([radii, angles]: &Words, results: &mut [f64]) {
    #[inline(always)]
    fn transform<S: Simd>(simd: S, inputs: [&[f64]; 2], results: &mut [f64]) {
        if const { S::FUSED } {
            lanes::map(
                simd,
                inputs,
                results,
                #[inline(always)]
                |[radius, angle]| (radius.log() * -2.0).sqrt() * angle.cos(),
            );
        } else {
            for (at, result) in results.iter_mut().enumerate() {
                *result = (-2.0 * inputs[0][at].ln()).sqrt() * inputs[1][at].cos();
            }
        }
    }
    dispatch!(simd => {
        let mut inputs = [[0.0; BATCH]; 2];
        for at in 0..BATCH {
            (inputs[0][at], inputs[1][at]) = (1.0 - unit(radii[at]), TAU * unit(angles[at]));
        }
        transform(simd, [&inputs[0][..results.len()], &inputs[1][..results.len()]], results)
    })
}

/// [`normals`] to the precision of float32. Both arguments keep their digits where the result is near zero.
fn single_normals([radii, angles]: &Words, results: &mut [f32]) {
    #[inline(always)]
    fn transform<S: Simd>(simd: S, inputs: [&[f32]; 3], results: &mut [f32]) {
        if const { S::FUSED } {
            lanes::map(
                simd,
                inputs,
                results,
                #[inline(always)]
                |[radius, rest, angle]| ((radius.log() + rest) * -2.0).sqrt() * angle.sin(),
            );
        } else {
            for (at, result) in results.iter_mut().enumerate() {
                *result = (-2.0 * (inputs[0][at].ln() + inputs[1][at])).sqrt() * inputs[2][at].sin();
            }
        }
    }
    dispatch!(simd => {
        let mut inputs = [[0.0; BATCH]; 3];
        for at in 0..BATCH {
            let radius = 1.0 - unit(radii[at]);
            (inputs[0][at], inputs[1][at]) = (radius as f32, (radius - f64::from(radius as f32)) as f32);
            inputs[2][at] = (TAU * ((unit(angles[at]) - 0.5).abs() - 0.25)) as f32;
        }
        transform(simd, inputs.each_ref().map(|input| &input[..results.len()]), results)
    })
}

/// Scales 128 bits to the bound, so the bias is below 2⁻⁶⁴.
fn below(pair: [u64; 2], bound: u64) -> i64 {
    let [low, high] = pair.map(|word| u128::from(word) * u128::from(bound));
    ((high + (low >> 64)) >> 64) as i64
}

/// For the elements from `first` on, each of which has a quarter of a pair of words.
fn at_least(key: u64, mut first: usize, bound: u32, mut results: &mut [Bool]) {
    let (mut words, mut quarters) = ([[0; BATCH]; 2], [0u32; BATCH]);
    dispatch!(simd => while !results.is_empty() {
        first_words(simd, key, first as u64 / 4, &mut words);
        for (at, four) in quarters.iter_mut().enumerate() {
            let is_kept = |half: u64| u32::from(half as u32 >= bound);
            let [low, high] = [words[0][at], words[1][at]];
            *four = (is_kept(low) | is_kept(low >> 32) << 8 | is_kept(high) << 16 | is_kept(high >> 32) << 24).to_le();
        }
        let ready = &bytemuck::cast_slice(&quarters)[first % 4..];
        let len = ready.len().min(results.len());
        let (own, rest) = std::mem::take(&mut results).split_at_mut(len);
        own.copy_from_slice(&ready[..own.len()]);
        (first, results) = (first + own.len(), rest);
    })
}

pub(crate) fn draw(law: Law, keys: View, parameters: &[View], output: &mut Output) -> Result<()> {
    let keys = keys.dense::<u64>()?;
    let keys = keys.values().as_chunks().0;
    let parameters = parameters.iter().map(|view| view.dense::<f64>()).collect::<Result<Vec<_>>>()?;
    let parameters: Vec<&[f64]> = parameters.iter().map(|each| each.values()).collect();
    match law {
        Law::Uniform(DType::F32) => in_batches(keys, output, &|[words, _], results: &mut [f32]| {
            dispatch!(_simd => for (result, word) in results.iter_mut().zip(words) {
                *result = (word >> 40) as i32 as f32 / (1 << 24) as f32;
            })
        }),
        Law::Uniform(_) => in_batches(keys, output, &|[words, _], results: &mut [f64]| {
            dispatch!(_simd => for (result, &word) in results.iter_mut().zip(words) {
                *result = unit(word);
            })
        }),
        Law::Normal(DType::F32) => in_batches(keys, output, &single_normals),
        Law::Normal(_) => in_batches(keys, output, &normals),
        // The same product by halves of words, for which there are vector instructions.
        Law::Below(bound @ ..=0xffff_ffff) => {
            in_batches(keys, output, &|[lows, highs], results: &mut [i64]| {
                dispatch!(_simd => for (result, (&low, &high)) in results.iter_mut().zip(lows.iter().zip(highs)) {
                    let step = |carry: u64, half: u64| (u64::from(half as u32) * u64::from(bound as u32) + carry) >> 32;
                    *result = step(step(step(step(0, low), low >> 32), high), high >> 32) as i64;
                })
            })
        }
        Law::Below(bound) => in_batches(keys, output, &|[lows, highs], results: &mut [i64]| {
            for (result, (&low, &high)) in results.iter_mut().zip(lows.iter().zip(highs)) {
                *result = below([low, high], bound);
            }
        }),
        Law::AtLeast(bound) => for_parts(keys, output, 4, |key, [within, _], part| {
            at_least(key, within, bound, part);
            Ok(())
        }),
        Law::Poisson => each(keys, output, |stream, at| match parameters[0][at] {
            0.0 => Ok(0.0),
            mean => Poisson::new(mean)
                .map(|law| law.sample(stream))
                .map_err(|_| invalid!("samplePoisson", "the mean cannot be {mean}")),
        }),
        Law::Gamma => each(keys, output, |stream, at| match parameters[0][at] {
            0.0 => Ok(0.0),
            shape => Gamma::new(shape, 1.0)
                .map(|law| law.sample(stream))
                .map_err(|_| invalid!("sampleGamma", "the shape cannot be {shape}")),
        }),
        Law::Binomial => each(keys, output, |stream, at| {
            let (trials, chance) = (parameters[0][at] as u64, parameters[1][at]);
            let law = Binomial::new(trials, chance)
                .map_err(|_| invalid!("random", "a probability cannot be {chance}"))?;
            Ok(law.sample(stream) as f64)
        }),
    }
}

/// Each key, a seed and a number of earlier draws, fills an equal part of the output. `fill` gets the mixed key, the
/// position of some results within their part, and that within the output.
fn for_parts<T: Element>(
    keys: &[[u64; 2]],
    output: &mut Output,
    work: usize,
    fill: impl Fn(u64, [usize; 2], &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (size, per_key) = (output.size(), output.size() / keys.len());
    let per_task = threads::items_per_task(size, work).next_multiple_of(BATCH);
    threads::for_chunks(output.values(), per_task, size.saturating_mul(work), |mut start, mut chunk| {
        while !chunk.is_empty() {
            let ([seed, call], within, part) = (keys[start / per_key], start % per_key, chunk);
            let (part, rest) = part.split_at_mut(part.len().min(per_key - within));
            fill(mix(seed, [call, 0])[0], [within, start], part)?;
            (start, chunk) = (start + part.len(), rest);
        }
        Ok(())
    })
}

/// For the laws that take one pair of words for each element.
fn in_batches<T: Element>(
    keys: &[[u64; 2]],
    output: &mut Output,
    convert: &(dyn Fn(&Words, &mut [T]) + Sync),
) -> Result<()> {
    for_parts(keys, output, 16, |key, [within, _], part| {
        let mut words = [[0; BATCH]; 2];
        for (first, results) in (within as u64..).step_by(BATCH).zip(part.chunks_mut(BATCH)) {
            dispatch!(simd => first_words(simd, key, first, &mut words));
            convert(&words, results);
        }
        Ok(())
    })
}

fn each(
    keys: &[[u64; 2]],
    output: &mut Output,
    sample: impl Fn(&mut Stream, usize) -> Result<f64> + Sync,
) -> Result<()> {
    for_parts(keys, output, 100, |key, [within, start], part| {
        for (at, slot) in part.iter_mut().enumerate() {
            *slot = sample(&mut Stream { key, counter: [(within + at) as u64, 0] }, start + at)?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_batch_has_the_first_numbers_of_its_streams() {
        let (key, first) = (0x0123_4567_89ab_cdef, u64::from(u32::MAX) - 7);
        let mut words = [[0; super::BATCH]; 2];
        dispatch!(simd => super::first_words(simd, key, first, &mut words));
        let [lows, highs] = words;
        for (at, (low, high)) in (first..).zip(lows.into_iter().zip(highs)) {
            assert_eq!([low, high], super::Stream { key, counter: [at, 0] }.next_pair());
            assert_eq!(super::unit(low), (low >> 11) as f64 / (1u64 << 53) as f64);
        }
    }

    #[test]
    fn each_boolean_has_its_own_quarter_wherever_a_task_starts() {
        let (key, bound) = (11, 1 << 31);
        for first in [0, 3, 254] {
            let mut results = [bytemuck::Zeroable::zeroed(); 600];
            super::at_least(key, first, bound, &mut results);
            for (at, &result) in (first..).zip(bytemuck::cast_slice::<_, u8>(&results)) {
                let pair = super::Stream { key, counter: [at as u64 / 4, 0] }.next_pair();
                assert_eq!(result, u8::from((pair[at % 4 / 2] >> (at % 2 * 32)) as u32 >= bound));
            }
        }
    }

    #[test]
    fn float32_normals_are_those_of_float64_even_near_zero() {
        let mut words = [[0; super::BATCH]; 2];
        for first in (0..1 << 16).step_by(super::BATCH) {
            dispatch!(simd => super::first_words(simd, 7, first, &mut words));
            words[0][..4].copy_from_slice(&[0, 1 << 11, 1 << 38, u64::MAX]);
            let (mut singles, mut doubles) = ([0.0; super::BATCH], [0.0; super::BATCH]);
            super::single_normals(&words, &mut singles);
            super::normals(&words, &mut doubles);
            for (single, double) in singles.into_iter().zip(doubles) {
                assert!((f64::from(single) - double).abs() <= 4e-7 * double.abs(), "{single} {double}");
            }
        }
    }

    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(super::philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(
            super::philox([u32::MAX; 4], [u32::MAX; 2]),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }
}
