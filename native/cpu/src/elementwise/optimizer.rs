//! Optimizer updates, in one pass over the weight, its gradient and its state.

use crate::arrays::convert::convert;
use crate::arrays::reader::{BLOCK, Reader};
use crate::memory::Scratch;
use crate::threads::{self, Shared};
use crate::{Output, View};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Optimizer, Result, UpdateRule, bf16, f16};
use num_traits::Float;

const WORK: usize = 8;

/// `targets` are the weight and the rule's states, all float32 or all float64, and of the gradient's shape. A 16-bit
/// weight comes before its float32 copy. It is rounded from that, and overrules it wherever they disagree.
pub fn update(optimizer: Optimizer, gradient: View, targets: &mut [Output]) -> Result<()> {
    with_real!(targets[0].dtype, T => update_as::<T>(optimizer, gradient, targets))
}

fn update_as<T: Element + Float>(optimizer: Optimizer, gradient: View, targets: &mut [Output]) -> Result<()> {
    let (number, one) = (|value: f64| value.cast::<T>(), T::one());
    let blend = move |keep: T, old: T, new: T| keep * old + (one - keep) * new;
    let pass = Pass { optimizer, gradient };
    match optimizer.rule {
        UpdateRule::Sgd { rate } => pass.run(targets, move |g, [w]: [T; 1]| [w - number(rate) * g]),
        UpdateRule::Momentum { rate, momentum } => pass.run(targets, move |g, [w, m]: [T; 2]| {
            let m = number(momentum) * m + number(rate) * g;
            [w - m, m]
        }),
        UpdateRule::Nesterov { rate, momentum } => pass.run(targets, move |g, [w, m]: [T; 2]| {
            let m = number(momentum) * m + g;
            [w - number(rate) * (g + number(momentum) * m), m]
        }),
        UpdateRule::Adam { rate, betas, epsilon, shrink } => {
            pass.run(targets, move |g, [w, m, v]: [T; 3]| {
                let (m, v) = (blend(number(betas[0]), m, g), blend(number(betas[1]), v, g * g));
                [w * number(1.0 - shrink) - number(rate) * m / (v.sqrt() + number(epsilon)), m, v]
            })
        }
        UpdateRule::Adagrad { rate, epsilon } => pass.run(targets, move |g, [w, h]: [T; 2]| {
            let h = h + g * g;
            [w - number(rate) * g / (h + number(epsilon)).sqrt(), h]
        }),
        UpdateRule::RmsProp { rate, rho, epsilon } => pass.run(targets, move |g, [w, n]: [T; 2]| {
            let n = blend(number(rho), n, g * g);
            [w - number(rate) * g / (n + number(epsilon)).sqrt(), n]
        }),
        UpdateRule::CenteredRmsProp { rate, rho, momentum, epsilon } => {
            pass.run(targets, move |g, [w, n, a, d]: [T; 4]| {
                let (n, a) = (blend(number(rho), n, g * g), blend(number(rho), a, g));
                // Rounding can take the variance of a steady gradient below zero.
                let spread = ((n - a * a).max(T::zero()) + number(epsilon)).sqrt();
                let d = number(momentum) * d - number(rate) * g / spread;
                [w + d, n, a, d]
            })
        }
        UpdateRule::Adadelta { rho, epsilon } => pass.run(targets, move |g, [w, s, d]: [T; 3]| {
            let s = blend(number(rho), s, g * g);
            let step = g * ((d + number(epsilon)) / (s + number(epsilon))).sqrt();
            [w - step, s, blend(number(rho), d, step * step)]
        }),
    }
}

struct Pass<'a> {
    optimizer: Optimizer,
    gradient: View<'a>,
}

impl Pass<'_> {
    /// `rule` maps one prepared gradient and the old values of the targets to their new ones.
    fn run<T: Element + Float, const N: usize>(
        &self,
        targets: &mut [Output],
        rule: impl Fn(T, [T; N]) -> [T; N] + Sync + Copy,
    ) -> Result<()> {
        let Optimizer { rescale, clip, decay, .. } = self.optimizer;
        let factors = [rescale, if clip < 0.0 { f64::INFINITY } else { clip }, decay].map(f64::cast::<T>);
        let (size, dtype) = (targets[0].size(), targets[0].dtype);
        let shared: Vec<Shared<u8>> = targets.iter_mut().map(|target| Shared::new(target.bytes)).collect();
        let (narrow, wide) = shared.split_at(shared.len() - N);
        let per_task = threads::items_per_task(size, WORK).next_multiple_of(BLOCK);
        threads::for_each(size.div_ceil(per_task), size.saturating_mul(WORK), |task| {
            let mut reader = Reader::new(self.gradient, T::DTYPE);
            let mut scratch = Scratch::<u16>::new(narrow.len() * BLOCK)?;
            for start in (task * per_task..size.min((task + 1) * per_task)).step_by(BLOCK) {
                let len = BLOCK.min(size - start);
                let gradients = reader.read::<T>(start, len)?;
                // SAFETY: each block of each target belongs to one task.
                let (mut blocks, mut weights): ([&mut [T]; N], _) = unsafe {
                    let block = |at: usize| wide[at].slice(start * size_of::<T>(), len * size_of::<T>());
                    (
                        std::array::from_fn(|at| cast_slice_mut(block(at))),
                        narrow.first().map(|weights| weights.slice(start * dtype.size(), len * dtype.size())),
                    )
                };
                if let Some(weights) = &weights {
                    follow(dtype, cast_slice(weights), cast_slice_mut(blocks[0]), &mut scratch[..len]);
                }
                let step = |blocks: [&mut [T]; N]| dispatch!(_simd => update_block(gradients, blocks, factors, rule));
                step(blocks.each_mut().map(|block| &mut **block));
                if let Some(weights) = &mut weights {
                    convert(T::DTYPE, cast_slice(blocks[0]), dtype, weights);
                }
            }
            Ok(())
        })
    }
}

/// Takes the weights that were overwritten since the last step into their float32 copy.
fn follow(dtype: DType, weights: &[u16], copy: &mut [f32], rounded: &mut [u16]) {
    convert(DType::F32, cast_slice(copy), dtype, cast_slice_mut(rounded));
    if rounded == weights {
        return;
    }
    for ((weight, value), rounded) in weights.iter().zip(copy).zip(rounded) {
        if weight != rounded {
            let bits = *weight;
            *value = if dtype == DType::F16 {
                f16::from_bits(bits).to_f32()
            } else {
                bf16::from_bits(bits).to_f32()
            };
        }
    }
}

#[inline(always)]
fn update_block<T: Float, const N: usize>(
    gradients: &[T],
    mut blocks: [&mut [T]; N],
    [rescale, clip, decay]: [T; 3],
    rule: impl Fn(T, [T; N]) -> [T; N],
) {
    assert!(blocks.iter().all(|block| block.len() == gradients.len()));
    for (at, &gradient) in gradients.iter().enumerate() {
        let mut values = [T::zero(); N];
        for (value, block) in values.iter_mut().zip(&blocks) {
            // SAFETY: the lengths were just checked. Checks here would keep the loop from being vectorized.
            *value = unsafe { *block.get_unchecked(at) };
        }
        let scaled = gradient * rescale;
        let clipped = if scaled.abs() > clip { clip.copysign(scaled) } else { scaled };
        for (value, block) in rule(clipped + decay * values[0], values).into_iter().zip(&mut blocks) {
            // SAFETY: as above.
            unsafe { *block.get_unchecked_mut(at) = value };
        }
    }
}
