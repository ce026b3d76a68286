//! The types of GGUF's arrays, and how their blocks become a coded weight. Every value stays exactly what it was.

use corten_base::DType;
use corten_cpu::coded::{Format, GROUP, Group, Panel, STRETCH, Scales};
use std::array::from_fn;

pub(super) struct Kind {
    pub name: &'static str,
    pub number: u32,
    /// Of a block.
    pub values: usize,
    pub bytes: usize,
    pub holds: Holds,
}

#[derive(Clone, Copy)]
pub(super) enum Holds {
    Floats,
    Codes(usize, Scales),
}

const fn floats(name: &'static str, number: u32, dtype: DType) -> Kind {
    Kind { name, number, values: 1, bytes: dtype.size(), holds: Holds::Floats }
}

const fn codes(name: &'static str, number: u32, bytes: usize, bits: usize, scales: Scales) -> Kind {
    let values = if matches!(scales, Scales::Nested) { STRETCH * GROUP } else { GROUP };
    Kind { name, number, values, bytes, holds: Holds::Codes(bits, scales) }
}

pub(super) const KINDS: [&Kind; 11] = [
    &floats("F32", 0, DType::F32),
    &floats("F16", 1, DType::F16),
    &floats("BF16", 30, DType::BF16),
    &codes("Q8_0", 8, 34, 8, Scales::Symmetric),
    &codes("Q4_0", 2, 18, 4, Scales::Symmetric),
    &codes("Q4_1", 3, 20, 4, Scales::Affine),
    &codes("Q5_0", 6, 22, 5, Scales::Symmetric),
    &codes("Q5_1", 7, 24, 5, Scales::Affine),
    &codes("Q4_K", 12, 144, 4, Scales::Nested),
    &codes("Q5_K", 13, 176, 5, Scales::Nested),
    &codes("Q6_K", 14, 210, 6, Scales::Nested),
];

impl Kind {
    pub fn format(&self) -> Option<Format> {
        if let Holds::Codes(bits, scales) = self.holds { Format::new(bits, scales) } else { None }
    }

    /// Writes a row of blocks into a panel.
    pub fn place(&self, blocks: &[u8], panel: &mut Panel, row: usize) {
        for (at, block) in blocks.chunks_exact(self.bytes).enumerate() {
            match self.holds {
                Holds::Codes(bits, Scales::Nested) => {
                    // The offsets are stored as what is taken away.
                    let factors = if bits == 6 {
                        [half(block, 208), 0]
                    } else {
                        [half(block, 0), half(block, 2) ^ 0x8000]
                    };
                    panel.set_factors(row, at, factors);
                    for group in 0..STRETCH {
                        let own =
                            if bits == 6 { of_six_bits(block, group) } else { nested(block, group, bits) };
                        panel.set_group(row, at * STRETCH + group, &own);
                    }
                }
                Holds::Codes(bits, _) => panel.set_group(row, at, &plain(block, bits)),
                Holds::Floats => unreachable!("floats have no format"),
            }
        }
    }
}

fn half(block: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([block[at], block[at + 1]])
}

fn run(block: &[u8], at: usize) -> &[u8; GROUP] {
    block[at..].first_chunk().expect("the block has its size")
}

/// A scale, perhaps an offset, perhaps 32 fifth bits, and the codes. A byte has one code of each half.
fn plain(block: &[u8], bits: usize) -> Group {
    let numbers = [half(block, 0), half(block, 2)];
    if bits == 8 {
        return Group { codes: run(block, 2).map(|code| code ^ 0x80), numbers };
    }
    let (head, low) = block.split_last_chunk::<16>().expect("the block has its size");
    let fifths = head.last_chunk().filter(|_| bits == 5).map_or(0, |&bytes| u32::from_le_bytes(bytes));
    Group {
        codes: from_fn(|at| low[at % 16] >> (at / 16 * 4) & 15 | ((fifths >> at & 1) as u8) << 4),
        numbers,
    }
}

/// Two factors, twelve bytes of six-bit scales and offsets, perhaps the fifth bits, and the codes of two groups at a
/// time.
fn nested(block: &[u8], group: usize, bits: usize) -> Group {
    let packed = &block[4..16];
    let numbers = [0, 1].map(|which| match group {
        ..4 => packed[group + 4 * which] & 63,
        _ => packed[group + 4] >> (4 * which) & 15 | packed[group - 4 + 4 * which] >> 6 << 4,
    });
    let (low, fifths) = (
        run(block, block.len() - 128 + group / 2 * GROUP),
        if bits == 5 { run(block, 16) } else { &[0; GROUP] },
    );
    Group {
        codes: from_fn(|at| low[at] >> (group % 2 * 4) & 15 | (fifths[at] >> group & 1) << 4),
        numbers: numbers.map(u16::from),
    }
}

/// The lower four bits, the upper two, sixteen scales and a factor. Each half of the first two has four groups.
fn of_six_bits(block: &[u8], group: usize) -> Group {
    let (side, within) = (group / 4, group % 4);
    let (low, high) = (run(block, 64 * side + within % 2 * GROUP), run(block, 128 + side * GROUP));
    let codes = from_fn(|at| low[at] >> (within / 2 * 4) & 15 | (high[at] >> (2 * within) & 3) << 4);
    Group { codes, numbers: [0, 1].map(|which| block[192 + 2 * group + which].into()) }
}
