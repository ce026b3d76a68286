//! Products of floats with weights that are quantized in blocks.

use super::*;
use corten::ops::{Epilogue, add, cast, mul};
use corten::{DType, Device, UnaryOp};

fn in_blocks(b: &Build) -> Result<Kernel> {
    // The lower levels allow less exact floats, which gain nothing here.
    let may_round_input = b.int("accuracy_level", 0) == 4;
    let (depth, outputs, block, bits) =
        (b.positive("K")?, b.positive("N")?, b.positive("block_size")?, b.int("bits", 4));
    need!(
        [2, 4, 8].contains(&bits) && block.is_power_of_two() && block >= 16,
        "{bits} bits in blocks of {block} are not supported"
    );
    need!(!b.has_input(4), "the input g_idx is not supported");
    let (blocks, group) = (depth.div_ceil(block), block.min(128));
    let unpacked = move |c: &Call, bytes: &Tensor, len: usize| {
        quantized::unpacked(c, &ops::reshape(bytes, &[outputs as i64, -1])?, bits, len)
    };
    Ok(one(move |c| {
        let kept = c.derived(&[1, 2, 3], || {
            let scales = cast(&shaped(&c.input(2)?, &[outputs, blocks])?, DType::F32)?;
            let zeros = match c.optional(3)? {
                Some(own) if own.dtype() == DType::U8 => unpacked(c, &own, blocks)?,
                Some(own) => shaped(&own, &[outputs, blocks])?,
                None => Tensor::scalar(1 << (bits - 1), DType::F32)?,
            };
            let biases = ops::unary(UnaryOp::Neg, &mul(&scales, &zeros)?)?;
            let repeated =
                |own: &Tensor, count: usize| ops::Repetition::Repeat.along(own, count as i64, Some(1));
            if block < 32 {
                return Ok(vec![
                    add(
                        &mul(&unpacked(c, &c.input(1)?, blocks * block)?, &repeated(&scales, block)?)?,
                        &repeated(&biases, block)?,
                    )?
                    .freeze(),
                ]);
            }
            if may_round_input && biases.device() == Device::Cpu && !biases.is_traced() {
                let codes = unpacked(c, &c.input(1)?, blocks * block)?;
                let offsets = c.optional(3)?.map(|_| repeated(&biases, block / 32)).transpose()?;
                let scales = repeated(&scales, block / 32)?;
                if let Some(panels) = ops::coded_from(&codes, bits as usize, &scales, offsets.as_ref())? {
                    return Ok(vec![panels]);
                }
            }
            let codes = ops::bitcast(
                &shaped(&c.input(1)?, &[outputs, blocks * block * bits as usize / 8])?,
                DType::U32,
            )?;
            Ok(vec![codes, repeated(&scales, block / group)?, repeated(&biases, block / group)?])
        })?;
        let mut x = c.input(0)?;
        if depth < blocks * block {
            x = ops::pad(&x, &[[0, (blocks * block - depth) as i64]], ops::Padding::Constant(0.into()))?;
        }
        let product = match &kept[..] {
            [codes, scales, biases] => ops::quantized_matmul(
                &x,
                ops::Quantized { codes, scales, biases, group: group as i64, bits },
                true,
            )?,
            [panels] if panels.dtype() == DType::U8 => {
                let (leading, depth) = (&x.shape()[..x.rank().max(1) - 1], blocks * block);
                let rows = cast(&shaped(&x, &[leading.iter().product(), depth])?, DType::F32)?;
                let product =
                    ops::Coded { panels, rows: outputs, depth }.linear(&rows, Epilogue::default())?;
                shaped(&product, &[leading, &[outputs]].concat())?
            }
            plain => ops::linear(&x, &plain[0], Epilogue::default())?,
        };
        cast(&c.optional(5)?.map_or(Ok(product.clone()), |bias| add(&product, &bias))?, x.dtype())
    }))
}

/// What bitsandbytes' 4-bit codes stand for: in FP4, whose highest bit is a sign, and in NF4.
const FLOAT_CODES: [f32; 8] = [0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25];
const NORMAL_CODES: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

/// The codes pick values from a table, and blocks of the flat weight share a factor. It is decoded once.
fn in_table(b: &Build) -> Result<Kernel> {
    b.ignore(&["training_mode"]);
    b.only("transB", 1)?;
    let (depth, outputs, block) = (b.positive("K")?, b.positive("N")?, b.positive("block_size")?);
    let values = match b.needed("quant_type", Build::maybe_int)? {
        0 => [FLOAT_CODES, FLOAT_CODES.map(|value| -value)].concat(),
        1 => NORMAL_CODES.into(),
        other => return Err(bad!("the quant_type {other} is not supported")),
    };
    Ok(one(move |c| {
        let kept = c.derived(&[1, 2], || {
            let ([_, bytes, factors], len) = (c.inputs()?, depth * outputs);
            need!(
                bytes.dtype() == DType::U8
                    && bytes.size() == len.div_ceil(2)
                    && factors.size() == len.div_ceil(block),
                "{} bytes with {} factors are no weight of ({outputs}, {depth})",
                bytes.size(),
                factors.size()
            );
            let (bytes, factors) = (bytes.to_vec::<u8>()?, factors.to_vec::<f32>()?);
            let value =
                |at: usize| values[usize::from(bytes[at / 2] >> (4 - at % 2 * 4) & 15)] * factors[at / block];
            Ok(vec![c.placed(&Tensor::from_fn(&[outputs, depth], value)?)?.freeze()])
        })?;
        let x = c.input(0)?;
        cast(&ops::linear(&x, &kept[0], Epilogue::default())?, x.dtype())
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    match b.op() {
        "com.microsoft.MatMulNBits" => in_blocks(b).map(Some),
        "com.microsoft.MatMulBnb4" => in_table(b).map(Some),
        _ => Ok(None),
    }
}
