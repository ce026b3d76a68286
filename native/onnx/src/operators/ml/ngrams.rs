//! TfIdfVectorizer, which counts the runs of tokens that it knows.

use super::encoders::{Keys, list};
use super::*;
use std::collections::HashMap;

pub(super) fn kernel(b: &Build) -> Result<Kernel> {
    let (shortest, longest) = (b.positive("min_gram_length")?, b.positive("max_gram_length")?);
    let skips = count(b.int("max_skip_count", 0), "max_skip_count")?;
    let (is_counted, is_weighted) =
        b.choice("mode", &[("TF", (true, false)), ("IDF", (false, true)), ("TFIDF", (true, true))])?;
    let (pool, starts, columns) =
        (list(b, "pool")?, b.needed("ngram_counts", Build::ints)?, b.needed("ngram_indexes", Build::ints)?);
    let keys = Keys::of(&pool)?;
    let (tokens, mut grams) = (keys.find(&pool)?, Vec::new());
    for (at, &start) in starts.iter().enumerate() {
        let end = starts.get(at + 1).map_or(tokens.len(), |&end| end as usize);
        grams.extend(
            tokens
                .get(start as usize..end)
                .ok_or_else(|| bad!("its ngram_counts do not fit its pool"))?
                .chunks(at + 1),
        );
    }
    let columns = columns.into_iter().map(|column| count(column, "an index")).collect::<Result<Vec<_>>>()?;
    let weights =
        b.floats("weights").filter(|own| is_weighted && !own.is_empty()).unwrap_or(vec![1.0; columns.len()]);
    need!(
        grams.len() == columns.len() && weights.len() == columns.len(),
        "its n-grams, indexes and weights differ in number"
    );
    let (width, longest) = (columns.iter().max().map_or(0, |last| last + 1), longest.min(starts.len()));
    let known: HashMap<Vec<i64>, usize> = grams.into_iter().map(<[i64]>::to_vec).zip(0..).collect();
    Ok(one(move |c| {
        let x = c.value(0).array()?;
        let [rows, len] = sizes(&examples(x)?)?;
        let (mut results, mut gram) = (table(&[rows, width], 0f32)?, Vec::new());
        for (row, results) in keys.find(c.value(0))?.chunks(len.max(1)).zip(results.chunks_mut(width.max(1)))
        {
            for (step, start) in
                (1..=(skips + 1).min(len)).flat_map(|step| (0..len).map(move |start| (step, start)))
            {
                gram.clear();
                for &token in row[start..].iter().step_by(step).take(longest).take_while(|&&token| token >= 0)
                {
                    gram.push(token);
                    // A lone token is the same at every step.
                    if let Some(&at) =
                        known.get(&gram).filter(|_| gram.len() >= shortest && (gram.len() > 1 || step == 1))
                    {
                        results[columns[at]] =
                            weights[at] as f32 + if is_counted { results[columns[at]] } else { 0.0 };
                    }
                }
            }
        }
        Tensor::from_slice(&results, &[rows, width][2 - x.rank().max(1)..])
    }))
}
