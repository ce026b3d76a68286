//! The four basic operations on floats, which have loops beyond their kernels: over many short rows, where a call would take
//! longer than its row, and in place.

use super::direct::Walk;
use crate::math::number::Real;
use crate::simd::{Lanes, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{BinaryOp, DType};

/// A longer row repays a call of its own.
const LONGEST: usize = 512;

/// The lanes of the widest vector.
const SLACK: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Arithmetic(BinaryOp, DType);

/// Evaluates the body with the operation as a function of two values.
macro_rules! with_function {
    ($op:expr, $value:ty, $function:ident => $body:expr) => {
        with_function!($op, $value, $function => $body; Add +, Sub -, Mul *, Div /)
    };
    ($op:expr, $value:ty, $function:ident => $body:expr; $($name:ident $sign:tt),+) => {
        match $op {
            $(BinaryOp::$name => {
                let $function = std::convert::identity(#[inline(always)] |x: $value, y: $value| x $sign y);
                $body
            })+
            _ => unreachable!("only these are arithmetic"),
        }
    };
}

impl Arithmetic {
    #[inline(always)]
    pub fn of(op: BinaryOp, dtype: DType) -> Option<Arithmetic> {
        let is_basic = matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div);
        (is_basic && matches!(dtype, DType::F32 | DType::F64)).then_some(Arithmetic(op, dtype))
    }

    /// Whether [`Self::by_rows`] is the quicker way. Idle lanes cost the divider as much as the others.
    pub fn takes_rows(self, width: usize) -> bool {
        (if self.0 == BinaryOp::Div { 10 } else { 3 }..=LONGEST).contains(&width)
    }

    /// The target is the left operand. The right one is as long, or a single number.
    pub fn in_place(self, target: &mut [u8], right: &[u8]) {
        with_real!(self.1, T => {
            let (target, right): (&mut [T], &[T]) = (cast_slice_mut(target), cast_slice(right));
            dispatch!(_simd => with_function!(self.0, T, function => match *right {
                [number] => target.iter_mut().for_each(|x| *x = function(*x, number)),
                _ => target.iter_mut().zip(right).for_each(|(x, &y)| *x = function(*x, y)),
            }))
        })
    }

    /// The left operand has rows of at most [`LONGEST`], and the right one has those too or a number for each.
    pub fn by_rows(self, walks: [&Walk; 2], results: &mut [u8]) {
        with_real!(self.1, T => {
            let (mut rooms, results) = ([None; 2], cast_slice_mut(results));
            let [left_room, right_room] = &mut rooms;
            let both = [Rows::<T>::of(walks[0], left_room), Rows::of(walks[1], right_room)];
            dispatch!(simd => with_function!(self.0, Lanes<T, _>, function => map_rows(simd, both, results, function)))
        })
    }
}

/// Lengths are in elements.
#[derive(Clone, Copy)]
struct Rows<'a, T> {
    values: &'a [T],
    start: usize,
    pitch: isize,
    width: usize,
}

impl<'a, T: Real> Rows<'a, T> {
    /// One row for all is copied if nothing follows it, so that its last vector can be read whole.
    fn of(walk: &Walk<'a>, room: &'a mut Option<[T; LONGEST + SLACK]>) -> Self {
        let (values, size): (&[T], _) = (cast_slice(walk.bytes), size_of::<T>());
        let (start, pitch, width) = (walk.start / size, walk.pitch / size as isize, walk.len / size);
        if pitch != 0 || width == 1 || start + width + SLACK <= values.len() {
            return Rows { values, start, pitch, width };
        }
        let padded = room.insert([T::ONE; LONGEST + SLACK]);
        padded[..width].copy_from_slice(&values[start..][..width]);
        Rows { values: padded, start: 0, pitch, width }
    }

    /// How many rows in turn have so many elements after their start.
    #[inline(always)]
    fn with_room_for(&self, reach: usize) -> usize {
        match (self.values.len().checked_sub(self.start + reach), self.pitch) {
            (None, _) => 0,
            (Some(_), 0) => usize::MAX,
            (Some(spare), pitch @ 1..) => spare / pitch as usize + 1,
            (Some(_), pitch) => self.start / pitch.unsigned_abs() + 1,
        }
    }

    /// With all that follows it.
    #[inline(always)]
    fn next(&mut self) -> &'a [T] {
        let row = &self.values[self.start..];
        self.start = self.start.wrapping_add_signed(self.pitch);
        row
    }
}

/// A row's last vector runs on into the next rows, which are written later.
#[inline(always)]
fn map_rows<T: Real, S: Simd>(
    simd: S,
    [mut left, mut right]: [Rows<T>; 2],
    results: &mut [T],
    function: impl Fn(Lanes<T, S>, Lanes<T, S>) -> Lanes<T, S>,
) {
    let (width, lanes) = (left.width, Lanes::<T, S>::LEN);
    let (reach, has_numbers) = (width.next_multiple_of(lanes), right.width == 1);
    let roomy = (results.len() + width).saturating_sub(reach) / width;
    let roomy =
        roomy.min(left.with_room_for(reach)).min(right.with_room_for(if has_numbers { 1 } else { reach }));
    macro_rules! roomy_rows {
        ($vectors:expr, |$y:ident, $at:ident| $other:expr) => {{
            let (mut x, mut $y) = (left.values[left.start..].as_ptr(), right.values[right.start..].as_ptr());
            let mut target = results.as_mut_ptr();
            for _ in 0..roomy {
                for $at in (0..$vectors).map(|vector| vector * lanes) {
                    // SAFETY: these rows have room for whole vectors, or on the right for a number.
                    unsafe {
                        function(Lanes::read(simd, x.add($at)), $other)
                            .store_slice(std::slice::from_raw_parts_mut(target.add($at), lanes));
                    }
                }
                (x, $y, target) = (
                    x.wrapping_offset(left.pitch),
                    $y.wrapping_offset(right.pitch),
                    target.wrapping_add(width),
                );
            }
        }};
    }
    match (reach / lanes, has_numbers) {
        (1, true) => roomy_rows!(1, |y, at| Lanes::splat(simd, *y)),
        (1, false) => roomy_rows!(1, |y, at| Lanes::read(simd, y)),
        (vectors, true) => roomy_rows!(vectors, |y, at| Lanes::splat(simd, *y)),
        (vectors, false) => roomy_rows!(vectors, |y, at| Lanes::read(simd, y.add(at))),
    }
    for rows in [&mut left, &mut right] {
        rows.start = rows.start.wrapping_add_signed(roomy as isize * rows.pitch);
    }
    for target in results[roomy * width..].chunks_exact_mut(width) {
        let (x, y) = (left.next(), right.next());
        for (at, to) in (0..).step_by(lanes).zip(target.chunks_mut(lanes)) {
            let other = if has_numbers { Lanes::splat(simd, y[0]) } else { Lanes::within(simd, &y[at..]) };
            function(Lanes::within(simd, &x[at..]), other).store_within(to);
        }
    }
}
