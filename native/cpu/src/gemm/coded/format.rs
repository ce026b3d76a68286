//! How a coded weight lies in memory, which is the same on every machine.
//!
//! A panel has 16 rows, and holds their groups in turn. A group has its numbers and then lines of 64 bytes, in each of
//! which a row has four. A byte holds parts of the codes at one place in several runs of four: the lower four bits of
//! two, or all eight of one, and in the last lines any fifth and sixth bits.

use corten_base::f16;

pub const PANEL: usize = 16;
pub const GROUP: usize = 32;

/// The groups that share their factors, where scales are nested.
pub const STRETCH: usize = 8;

pub(super) const LINE: usize = 4 * PANEL;

/// The bytes of a float16 for each row.
pub(super) const NUMBERS: usize = 2 * PANEL;

/// What turns a group's codes into values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scales {
    /// `(code - middle) × scale`, with a float16 scale.
    Symmetric,
    /// `code × scale + offset`, both float16.
    Affine,
    /// Two bytes, times the float16 factors of their stretch. With 6 bits they are signed, and the symmetric scales of
    /// the group's halves. Otherwise they are an affine scale and offset.
    Nested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub(super) bits: usize,
    pub(super) scales: Scales,
}

/// One row's share of a group.
#[derive(Clone, Copy)]
pub struct Group {
    pub codes: [u8; GROUP],
    /// The bits of the scale and of any offset, or two bytes where they are nested.
    pub numbers: [u16; 2],
}

impl Format {
    /// None unless the bits are 4, 5, 6 or 8 and a weight can have such scales with them.
    pub fn new(bits: usize, scales: Scales) -> Option<Format> {
        let exists = matches!((bits, scales), (4 | 5, _) | (6, Scales::Nested) | (6 | 8, Scales::Symmetric));
        exists.then_some(Format { bits, scales })
    }

    /// No two formats take the same room, so a panel's size says which it has.
    pub fn of_panel(bytes: usize, depth: usize) -> Option<Format> {
        let all = (4..=8).flat_map(|bits| {
            [Scales::Symmetric, Scales::Affine, Scales::Nested].map(|own| Format::new(bits, own))
        });
        all.flatten().find(|format| format.divides(depth) && format.panel_bytes(depth) == bytes)
    }

    pub fn bits(self) -> usize {
        self.bits
    }

    pub fn divides(self, depth: usize) -> bool {
        depth > 0 && depth.is_multiple_of(if self.scales == Scales::Nested { STRETCH * GROUP } else { GROUP })
    }

    pub fn panel_bytes(self, depth: usize) -> usize {
        depth / GROUP * self.group_bytes() + depth / GROUP / STRETCH * self.factor_bytes()
    }

    #[inline(always)]
    pub(super) fn factor_bytes(self) -> usize {
        match self.scales {
            Scales::Nested if self.bits == 6 => NUMBERS,
            Scales::Nested => 2 * NUMBERS,
            _ => 0,
        }
    }

    #[inline(always)]
    pub(super) fn number_bytes(self) -> usize {
        if self.scales == Scales::Affine { 2 * NUMBERS } else { NUMBERS }
    }

    #[inline]
    pub(super) fn group_bytes(self) -> usize {
        self.number_bytes() + self.bits * LINE
    }

    #[inline]
    pub(super) fn factors_of(self, group: usize) -> usize {
        group / STRETCH * (self.factor_bytes() + STRETCH * self.group_bytes())
    }

    #[inline]
    pub(super) fn group_at(self, group: usize) -> usize {
        self.factors_of(group) + self.factor_bytes() + group % STRETCH * self.group_bytes()
    }

    /// Where the parts of a run of four codes lie. Each has its line, its lowest bit there and a mask.
    #[inline(always)]
    pub(super) fn parts(bits: usize, run: usize) -> [(usize, usize, u8); 2] {
        match bits {
            8 => [(run, 0, 255), (0, 0, 0)],
            _ => [
                (run / 2, run % 2 * 4, 15),
                (4 + run * (bits - 4) / 8, run * (bits - 4) % 8, (1 << (bits - 4)) - 1),
            ],
        }
    }

    pub(super) fn decode_row(self, panel: &[u8], row: usize, values: &mut [f32]) {
        let half = |at: usize| f16::from_le_bytes([panel[at + 2 * row], panel[at + 2 * row + 1]]).to_f32();
        let middle = (1 << (self.bits - 1)) as f32;
        for (group, values) in values.chunks_exact_mut(GROUP).enumerate() {
            let (at, factors) = (self.group_at(group), self.factors_of(group));
            let byte = |which: usize| panel[at + which * PANEL + row];
            let symmetric = |scale: f32| [scale, -middle * scale];
            let halves = match self.scales {
                Scales::Symmetric => [symmetric(half(at)); 2],
                Scales::Affine => [[half(at), half(at + NUMBERS)]; 2],
                Scales::Nested if self.bits == 6 => {
                    [0, 1].map(|which| symmetric(half(factors) * f32::from(byte(which) as i8)))
                }
                Scales::Nested => {
                    [[0, 1].map(|which| half(factors + which * NUMBERS) * f32::from(byte(which))); 2]
                }
            };
            let lines = &panel[at + self.number_bytes() + 4 * row..];
            for (place, value) in values.iter_mut().enumerate() {
                let read = |(line, shift, mask): (usize, usize, u8)| {
                    if mask == 0 { 0 } else { lines[line * LINE + place % 4] >> shift & mask }
                };
                let ([low, high], [scale, offset]) =
                    (Format::parts(self.bits, place / 4).map(read), halves[place / 16]);
                *value = f32::from(low | high << 4) * scale + offset;
            }
        }
    }
}

/// A panel that is being written. Rows that get no groups are zeros.
pub struct Panel<'a> {
    format: Format,
    bytes: &'a mut [u8],
}

impl<'a> Panel<'a> {
    pub(super) fn new(format: Format, bytes: &'a mut [u8]) -> Self {
        bytes.fill(0);
        Panel { format, bytes }
    }

    fn set_halves(&mut self, at: usize, row: usize, halves: &[u16]) {
        for (which, half) in halves.iter().enumerate() {
            self.bytes[at + which * NUMBERS + 2 * row..][..2].copy_from_slice(&half.to_le_bytes());
        }
    }

    /// The bits of a stretch's float16 factors. With 6 bits the second is unused.
    pub fn set_factors(&mut self, row: usize, stretch: usize, factors: [u16; 2]) {
        self.set_halves(
            self.format.factors_of(stretch * STRETCH),
            row,
            &factors[..self.format.factor_bytes() / NUMBERS],
        );
    }

    pub fn set_group(&mut self, row: usize, group: usize, Group { codes, numbers }: &Group) {
        let (format, at) = (self.format, self.format.group_at(group));
        match format.scales {
            Scales::Nested => {
                (0..2).for_each(|which| self.bytes[at + which * PANEL + row] = numbers[which] as u8)
            }
            _ => self.set_halves(at, row, &numbers[..format.number_bytes() / NUMBERS]),
        }
        let mut words = [0u32; 8];
        for (run, &four) in codes.as_chunks().0.iter().enumerate() {
            for ((line, shift, mask), lowest) in Format::parts(format.bits, run).into_iter().zip([0, 4]) {
                words[line] |= (u32::from_le_bytes(four) >> lowest & u32::from_le_bytes([mask; 4])) << shift;
            }
        }
        for (line, word) in words[..format.bits].iter().enumerate() {
            self.bytes[at + format.number_bytes() + line * LINE + 4 * row..][..4]
                .copy_from_slice(&word.to_le_bytes());
        }
    }
}
