//! Arithmetic on shapes and axes.

use crate::{Error, Result, ensure};
use smallvec::SmallVec;
use std::fmt;

/// A shape, or a list of axes.
pub type Dims = SmallVec<[usize; 4]>;

pub const MAX_RANK: usize = 64;

/// Leaves room for a byte offset of any dtype in an `isize`.
const MAX_ELEMENTS: usize = 1 << (usize::BITS - 5);

/// Prints a list as `(2, 3)`.
pub struct Tuple<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Tuple<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = self.0.iter().map(T::to_string).collect();
        write!(f, "({})", items.join(", "))
    }
}

/// The number of elements of a shape. Refuses shapes whose strides could overflow, even empty ones.
#[inline]
pub fn checked_size(op: &'static str, shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, op, "rank {} is above the limit of {MAX_RANK}", shape.len());
    let extent = shape.iter().fold(1usize, |extent, &size| extent.saturating_mul(size.max(1)));
    ensure!(extent <= MAX_ELEMENTS, op, "shape {} has too many elements to address", Tuple(shape));
    Ok(shape.iter().product())
}

/// Resolves an axis that may count from the end.
pub fn axis(op: &'static str, axis: i64, rank: usize) -> Result<usize> {
    wrap(axis, rank).ok_or(Error::Axis { op, axis, rank })
}

/// Resolves an index that may count from the end.
#[inline]
pub fn index(op: &'static str, index: i64, size: usize) -> Result<usize> {
    match wrap(index, size) {
        Some(position) => Ok(position),
        None => Err(Error::Index { op, index, size }),
    }
}

#[inline]
fn wrap(position: i64, len: usize) -> Option<usize> {
    let position = if position < 0 { position + len as i64 } else { position } as usize;
    (position < len).then_some(position)
}

/// Resolves a list of distinct axes, keeping their order.
pub fn axes(op: &'static str, given: &[i64], rank: usize) -> Result<Dims> {
    let mut resolved = Dims::new();
    for &each in given {
        let each = axis(op, each, rank)?;
        ensure!(!resolved.contains(&each), op, "axis {each} is repeated in {}", Tuple(given));
        resolved.push(each);
    }
    Ok(resolved)
}

/// The axes below `rank` that are not listed, in order.
pub fn other_axes(listed: &[usize], rank: usize) -> Dims {
    (0..rank).filter(|axis| !listed.contains(axis)).collect()
}

/// The shape that two shapes broadcast to, by NumPy's rule.
pub fn broadcast(op: &'static str, left: &[usize], right: &[usize]) -> Result<Dims> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return Err(Error::Broadcast { op, left: left.into(), right: right.into() });
        }
    }
    Ok(shape)
}

/// Checks that `from` stretches to exactly `to`.
pub fn check_broadcasts_to(op: &'static str, from: &[usize], to: &[usize]) -> Result<()> {
    let stretches =
        from.iter().rev().zip(to.iter().rev()).all(|(&size, &target)| size == target || size == 1);
    ensure!(stretches && from.len() <= to.len(), op, "cannot broadcast {} to {}", Tuple(from), Tuple(to));
    Ok(())
}

/// Joins pieces of shapes.
pub fn join(pieces: &[&[usize]]) -> Dims {
    let mut joined = Dims::new();
    pieces.iter().for_each(|piece| piece.iter().for_each(|&size| joined.push(size)));
    joined
}

/// A copy of a shape with another size along one axis.
pub fn with_size(shape: &[usize], axis: usize, size: usize) -> Dims {
    join(&[&shape[..axis], &[size], &shape[axis + 1..]])
}
