//! Fixes the signs that real eigenvectors and singular vectors are free to have, so that they do not depend on which
//! method the size of the batch chose.

use crate::Output;
use crate::math::number::Real;
use corten_base::{Factor, Kind};

pub(super) fn settle(kind: Factor, outputs: &mut [Output]) {
    let (left, right) = match (kind, outputs) {
        (Factor::Eigh, [_, vectors]) => (vectors, None),
        (Factor::Svd { .. }, [left, _, right]) => (left, Some(right)),
        _ => return,
    };
    if left.dtype.kind() != Kind::Float {
        return;
    }
    let (height, width) = (left.shape[1], left.shape[2]);
    let (right_height, len) = right.as_ref().map_or((0, 0), |right| (right.shape[1], right.shape[2]));
    with_real!(left.dtype, T => {
        let (mut signs, rights) = (vec![0.0; width], right.map_or(&mut [][..], |right| right.values::<T>()));
        for (index, vectors) in left.values::<T>().chunks_exact_mut(height * width).enumerate() {
            leading_signs(vectors, width, &mut signs);
            for row in vectors.chunks_exact_mut(width) {
                row.iter_mut().zip(&signs).for_each(|(value, sign)| *value *= sign);
            }
            for (row, sign) in signs.iter().enumerate().take(right_height) {
                rights[(index * right_height + row) * len..][..len].iter_mut().for_each(|value| *value *= sign);
            }
        }
    })
}

/// Of the first element of each column that is not small. The largest would not do, since symmetry makes ties.
fn leading_signs<T: Real + num_traits::Float>(vectors: &[T], width: usize, signs: &mut [T]) {
    // A unit vector has an element of at least one over the root of its length.
    let least = T::nearest(0.29 / ((vectors.len() / width) as f64).sqrt());
    for (column, sign) in signs.iter_mut().enumerate() {
        let leading = vectors[column..].iter().step_by(width).find(|value| value.abs() > least);
        *sign = leading.map_or(T::ONE, |&value| T::ONE.copysign(value));
    }
}
