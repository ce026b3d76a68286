//! A model's matrices in 4 to 8 bits, laid out for the CPU's byte products. They are uint8 `(panels, bytes)` arrays.

use super::{Epilogue, bitcast, cast, linear, reshaped, stack};
use crate::devices::moved;
use crate::{Tensor, apply, profile};
use corten_base::shape::{Tuple, join};
use corten_base::{DType, Place, Result, UnaryOp, ensure, invalid};
use corten_cpu::Output;
use corten_cpu::coded::{self, Format, GROUP, PANEL, Scales};

/// A coded matrix, with the shape that it stands for.
#[derive(Clone, Copy)]
pub struct Coded<'a> {
    pub panels: &'a Tensor,
    pub rows: usize,
    pub depth: usize,
}

impl Coded<'_> {
    /// The bits of each code.
    pub fn bits(self) -> Result<usize> {
        self.format().map(Format::bits)
    }

    fn format(self) -> Result<Format> {
        let format = match (self.panels.dtype(), self.panels.shape()) {
            (DType::U8, &[panels, bytes]) if panels == self.rows.div_ceil(PANEL) => {
                Format::of_panel(bytes, self.depth)
            }
            _ => None,
        };
        format.ok_or_else(|| {
            invalid!("decode", "{:?} holds no matrix of {}", self.panels, Tuple(&[self.rows, self.depth]))
        })
    }

    /// The float32 rows at int64 indices, which are on the device of the result.
    pub fn rows_at(self, indices: &Tensor) -> Result<Tensor> {
        let (format, shape) = (self.format()?, join(&[indices.shape(), &[self.depth]]));
        let (panels, own) = (on_cpu(self.panels)?, on_cpu(indices)?);
        let rows = Tensor::written_by(DType::F32, &shape, |bytes| {
            let output = &mut Output { bytes, dtype: DType::F32, shape: &shape };
            panels.with_bytes(|weight| coded::decode(own.as_input(), (format, weight), self.rows, output))?
        });
        moved(&rows?, &Place::On(indices.device()))
    }

    /// `epilogue(x × weightᵀ)` for float32 rows, each group of which is rounded first. Under a transform, or away
    /// from the CPU, the weight is decoded instead.
    pub fn linear(self, x: &Tensor, epilogue: Epilogue) -> Result<Tensor> {
        const OP: &str = "codedLinear";
        let is_direct = self.multiplies(x)
            && epilogue.operands.iter().all(|each| each.is_dense())
            && epilogue.dtype([x, x]) == DType::F32
            && epilogue.keeps(DType::F32);
        if !is_direct {
            let all = Tensor::from_fn(&[self.rows], |row| row as i64)?;
            return linear(x, &moved(&self.rows_at(&all)?, &Place::On(x.device()))?, epilogue);
        }
        let (format, shape) = (self.format()?, &[x.shape()[0], self.rows]);
        let operands = epilogue.checked(OP, DType::F32, self.rows, [shape; 2])?;
        let operands: smallvec::SmallVec<[&Tensor; 2]> = operands.iter().collect();
        profile::timed(OP, &[x, self.panels], || {
            Tensor::written_by(DType::F32, shape, |bytes| {
                let (steps, output) = (
                    (&epilogue.steps, &apply::views(&operands)[..]),
                    &mut Output { bytes, dtype: DType::F32, shape },
                );
                self.panels
                    .with_bytes(|weight| coded::linear(x.as_input(), (format, weight), None, steps, output))?
            })
        })
    }

    /// [`super::gated`] of [`Coded::linear`], whose halves are never whole in memory. None where that gains nothing.
    pub(super) fn gated(self, x: &Tensor, activation: Option<UnaryOp>) -> Option<Result<Tensor>> {
        /// Fewer wait for the weight, which streams best from its start to its end.
        const FEWEST_ROWS: usize = 32;
        let epilogue = Epilogue::default().activation(activation);
        let suits = self.multiplies(x)
            && self.panels.dtype() == DType::U8
            && x.shape()[0] >= FEWEST_ROWS
            && self.rows.is_multiple_of(2 * PANEL)
            && x.dtype() == DType::F32
            && epilogue.keeps(DType::F32);
        suits.then(|| {
            let (format, shape) = (self.format()?, &[x.shape()[0], self.rows / 2]);
            profile::timed("codedLinear", &[x, self.panels], || {
                Tensor::written_by(DType::F32, shape, |bytes| {
                    let output = &mut Output { bytes, dtype: DType::F32, shape };
                    self.panels.with_bytes(|both| {
                        let (gates, factors) = both.split_at(both.len() / 2);
                        coded::linear(
                            x.as_input(),
                            (format, gates),
                            Some(factors),
                            (&epilogue.steps, &[]),
                            output,
                        )
                    })?
                })
            })
        })
    }

    fn multiplies(self, x: &Tensor) -> bool {
        x.is_dense() && self.panels.is_dense() && matches!(x.shape(), &[(1..), depth] if depth == self.depth)
    }
}

fn on_cpu(x: &Tensor) -> Result<Tensor> {
    crate::devices::carry(x.concrete()?, &Place::CPU)?.thawed()
}

/// Codes a float matrix whose rows are whole groups of 32. Four and five bits get an offset beside their scale.
pub fn encode(x: &Tensor, bits: usize) -> Result<Tensor> {
    const OP: &str = "encode";
    let (rows, depth) = super::matrix_sizes(OP, x)?;
    let format = Format::new(bits, if bits < 6 { Scales::Affine } else { Scales::Symmetric });
    let format = format.ok_or_else(|| invalid!(OP, "the number of bits must be 4, 5, 6 or 8, not {bits}"))?;
    ensure!(format.divides(depth), OP, "rows of {depth} do not divide into groups of 32");
    let values = on_cpu(&reshaped(x, &[rows, depth])?)?;
    Tensor::written_by(DType::U8, &[rows.div_ceil(PANEL), format.panel_bytes(depth)], |bytes| {
        coded::encode(values.as_input(), format, bytes)
    })
}

/// Lays out uint8 codes of so many bits, with a scale for each 32 of a row and either an offset or the middle code as zero.
/// Those numbers are rounded to float16. None if that would spoil them, or there is no such format.
pub fn coded_from(
    codes: &Tensor,
    bits: usize,
    scales: &Tensor,
    offsets: Option<&Tensor>,
) -> Result<Option<Tensor>> {
    const OP: &str = "encode";
    let (rows, depth) = super::matrix_sizes(OP, codes)?;
    let format = Format::new(bits, if offsets.is_some() { Scales::Affine } else { Scales::Symmetric });
    let Some(format) = format.filter(|format| format.divides(depth)) else { return Ok(None) };
    let numbers = stack(&[scales.clone(), offsets.unwrap_or(scales).clone()], -1)?;
    let fits = codes.dtype() == DType::U8 && numbers.shape() == [rows, depth / GROUP, 2];
    ensure!(fits, OP, "{scales:?} are no scales of {codes:?}");
    let numbers = cast(&numbers, DType::F32)?;
    // Below that, float16 has too few digits.
    let is_kept = |number: &f32| *number == 0.0 || (1.0 / 65_536.0..65_504.0).contains(&number.abs());
    if !numbers.to_vec::<f32>()?.iter().all(is_kept) {
        return Ok(None);
    }
    let numbers = bitcast(&cast(&numbers, DType::F16)?, DType::U16)?.to_vec::<u16>()?;
    let panels = Tensor::written_by(DType::U8, &[rows.div_ceil(PANEL), format.panel_bytes(depth)], |bytes| {
        on_cpu(codes)?
            .with_bytes(|codes| coded::lay_out(codes, numbers.as_chunks().0, (format, depth), bytes))?
    });
    panels.map(Some)
}
