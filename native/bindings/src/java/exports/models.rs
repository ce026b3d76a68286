//! What the model classes use beyond the public operations. A coded weight comes with the shape that it stands for.

use crate::java::convert::count;
use crate::registry::Handle;
use corten::files::{Index, Rows};
use corten::ops::{self, Attention, Branch, Coded, Heads, Projection};
use corten::{DType, Result, Tensor, UnaryOp, collector, ensure, runtime};
use corten_cpu::memory::lasting;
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

/// `arrays` are the three parts of the weight and the bias, some of which may be null.
fn projection(arrays: &[Option<Tensor>], outputs: i64) -> Result<Projection<'_>> {
    let [first, second, third, bias] = [0, 1, 2, 3].map(|at| arrays.get(at).and_then(Option::as_ref));
    Ok(Projection { weight: [first, second, third], bias, outputs: count(OP, outputs)? })
}

/// The texts of a step.
#[derive(Clone, Copy)]
struct Texts<'a> {
    caches: &'a [i64],
    positions: &'a [i64],
    lengths: &'a [i64],
}

impl Texts<'_> {
    fn attend(self, projected: Tensor, heads: Heads, how: Attention) -> Result<Tensor> {
        let Texts { caches, positions, lengths } = self;
        let attend = |rows: &Tensor, at: usize| {
            let (position, mut mixed) = (count(OP, positions[at])?, rows.clone());
            Handle(caches[at] as u64)
                .update(|cache| heads.attend(rows, (cache, position), how).map(|own| mixed = own))?;
            Ok(mixed)
        };
        if lengths.len() == 1 {
            return attend(&projected, 0);
        }
        ensure!(
            (1..caches.len()).all(|at| !caches[..at].contains(&caches[at])),
            OP,
            "a cache is given twice"
        );
        // Helpers know nothing of this thread's transforms and devices.
        let go_together = collector::can_join()
            && !collector::is_recording()
            && !projected.is_traced()
            && projected.place().is_cpu()
            && lengths.iter().zip(positions).all(|(&length, &position)| length == 1 && position < SHORT_TEXT);
        let mut parts: Vec<_> =
            ops::split_sizes(&projected, lengths, 0)?.into_iter().map(Ok).zip(0..).collect();
        runtime::in_parallel(&mut parts, if go_together { usize::MAX } else { 0 }, |(part, at)| {
            if let Ok(rows) = part {
                *part = attend(rows, *at);
            }
        });
        ops::concat(&parts.into_iter().map(|(part, _)| part).collect::<Result<Vec<_>>>()?, 0)
    }
}

/// As `DecoderLayers` lists it.
struct Layer<'a> {
    /// The extras of the heads, and for each branch the scales of its norms and the arrays of its projections.
    arrays: &'a [Option<Tensor>; 24],
    numbers: &'a [i64; 9],
    activation: Option<UnaryOp>,
}

impl Layer<'_> {
    fn apply(self, x: Tensor, texts: Texts) -> Result<Tensor> {
        let &[joined, width, expanded, contracted, queries, keys, reach, scale, epsilon] = self.numbers;
        let [scale, epsilon] = [scale, epsilon].map(|bits| f64::from_bits(bits as u64));
        let branch = |first: usize, inner, outputs| {
            let own = &self.arrays[first..];
            let (opening, closing) = (projection(&own[2..], inner)?, projection(&own[6..], outputs)?);
            Ok::<_, corten::Error>(Branch {
                norms: [own[0].as_ref(), own[1].as_ref()],
                epsilon,
                opening,
                closing,
            })
        };
        let heads = heads(queries, keys, self.arrays, epsilon)?;
        let how =
            Attention { scale: Some(scale), reach: usize::try_from(reach).ok(), ..Attention::default() };
        let sum = branch(4, joined, width)?.added_to(&{ x }, |opening, normed| {
            let projected = opening.apply(&{ normed }, None, None)?;
            texts.attend(projected, heads, how)
        })?;
        branch(14, expanded, contracted)?
            .added_to(&sum, |opening, normed| opening.gated(&normed, self.activation))
    }
}

natives! {
    /// Returns JSON, with the `settings` and the `arrays` of a safetensors or a GGUF file.
    fn indexOfWeights(path: String) -> String { Index::of(Path::new(&path)).map(Index::into_json) }

    fn readRows(path: String, kind: String, offset: i64, len: i64, first: i64, rows: i64, paired: i64) -> Tensor {
        let [offset, len, first, rows, paired] = [offset, len, first, rows, paired].map(|size| count(OP, size));
        Rows { kind: &kind, offset: offset? as u64, len: len?, first: first?, count: rows?, paired: paired? }.read(Path::new(&path))
    }

    fn encodeWeight(x: Tensor, bits: i64) -> Tensor { lasting(|| ops::encode(&x, count(OP, bits)?)) }

    /// Returns 0 if the array holds no such matrix.
    fn codedBits(panels: Tensor, rows: i64, depth: i64) -> i32 { Ok(coded(&panels, rows, depth)?.bits().unwrap_or(0) as i32) }
    fn codedRows(indices: Tensor, panels: Tensor, rows: i64, depth: i64) -> Tensor { coded(&panels, rows, depth)?.rows_at(&indices) }

    fn project(
        x: Tensor, first: Option<Tensor>, second: Option<Tensor>, third: Option<Tensor>, bias: Option<Tensor>,
        residual: Option<Tensor>, activation: Option<UnaryOp>, outputs: i64,
    ) -> Tensor {
        projection(&[first, second, third, bias], outputs)?.apply(&x, activation, residual.as_ref())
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

    /// For a weight or a cache, which takes no more memory than its size, and none once it is closed.
    fn lastingZeros(shape: Vec<i64>, dtype: DType) -> Tensor { lasting(|| ops::zeros(&ops::sizes(OP, &shape)?, dtype)) }

    /// Runs a decoder's layers on the rows of several texts, each of which has a first position and a number of tokens.
    /// Each layer has its arrays, its numbers and the cache of each text.
    fn decoderLayers(
        x: Tensor, arrays: Vec<Option<Tensor>>, numbers: Vec<i64>, activation: Option<UnaryOp>, caches: Vec<i64>,
        positions: Vec<i64>, lengths: Vec<i64>,
    ) -> Tensor {
        let ((arrays, numbers), texts) = ((arrays.as_chunks().0, numbers.as_chunks().0), lengths.len());
        let fit = texts > 0 && (positions.len(), numbers.len(), caches.len()) == (texts, arrays.len(), texts * arrays.len());
        ensure!(fit, OP, "each text needs a place, and a cache for each layer");
        arrays.iter().zip(numbers).zip(caches.chunks(texts)).try_fold(x, |x, ((arrays, numbers), caches)| {
            Layer { arrays, numbers, activation }.apply(x, Texts { caches, positions: &positions, lengths: &lengths })
        })
    }
}
