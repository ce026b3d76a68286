//! Attention: a team for each of a few queries, tiles for many, and tensor cores for many of 16 bits.

use crate::launch::{Launch, Team};
use crate::products::matmul;
use crate::signature::Family;
use crate::{Array, blas};
use corten_base::{AttentionOp, DType, Layout, Result, Typed};

/// The columns of the values that each thread of a team mixes.
const COLUMNS: usize = 4;

/// As in attention.cu.
const TILE: usize = 64;
const TILE_SIDE: usize = 16;

/// Fewer queries leave too much of a tile empty.
const FEWEST_IN_TILES: usize = 16;

/// As in narrow_attention.cu, which needs compute capability 8.0.
const NARROW_QUERIES: usize = 128;
const WIDEST_NARROW: usize = 128;

/// From this many queries in a sequence, cuBLASLt's tensor cores repay storing the scores.
const LONG: usize = 256;

/// The scores that exist at a time, unless a single query has more.
const MOST_SCORES: usize = 1 << 27;

pub(crate) fn attention(op: &AttentionOp, inputs: &[Array], output: &Array) -> Result<()> {
    let has_rows = |layout: &Layout| layout.strides()[3] == 1 || layout.shape()[3] == 1;
    let stored = |at: usize| inputs[at].stored_as(inputs[at].dtype, has_rows);
    let whole = Part {
        queries: stored(0)?,
        keys: stored(1)?,
        values: stored(2)?,
        mask: inputs.get(3).cloned(),
        output: output.permuted([0, 2, 1, 3]),
    };
    let lengths = op.sequence_lengths.as_deref().unwrap_or_default();
    let bounds = lengths.iter().scan(0, |end, &len| Some(*end + len).inspect(|&next| *end = next));
    let bounds: Vec<usize> = [0].into_iter().chain(bounds).collect();
    let (gpu, [batch, heads, queries, width]) = (output.gpu, axes(&whole.output));
    let starts =
        (lengths.len() > 1).then(|| gpu.upload(bytemuck::cast_slice(&bounds), DType::I64, &[bounds.len()]));
    let starts = starts.transpose()?;
    let (keys, depth, wide) = (whole.keys.shape()[2], whole.keys.width(), output.dtype.compute());
    let with_arguments = |launch: &mut Launch| {
        let sharing = heads / whole.keys.shape()[1];
        let sizes = [batch, heads, sharing, queries, keys, depth, width, op.causal.into(), lengths.len()];
        let arrays = [&whole.queries, &whole.keys, &whole.values];
        let steps = arrays.map(|x| x.layout.strides()[2]);
        launch
            .list(&[&sizes.map(|size| size as isize)[..], &steps].concat())
            .reals(wide, [op.scale])
            .pointer_or_null(starts.as_ref(), DType::I64)
            .pointer(output)
            .arrays(&arrays.map(|x| x.permuted([0, 1])))
            .array(&whole.mask());
    };

    let is_fused = output.dtype != wide
        && gpu.capability >= 80
        && queries >= FEWEST_IN_TILES
        && depth.max(width) <= WIDEST_NARROW;
    let is_long = output.dtype != wide
        && gpu.multiplies(output.dtype)
        && queries >= LONG * lengths.len().max(1)
        && (queries <= keys || !op.causal);
    if is_fused {
        let mut launch = gpu.kernel(Family::NarrowAttention, "attend_narrow");
        with_arguments(launch.of_number(depth.max(width).next_power_of_two().max(32)));
        launch.run(batch * heads * queries.div_ceil(NARROW_QUERIES), Team::Block)?;
    } else if is_long && lengths.len() > 1 {
        for (&start, &len) in bounds.iter().zip(lengths).filter(|&(_, &len)| len > 0) {
            whole.with_queries(start, len).with_keys(start, len).by_products(op)?;
        }
    } else if is_long {
        whole.by_products(op)?;
    } else if queries >= FEWEST_IN_TILES && wide == DType::F32 {
        let columns = width.div_ceil(TILE_SIDE).next_power_of_two().clamp(2, 8);
        let mut launch = gpu.kernel(Family::Attention, "attend_tiles");
        with_arguments(launch.of_number(columns));
        return launch
            .run(batch * heads * queries.div_ceil(TILE) * width.div_ceil(columns * TILE_SIDE), Team::Block);
    }
    let items = batch * heads * queries * width.div_ceil(COLUMNS * Team::Warp as usize);
    let repairs = is_fused || is_long;
    let team = if keys > 64 && items <= 1024 && !repairs { Team::Block } else { Team::Warp };
    let mut launch = gpu.kernel(Family::Attention, "attend");
    // A product spreads the NaN of a hidden value, so such results are computed again.
    with_arguments(launch.of_number(team as usize).of_number(COLUMNS).sizes([repairs.into()]));
    launch.run(items, team)
}

fn axes(x: &Array) -> [usize; 4] {
    x.shape().try_into().expect("inference gives four axes")
}

/// Some of the work. Each array is `(batch, heads, tokens, width)`, and the mask `(batch, heads, queries, keys)`.
#[derive(Clone)]
struct Part {
    queries: Array,
    keys: Array,
    values: Array,
    mask: Option<Array>,
    output: Array,
}

impl Part {
    fn mask(&self) -> Array {
        self.mask.clone().unwrap_or_else(|| self.output.gpu.constant(0, self.output.dtype.compute(), &[]))
    }

    fn with_queries(&self, start: usize, len: usize) -> Part {
        let cut = |x: &Array| x.narrowed(2, start, len);
        Part {
            queries: cut(&self.queries),
            mask: self.mask.as_ref().map(cut),
            output: cut(&self.output),
            ..self.clone()
        }
    }

    fn with_keys(self, start: usize, len: usize) -> Part {
        let [keys, values] = [&self.keys, &self.values].map(|x| x.narrowed(2, start, len));
        Part { keys, values, mask: self.mask.map(|mask| mask.narrowed(3, start, len)), ..self }
    }

    /// Takes a range of the batch or of the key heads.
    fn with_leading(&self, axis: usize, start: usize, len: usize) -> Part {
        let cut = |x: &Array| {
            let sharing = x.shape()[axis] / self.keys.shape()[axis];
            x.narrowed(axis, start * sharing, len * sharing)
        };
        let [queries, keys, values, output] =
            [&self.queries, &self.keys, &self.values, &self.output].map(cut);
        Part { queries, keys, values, mask: self.mask.as_ref().map(cut), output }
    }

    /// Within one sequence.
    fn by_products(&self, op: &AttentionOp) -> Result<()> {
        let [keys, values] = [&self.keys, &self.values].map(|x| x.stored_as(x.dtype, blas::can_read));
        Part { keys: keys?, values: values?, ..self.clone() }.in_halves(op)
    }

    /// Halves the work while its scores are too many, or while a causal mask hides a good share of many.
    fn in_halves(&self, op: &AttentionOp) -> Result<()> {
        let ([batch, heads, queries, _], [_, key_heads, keys, _]) = (axes(&self.queries), axes(&self.keys));
        let scores = (batch * heads * queries).saturating_mul(keys);
        let wastes = op.causal && queries >= 2 * LONG && 4 * queries > keys && scores > MOST_SCORES / 8;
        let leading = [batch, key_heads].into_iter().enumerate().find(|&(_, len)| len > 1);
        match leading {
            Some((axis, len)) if scores > MOST_SCORES && !wastes => {
                self.with_leading(axis, 0, len / 2).in_halves(op)?;
                self.with_leading(axis, len / 2, len - len / 2).in_halves(op)
            }
            _ if wastes || scores > MOST_SCORES && queries > 1 => {
                let half = (queries / 2).next_multiple_of(if queries > 64 { 8 } else { 1 });
                let seen = if op.causal { keys - (queries - half) } else { keys };
                self.with_queries(0, half).with_keys(0, seen).in_halves(op)?;
                self.with_queries(half, queries - half).in_halves(op)
            }
            _ => self.at_once(op),
        }
    }

    fn at_once(&self, op: &AttentionOp) -> Result<()> {
        let ([batch, heads, queries, depth], [_, key_heads, keys, width]) =
            (axes(&self.queries), axes(&self.values));
        let (gpu, dtype, pitch) = (self.output.gpu, self.output.dtype, keys.next_multiple_of(8));
        // The queries of all heads that share a key head make one matrix.
        let grouped = |columns: usize| [batch, key_heads, heads / key_heads * queries, columns];
        let (scores, weights) = (gpu.empty(DType::F32, &grouped(pitch))?, gpu.empty(dtype, &grouped(pitch))?);
        matmul(
            &self.queries.reshaped(&grouped(depth))?,
            &self.keys.permuted([0, 1, 3, 2]),
            &scores.narrowed(3, 0, keys),
        )?;
        let (rows, team) = (batch * heads * queries, if keys > 2048 { Team::Block } else { Team::Warp });
        gpu.kernel(Family::Attention, "weigh_scores")
            .of_number(team as usize)
            .sizes([rows, queries, keys, pitch, op.causal.into()])
            .reals(DType::F32, [op.scale])
            .pointer(&scores)
            .pointer(&weights)
            .array(&self.mask())
            .run(rows, team)?;
        let mixed = gpu.empty(dtype, &grouped(width))?;
        matmul(&weights.narrowed(3, 0, keys), &self.values, &mixed)?;
        self.output.assign(&mixed.reshaped(self.output.shape())?)
    }
}
