//! Einstein summation, as a series of matrix products.

use super::*;
use crate::Tensor;
use corten_base::shape::{Tuple, join};
use corten_base::{Dims, ReduceOp, Result, ensure, invalid};
use std::collections::BTreeMap;

const OP: &str = "einsum";

/// Letters are their ASCII codes. The axes under an ellipsis count down from here, from the last of them.
const LAST_UNNAMED: usize = 64;

/// A tensor and the label of each axis.
struct Term {
    tensor: Tensor,
    labels: Dims,
}

/// NumPy's `einsum`. Operands are multiplied in pairs, the pair with the smallest product first.
pub fn einsum(equation: &str, operands: &[Tensor]) -> Result<Tensor> {
    let equation = equation.replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(inputs, output)| (inputs, Some(output)));
    let count = inputs.split(',').count();
    ensure!(
        count == operands.len(),
        OP,
        "'{equation}' names {count} arrays, but {} were given",
        operands.len()
    );
    let labels =
        inputs.split(',').zip(operands).map(|(text, x)| input_labels(text, x)).collect::<Result<Vec<_>>>()?;
    let output = output_labels(output, &join(&labels.iter().map(|each| &**each).collect::<Vec<_>>()))?;
    let sizes = label_sizes(&labels, operands)?;

    let dtype = common_dtype(operands);
    let mut terms = Vec::new();
    for (labels, x) in labels.into_iter().zip(operands) {
        let shape: Dims = labels.iter().map(|label| sizes[label]).collect();
        terms.push(
            Term { tensor: broadcast_to(&cast(x, dtype.compute())?, &shape)?, labels }.without_repeats()?,
        );
    }
    while terms.len() > 1 {
        let needed = |pair: [usize; 2]| -> Dims {
            let others = terms.iter().enumerate().filter(|(index, _)| !pair.contains(index));
            others.flat_map(|(_, term)| &term.labels).chain(&output).copied().collect()
        };
        let product_size = |&pair: &[usize; 2]| {
            let needed = needed(pair);
            let stays = |label| {
                needed.contains(label) && pair.iter().any(|&index| terms[index].labels.contains(label))
            };
            sizes
                .iter()
                .filter(|(label, _)| stays(label))
                .fold(1usize, |size, (_, &len)| size.saturating_mul(len))
        };
        let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        let pair =
            if terms.len() == 2 { [0, 1] } else { pairs.min_by_key(product_size).expect("there are terms") };
        let (needed, second) = (needed(pair), terms.remove(pair[1]));
        terms[pair[0]] = terms[pair[0]].times(&second, &needed)?;
    }
    cast(&terms[0].keeping(|label| output.contains(label))?.arranged(&output)?, dtype)
}

/// The labels of a subscript whose ellipsis, if it has one, covers `unnamed` axes.
fn parse(text: &str, unnamed: usize) -> Result<Dims> {
    let ellipsis = text.find('.').and_then(|at| Some((&text[..at], text[at..].strip_prefix("...")?)));
    let (before, after) = ellipsis.unwrap_or((text, ""));
    let is_letters = before.chars().chain(after.chars()).all(|each| each.is_ascii_alphabetic());
    ensure!(is_letters, OP, "'{text}' may hold only letters and one ellipsis");
    let middle = LAST_UNNAMED + 1 - if ellipsis.is_some() { unnamed } else { 0 }..=LAST_UNNAMED;
    Ok(before.bytes().map(usize::from).chain(middle).chain(after.bytes().map(usize::from)).collect())
}

fn input_labels(text: &str, x: &Tensor) -> Result<Dims> {
    let labels = parse(text, x.rank().saturating_sub(text.len().saturating_sub(3)))?;
    let agree = |a: usize, b: usize| labels[a] != labels[b] || x.shape()[a] == x.shape()[b];
    let fits = labels.len() == x.rank() && (0..x.rank()).all(|a| (0..a).all(|b| agree(a, b)));
    ensure!(fits, OP, "'{text}' does not fit shape {}", Tuple(x.shape()));
    Ok(labels)
}

/// By default the ellipsis, then the letters that occur once, in alphabetical order.
fn output_labels(text: Option<&str>, used: &[usize]) -> Result<Dims> {
    let uses = |label: usize, list: &[usize]| list.iter().filter(|&&each| each == label).count();
    let unnamed = used.iter().fold(LAST_UNNAMED + 1, |first, &label| first.min(label))..LAST_UNNAMED + 1;
    let Some(text) = text else {
        return Ok(unnamed.chain((LAST_UNNAMED + 1..128).filter(|&label| uses(label, used) == 1)).collect());
    };
    let labels = parse(text, unnamed.len())?;
    ensure!(
        unnamed.into_iter().all(|label| labels.contains(&label)),
        OP,
        "the output '{text}' lacks the inputs' ellipsis"
    );
    match labels.iter().find(|&&label| uses(label, &labels) > 1 || !used.contains(&label)) {
        Some(&label) => {
            Err(invalid!(OP, "'{}' is repeated in the output, or is in no input", char::from(label as u8)))
        }
        None => Ok(labels),
    }
}

fn label_sizes(labels: &[Dims], operands: &[Tensor]) -> Result<BTreeMap<usize, usize>> {
    let mut sizes = BTreeMap::new();
    for (&label, &len) in labels.iter().zip(operands).flat_map(|(labels, x)| labels.iter().zip(x.shape())) {
        let size = sizes.entry(label).or_insert(1);
        let name = || if label > LAST_UNNAMED { char::from(label as u8).to_string() } else { "...".into() };
        ensure!(*size == 1 || len == 1 || *size == len, OP, "'{}' stands for both {size} and {len}", name());
        *size = if len == 1 { *size } else { len };
    }
    Ok(sizes)
}

impl Term {
    fn axis_of(&self, label: usize) -> usize {
        self.labels.iter().position(|&each| each == label).expect("a label of this term")
    }

    /// Takes the diagonal of axes that share a label.
    fn without_repeats(mut self) -> Result<Term> {
        while let Some(second) = (0..self.labels.len()).find(|&axis| self.axis_of(self.labels[axis]) < axis) {
            let (first, label) = (self.axis_of(self.labels[second]), self.labels.remove(second));
            self.labels.remove(first);
            self.labels.push(label);
            self.tensor = diagonal(&self.tensor, 0, first as i64, second as i64)?;
        }
        Ok(self)
    }

    /// Sums over the other labels.
    fn keeping(&self, keep: impl Fn(&usize) -> bool) -> Result<Term> {
        let axes: Vec<i64> =
            (0..).zip(&self.labels).filter(|(_, label)| !keep(label)).map(|(axis, _)| axis).collect();
        let dtype = self.tensor.dtype();
        let tensor = if axes.is_empty() {
            self.tensor.clone()
        } else {
            reduce_as(ReduceOp::Sum, &self.tensor, Over::axes(&axes), dtype)?
        };
        Ok(Term { tensor, labels: self.labels.iter().copied().filter(keep).collect() })
    }

    fn arranged(&self, labels: &[usize]) -> Result<Tensor> {
        permuted(&self.tensor, &labels.iter().map(|&label| self.axis_of(label)).collect::<Dims>())
    }

    fn lies_as(&self, labels: &[usize]) -> bool {
        self.tensor.layout().select(labels.iter().map(|&label| self.axis_of(label))).is_contiguous()
    }

    fn sizes(&self, labels: &[usize]) -> Dims {
        labels.iter().map(|&label| self.tensor.shape()[self.axis_of(label)]).collect()
    }

    /// With one axis for each group of labels.
    fn grouped(&self, groups: [&[usize]; 3]) -> Result<Tensor> {
        reshaped(&self.arranged(&join(&groups))?, &groups.map(|group| self.sizes(group).iter().product()))
    }

    fn times(&self, other: &Term, needed: &[usize]) -> Result<Term> {
        let left = self.keeping(|label| needed.contains(label) || other.labels.contains(label))?;
        let right = other.keeping(|label| needed.contains(label) || self.labels.contains(label))?;
        let (shared, rows): (Dims, Dims) =
            left.labels.iter().copied().partition(|label| right.labels.contains(label));
        let (batch, inner): (Dims, Dims) = shared.iter().copied().partition(|label| needed.contains(label));
        let columns: Dims = right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        // Dot products of strided operands would copy both, where their terms can be summed in the order of memory.
        if rows.is_empty()
            && columns.is_empty()
            && ![&left, &right].iter().all(|own| own.lies_as(&join(&[&batch, &inner])))
        {
            let terms = mul(&left.tensor, &right.arranged(&left.labels)?)?;
            return Term { tensor: terms, labels: left.labels }.keeping(|label| batch.contains(label));
        }
        let product =
            matmul(&left.grouped([&batch, &rows, &inner])?, &right.grouped([&batch, &inner, &columns])?)?;
        let shape = join(&[&left.sizes(&batch), &left.sizes(&rows), &right.sizes(&columns)]);
        Ok(Term { tensor: reshaped(&product, &shape)?, labels: join(&[&batch, &rows, &columns]) })
    }
}
