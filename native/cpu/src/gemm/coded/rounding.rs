//! The input of a product, as integers in the groups of the weight.

use super::format::GROUP;

/// A group of an input row: signed bytes, and what one of them stands for.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Rounded {
    pub runs: [i32; GROUP / 4],
    pub step: f32,
    /// Of the values that the bytes stand for: all, and each half.
    pub totals: [f32; 3],
}

/// How finely the input is rounded. Bytes would lose as much again as weights of 8 bits do, so for those each group
/// becomes two parts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    Bytes,
    /// Bytes, and then bytes of what those leave over.
    TwoPlanes,
    /// Words of 16 bits: those at even places, and then those at odd ones.
    Words,
}

/// Returns the levels from `-most` to `most`, and their step. A value that is not finite makes that NaN or infinite.
#[inline(always)]
fn levels(values: &[f32; GROUP], most: f32) -> ([i32; GROUP], f32) {
    // Adding this leaves the nearest integer in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let mut largest = ((most + 1.0) * f32::MIN_POSITIVE).to_bits();
    for value in values {
        largest = largest.max(value.abs().to_bits());
    }
    let (density, mut levels) = (most / f32::from_bits(largest), [0; GROUP]);
    for at in 0..GROUP {
        levels[at] = (values[at] * density + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    }
    (levels, f32::from_bits(largest) / most)
}

impl Rounded {
    /// With the levels as bytes.
    #[inline(always)]
    fn new(levels: &[i32; GROUP], step: f32) -> Rounded {
        let (mut bytes, mut first, mut second) = ([0i8; GROUP], 0i32, 0i32);
        for at in 0..GROUP {
            bytes[at] = levels[at] as i8;
        }
        for at in 0..GROUP / 2 {
            (first, second) = (first.wrapping_add(levels[at]), second.wrapping_add(levels[GROUP / 2 + at]));
        }
        let totals = [first.wrapping_add(second) as f32 * step, first as f32 * step, second as f32 * step];
        Rounded { runs: bytemuck::cast(bytes), step, totals }
    }
}

impl Rounding {
    pub fn parts(self) -> usize {
        if self == Rounding::Bytes { 1 } else { 2 }
    }

    #[inline(always)]
    pub fn round(self, values: &[f32], row: &mut [Rounded]) {
        for (values, parts) in values.as_chunks().0.iter().zip(row.chunks_exact_mut(self.parts())) {
            let (own, step) = levels(values, if self == Rounding::Words { 127.0 * 258.0 } else { 127.0 });
            parts[0] = Rounded::new(&own, step);
            if self == Rounding::Words {
                parts[1] = parts[0];
                for (run, four) in own.as_chunks::<4>().0.iter().enumerate() {
                    parts[0].runs[run] = four[0] & 0xffff | four[2] << 16;
                    parts[1].runs[run] = four[1] & 0xffff | four[3] << 16;
                }
            } else if self == Rounding::TwoPlanes {
                let (rest, step) =
                    levels(&std::array::from_fn(|at| values[at] - own[at] as f32 * step), 127.0);
                parts[1] = Rounded::new(&rest, step);
            }
        }
    }
}
