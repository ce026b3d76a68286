//! What the model classes use beyond the public operations. A coded weight comes with the shape that it stands for.

use crate::java::convert::count;
use crate::registry::Handle;
use corten::files::{Index, Rows};
use corten::ops::{self, Attention, Coded, Epilogue, Heads};
use corten::{Result, Tensor, UnaryOp, collector, ensure, runtime};
use std::path::Path;

const OP: &str = "model";

/// The attention of a shorter text is too little work to share, so the texts of a step take a thread each.
const SHORT_TEXT: i64 = 384;

fn coded(panels: &Tensor, rows: i64, depth: i64) -> Result<Coded<'_>> {
    Ok(Coded { panels, rows: count(OP, rows)?, depth: count(OP, depth)? })
}

/// `extras` are the scales of the queries' and the keys' norms, the spans and the gains, each of which may be null.
fn heads(queries: i64, keys: i64, extras: &[Option<Tensor>], epsilon: f64) -> Result<Heads<'_>> {
    let [of_queries, of_keys, spans, gains] = [0, 1, 2, 3].map(|at| extras.get(at).and_then(Option::as_ref));
    let norms = of_queries.zip(of_keys).map(|both| (both.into(), epsilon));
    Ok(Heads { queries: count(OP, queries)?, keys: count(OP, keys)?, norms, spans, gains })
}

/// `attend` replaces the rows of the text of a number.
fn attend_each(
    mut projected: Tensor,
    lengths: &[i64],
    positions: &[i64],
    attend: &(dyn Fn(&mut Tensor, usize) -> Result<()> + Sync),
) -> Result<Tensor> {
    if lengths.len() == 1 {
        return attend(&mut projected, 0).map(|()| projected);
    }
    // Helpers know nothing of this thread's transforms and devices.
    let go_together = collector::can_join()
        && !projected.is_traced()
        && projected.place().is_cpu()
        && lengths.iter().zip(positions).all(|(&length, &position)| length == 1 && position < SHORT_TEXT);
    let mut parts: Vec<_> = ops::split_sizes(&projected, lengths, 0)?
        .into_iter()
        .zip(0..)
        .map(|(part, at)| (part, at, Ok(())))
        .collect();
    runtime::in_parallel(&mut parts, if go_together { usize::MAX } else { 0 }, |(part, at, outcome)| {
        *outcome = attend(part, *at)
    });
    ops::concat(
        &parts.into_iter().map(|(part, _, outcome)| outcome.map(|()| part)).collect::<Result<Vec<_>>>()?,
        0,
    )
}

natives! {
    /// Returns JSON, with the `settings` and the `arrays` of a safetensors or a GGUF file.
    fn indexOfWeights(path: String) -> String { Index::of(Path::new(&path)).map(Index::into_json) }

    fn readRows(path: String, kind: String, offset: i64, len: i64, first: i64, rows: i64, paired: i64) -> Tensor {
        let [offset, len, first, rows, paired] = [offset, len, first, rows, paired].map(|size| count(OP, size));
        Rows { kind: &kind, offset: offset? as u64, len: len?, first: first?, count: rows?, paired: paired? }.read(Path::new(&path))
    }

    fn encodeWeight(x: Tensor, bits: i64) -> Tensor { ops::encode(&x, count(OP, bits)?) }

    /// Returns 0 if the array holds no such matrix.
    fn codedBits(panels: Tensor, rows: i64, depth: i64) -> i32 { Ok(coded(&panels, rows, depth)?.bits().unwrap_or(0) as i32) }
    fn codedRows(indices: Tensor, panels: Tensor, rows: i64, depth: i64) -> Tensor { coded(&panels, rows, depth)?.rows_at(&indices) }

    fn codedLinear(
        x: Tensor, panels: Tensor, bias: Option<Tensor>, residual: Option<Tensor>, activation: Option<UnaryOp>, rows: i64, depth: i64,
    ) -> Tensor {
        coded(&panels, rows, depth)?.linear(&x, Epilogue::default().bias(&bias).activation(activation).residual(&residual))
    }

    fn gated(x: Tensor, activation: Option<UnaryOp>) -> Tensor { ops::gated(&x, activation) }

    fn splitHeads(projected: Tensor, extras: Vec<Option<Tensor>>, queries: i64, keys: i64, epsilon: f64) -> Vec<Tensor> {
        heads(queries, keys, &extras, epsilon)?.split(&projected, 0).map(Vec::from)
    }

    fn mixHeads(
        projected: Tensor, extras: Vec<Option<Tensor>>, queries: i64, keys: i64, epsilon: f64, scale: f64, reach: i64,
        causal: bool, lengths: Vec<i64>,
    ) -> Tensor {
        let lengths = lengths.iter().map(|&len| count(OP, len)).collect::<Result<Vec<_>>>()?;
        let (scale, reach) = (Some(scale), usize::try_from(reach).ok());
        heads(queries, keys, &extras, epsilon)?.mix(&projected, Attention { scale, reach, causal, sequence_lengths: Some(&lengths), mask: None })
    }

    /// Frees an array of so many bytes that was just closed, which no other is likely to replace.
    fn releaseClosed(bytes: i64) -> () { count(OP, bytes).map(corten_cpu::memory::release_one) }

    /// The rows are those of several sequences, each with a cache, a first position and a number of tokens.
    fn attendCached(
        projected: Tensor, extras: Vec<Option<Tensor>>, queries: i64, keys: i64, epsilon: f64, scale: f64, reach: i64,
        caches: Vec<i64>, positions: Vec<i64>, lengths: Vec<i64>,
    ) -> Tensor {
        ensure!(caches.len() == positions.len() && caches.len() == lengths.len(), OP, "each sequence needs a cache and a place");
        let heads = heads(queries, keys, &extras, epsilon)?;
        let how = Attention { scale: Some(scale), reach: usize::try_from(reach).ok(), ..Attention::default() };
        attend_each(projected, &lengths, &positions, &|part, at| {
            let position = count(OP, positions[at])?;
            Handle(caches[at] as u64).update(|cache| heads.attend(part, (cache, position), how).map(|mixed| *part = mixed))
        })
    }
}
