//! Counter-based random numbers. An element's value depends only on the key and its own index.

use crate::{Output, View, threads};
use corten_base::{DType, Element, Law, Result, invalid};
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

/// From 0 up to 1, with this many random bits.
#[inline(always)]
fn unit(word: u64, bits: u32) -> f64 {
    (word >> (64 - bits)) as i64 as f64 / (1u64 << bits) as f64
}

/// By the method of Box and Muller.
fn normal(stream: &mut Stream) -> f64 {
    let [radius, angle] = stream.next_pair().map(|word| unit(word, 53));
    (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
}

/// Scales 128 bits to the bound, so the bias is below 2⁻⁶⁴.
fn below(stream: &mut Stream, bound: u64) -> i64 {
    let [low, high] = stream.next_pair().map(|word| u128::from(word) * u128::from(bound));
    ((high + (low >> 64)) >> 64) as i64
}

pub(crate) fn draw(law: Law, keys: View, parameters: &[View], output: &mut Output) -> Result<()> {
    let keys = keys.dense::<u64>()?;
    let keys = keys.values().as_chunks().0;
    let parameters = parameters.iter().map(|view| view.dense::<f64>()).collect::<Result<Vec<_>>>()?;
    let parameters: Vec<&[f64]> = parameters.iter().map(|each| each.values()).collect();
    match law {
        Law::Uniform(DType::F32) => {
            each(keys, output, |stream, _| Ok(unit(stream.next_pair()[0], 24) as f32))
        }
        Law::Uniform(_) => each(keys, output, |stream, _| Ok(unit(stream.next_pair()[0], 53))),
        Law::Normal(DType::F32) => each(keys, output, |stream, _| Ok(normal(stream) as f32)),
        Law::Normal(_) => each(keys, output, |stream, _| Ok(normal(stream))),
        Law::Below(bound) => each(keys, output, |stream, _| Ok(below(stream, bound))),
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

/// Each key, a seed and a number of earlier draws, fills an equal part of the output.
fn each<T: Element>(
    keys: &[[u64; 2]],
    output: &mut Output,
    sample: impl Fn(&mut Stream, usize) -> Result<T> + Sync,
) -> Result<()> {
    const WORK: usize = 100;
    let size = output.size();
    threads::for_chunks(
        output.values(),
        threads::items_per_task(size, WORK),
        size.saturating_mul(WORK),
        |start, chunk| {
            let (per_key, mut slots) = (size / keys.len(), (start..).zip(chunk).peekable());
            while let Some(&(first, _)) = slots.peek() {
                let [seed, call] = keys[first / per_key];
                let key = mix(seed, [call, 0])[0];
                for (within, (index, slot)) in (first % per_key..per_key).zip(&mut slots) {
                    *slot = sample(&mut Stream { key, counter: [within as u64, 0] }, index)?;
                }
            }
            Ok(())
        },
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(super::philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(
            super::philox([u32::MAX; 4], [u32::MAX; 2]),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }
}
