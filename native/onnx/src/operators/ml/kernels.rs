//! Support vector machines.

use super::*;
use corten::ops::{add, matmul, mul, unary};

#[derive(Clone, Copy)]
enum Similarity {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

/// Gives `(examples, vectors)`: how like each support vector an example is.
fn similarities(b: &Build, vectors: usize) -> Result<impl Fn(&Call) -> Result<Tensor> + use<>> {
    use Similarity::*;
    let kind = b.choice(
        "kernel_type",
        &[("LINEAR", Linear), ("POLY", Polynomial), ("RBF", Radial), ("SIGMOID", Sigmoid)],
    )?;
    let [gamma, offset, degree] = b
        .floats("kernel_params")
        .unwrap_or(vec![0.0; 3])
        .try_into()
        .map_err(|_| bad!("it needs three kernel_params"))?;
    let values = b.needed("support_vectors", Build::floats)?;
    // In float64, distances can be had from products.
    let support =
        ops::transpose(&Tensor::from_slice(&values, &[vectors, values.len() / vectors.max(1)])?, None)?;
    let squares = |x: &Tensor, axis: i64| ops::sum(&mul(x, x)?, Over::axes(&[axis]).kept());
    let lengths = squares(&support, 0)?;
    Ok(move |c: &Call| {
        let x = cast(&examples(&c.input(0)?)?, DType::F64)?;
        let products = matmul(&x, &c.placed(&support)?)?;
        match kind {
            Linear => Ok(products),
            Polynomial => binary(BinaryOp::Pow, &add(&mul(&products, gamma)?, offset)?, degree),
            Sigmoid => unary(UnaryOp::Tanh, &add(&mul(&products, gamma)?, offset)?),
            Radial => unary(
                UnaryOp::Exp,
                &mul(&ops::sub(&mul(&products, 2)?, &add(&squares(&x, 1)?, &c.placed(&lengths)?)?)?, gamma)?,
            ),
        }
    })
}

pub(super) fn regressor(b: &Build) -> Result<Kernel> {
    let (vectors, is_one_class, transform) =
        (count(b.int("n_supports", 0), "n_supports")?, b.flag("one_class"), Transform::read(b)?);
    let weights = ops::expand_dims(&vector(&b.needed("coefficients", Build::floats)?)?, &[1])?;
    let rho = vector(&b.needed("rho", Build::floats)?)?;
    b.ignore(&["kernel_type", "kernel_params", "support_vectors"]);
    let similarities = (vectors > 0).then(|| similarities(b, vectors)).transpose()?;
    Ok(one(move |c| {
        let features = similarities.as_ref().map_or_else(|| examples(&floats(c)?), |own| own(c))?;
        let score = cast(&add(&matmul(&features, &c.placed(&weights)?)?, &c.placed(&rho)?)?, DType::F32)?;
        transform.apply(&if is_one_class {
            select(&binary(BinaryOp::Gt, &score, 0)?, &Tensor::scalar(1, DType::F32)?, -1)?
        } else {
            score
        })
    }))
}

/// The classes' probabilities that best agree with those of each pair, by the iteration of Wu, Lin and Weng (2004).
fn coupled(pairs: &[[usize; 2]], chances: &[f64], classes: usize) -> Vec<f64> {
    let mut matrix = vec![vec![0.0; classes]; classes];
    for (&[first, second], &chance) in pairs.iter().zip(chances) {
        matrix[first][first] += (1.0 - chance).powi(2);
        matrix[second][second] += chance.powi(2);
        (matrix[first][second], matrix[second][first]) = (chance * (chance - 1.0), chance * (chance - 1.0));
    }
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut shares = vec![1.0 / classes as f64; classes];
    let mut pulls: Vec<f64> = matrix.iter().map(|row| dot(row, &shares)).collect();
    for _ in 0..100 {
        let mean = dot(&pulls, &shares);
        if pulls.iter().all(|pull| (pull - mean).abs() < 0.005 / classes as f64) {
            break;
        }
        for (class, row) in matrix.iter().enumerate() {
            let step = (dot(&pulls, &shares) - pulls[class]) / row[class];
            shares[class] += step;
            shares.iter_mut().for_each(|share| *share /= 1.0 + step);
            pulls.iter_mut().zip(row).for_each(|(pull, own)| *pull = (*pull + step * own) / (1.0 + step));
        }
    }
    shares
}

/// Each pair of classes has a machine, and the class that wins most often is the label.
pub(super) fn classifier(b: &Build) -> Result<Kernel> {
    let (labels, transform, counts) =
        (Labels::read(b)?, Transform::read(b)?, b.needed("vectors_per_class", Build::ints)?);
    let [coefficients, rho, slopes, shifts] =
        ["coefficients", "rho", "prob_a", "prob_b"].map(|name| b.floats(name).unwrap_or_default());
    let (classes, counts) = (
        labels.len(),
        counts.into_iter().map(|own| count(own, "a number of vectors")).collect::<Result<Vec<_>>>()?,
    );
    let vectors: usize = counts.iter().sum();
    let fits = classes > 1
        && counts.len() == classes
        && rho.len() == classes * (classes - 1) / 2
        && coefficients.len() == (classes - 1) * vectors;
    need!(
        fits && slopes.len() == shifts.len() && [0, rho.len()].contains(&slopes.len()),
        "its lists do not fit {classes} classes"
    );
    let pairs: Vec<[usize; 2]> =
        (0..classes).flat_map(|first| (first + 1..classes).map(move |second| [first, second])).collect();
    let owners: Vec<usize> =
        counts.iter().enumerate().flat_map(|(class, &own)| std::iter::repeat_n(class, own)).collect();
    let weights =
        Tensor::from_fn(&[vectors, pairs.len()], |at| match (at / pairs.len(), pairs[at % pairs.len()]) {
            (vector, [first, second]) if owners[vector] == first => {
                coefficients[(second - 1) * vectors + vector]
            }
            (vector, [first, second]) if owners[vector] == second => coefficients[first * vectors + vector],
            _ => 0.0,
        })?;
    let (similarities, rho) = (similarities(b, vectors)?, vector(&rho)?);
    Ok(general(move |c| {
        let margins = add(&matmul(&similarities(c)?, &c.placed(&weights)?)?, &c.placed(&rho)?)?;
        let (values, shape) = (margins.to_vec::<f64>()?, [margins.shape()[0], classes]);
        let (mut votes, mut chances) = (table(&shape, 0)?, Vec::new());
        for (row, votes) in values.chunks(pairs.len()).zip(votes.chunks_mut(classes)) {
            row.iter().zip(&pairs).for_each(|(&margin, pair)| votes[pair[usize::from(margin <= 0.0)]] += 1);
            if !slopes.is_empty() {
                let chance = |at: usize| {
                    (1.0 + (row[at] * slopes[at] + shifts[at]).exp()).recip().clamp(1e-7, 1.0 - 1e-7)
                };
                chances.extend(coupled(&pairs, &(0..row.len()).map(chance).collect::<Vec<_>>(), classes));
            }
        }
        let scores = match classes {
            _ if !slopes.is_empty() => Tensor::from_slice(&chances, &shape)?,
            2 => ops::concat(&[unary(UnaryOp::Neg, &margins)?, margins], 1)?,
            _ => margins,
        };
        Ok(vec![
            labels.best(&Tensor::from_slice(&votes, &shape)?)?,
            transform.apply(&cast(&scores, DType::F32)?)?.into(),
        ])
    }))
}
