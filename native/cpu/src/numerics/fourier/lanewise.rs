//! Many short transforms side by side. Each row is a lane, so no step but the first and the last moves values across lanes.

use super::butterflies::{Awaited, Passes};
use super::point::{Point, read_points};
use super::{Job, Values, mirror};
use crate::arrays::matrix::{Matrix, MatrixMut, turned};
use crate::memory::Scratch;
use crate::simd::{F32s, Simd};
use crate::{Output, View, threads};
use bytemuck::cast_slice_mut;
use corten_base::{Complex32, DType, Layout, Result};

/// What one of a row's values costs on its way in and out, in the measure of [`Passes::cost`].
pub(super) const MOVING: usize = 32;

/// Whether rows lie side by side, and so need no transposing on their way in.
pub(super) fn has_columns(layout: &Layout) -> bool {
    matches!((layout.shape(), layout.strides()), ([.., (8..), _], [.., 1, _]))
}

pub(super) fn transform(passes: &Passes, job: Job, input: View, output: &mut Output) -> Result<()> {
    let (all, lanes) = (input.layout.size() / input.width(), passes.isa.lanes::<f32>());
    let is_usable = |layout: &Layout| {
        has_columns(layout)
            || layout.rank() == 2 && layout.strides()[1] == 1
            || matches!((layout.shape(), layout.strides()), ([.., (64..), _], [.., 1]))
    };
    let flat = Layout::row_major(&[all, input.width()]);
    let merged = input.layout.reshape(flat.shape());
    let input = merged.as_ref().map_or(input, |layout| input.with(layout));
    let (reals, numbers);
    let source = if input.dtype == DType::C64 {
        numbers = input.typed::<Complex32>(is_usable)?;
        numbers.view()
    } else {
        reals = input.typed::<f32>(is_usable)?;
        reals.view()
    };
    let source = if source.layout.is_contiguous() && source.layout.offset() == 0 {
        source.with(&flat)
    } else {
        source
    };
    let (rows, width) = (source.shape()[source.layout.rank() - 2], output.bytes.len() / 4 / all);
    let (groups, work) = (rows.div_ceil(lanes), (passes.len() + 4) * lanes * 12);
    let (count, results) = (all / rows * groups, MatrixMut::new(output.values::<f32>(), width));
    let per_task = threads::items_per_task(count, work);
    threads::for_each(count.div_ceil(per_task), count.saturating_mul(work), |task| {
        // A real spectrum has one point more.
        let mut points = Scratch::<f32>::new(2 * (passes.len() + 1) * lanes)?;
        for group in task * per_task..count.min((task + 1) * per_task) {
            let (batch, first) = (group / groups, group % groups * lanes);
            let own = first..rows.min(first + lanes);
            // What idle lanes hold must not be slow to compute with.
            if own.len() < lanes || job.values == Values::Complex && source.dtype != DType::C64 {
                points.fill(0.0);
            }
            // SAFETY: each group has its own rows.
            let mut target =
                unsafe { results.share_block(batch * rows + first..batch * rows + own.end, 0..width) };
            let next = if source.dtype == DType::C64 {
                read_numbers(
                    passes,
                    Matrix::in_batch(source, batch).block(own, 0..source.width()),
                    &mut points,
                )
            } else {
                let pitch = if job.values == Values::Complex { 2 * lanes } else { lanes };
                read_parts(
                    Matrix::in_batch(source, batch).block(own, 0..source.width()),
                    MatrixMut::new(&mut points, pitch),
                )
            };
            let starts = [next, target.address(0, 0).cast_const().cast()];
            compute(passes, job, &mut points, Awaited { starts, bytes: 4 * width * target.rows() });
            write_rows(passes, job, &points, &mut target);
        }
        Ok(())
    })
}

/// Returns where the next rows most likely start.
fn read_parts(rows: Matrix<f32>, mut points: MatrixMut<f32>) -> *const u8 {
    points.block(0..rows.columns(), 0..rows.rows()).copy_from(rows.transposed());
    rows.address(rows.rows(), 0).cast()
}

fn read_numbers(passes: &Passes, rows: Matrix<Complex32>, points: &mut [f32]) -> *const u8 {
    if rows.has_contiguous_rows() {
        return read_parts(rows.parts(), MatrixMut::new(points, passes.isa.lanes::<f32>()));
    }
    read_points(passes.isa, rows.transposed(), points);
    rows.address(0, 0).cast()
}

fn compute(passes: &Passes, job: Job, points: &mut [f32], mut awaited: Awaited) {
    let (half, is_spectrum) = (passes.len(), job.values == Values::Spectrum);
    if !is_spectrum {
        passes.run(points, &mut awaited);
    }
    if job.values == Values::Complex {
        return;
    }
    let (scale, places) = (if is_spectrum { job.scale } else { 0.5 }, &passes.places[..]);
    dispatch!(passes.isa, simd => {
        for (at, &turn) in job.turns[..=half / 2].iter().enumerate().skip(1) {
            let [near, far] = if is_spectrum { [at, half - at] } else { [places[at], places[half - at]] };
            let [own, mirrored] = Point::load(simd, points, near).untangled(Point::load(simd, points, far), Point::splat(simd, turn), scale);
            own.store(points, near);
            mirrored.store(points, far);
        }
        let (Point { re, im }, zero) = (Point::load(simd, points, 0), F32s::splat(simd, 0.0));
        if is_spectrum {
            let (first, last) = (re * scale, Point::load(simd, points, half).re * scale);
            Point { re: first + last, im: first - last }.store(points, 0);
        } else {
            Point { re: re + im, im: zero }.store(points, 0);
            Point { re: re - im, im: zero }.store(points, half);
        }
    });
    if is_spectrum {
        passes.run(points, &mut awaited);
    }
}

fn write_rows(passes: &Passes, job: Job, points: &[f32], target: &mut MatrixMut<f32>) {
    let (count, scale) = match job.values {
        Values::Complex => (passes.len(), job.scale),
        Values::Spectrum => (passes.len(), 1.0),
        Values::Reals => (passes.len() + 1, job.scale),
    };
    let rows = &mut target.block(0..target.rows(), 0..2 * count);
    dispatch!(passes.isa, simd => write_squares(simd, points, &passes.places, scale, rows));
    if target.columns() > 2 * count {
        (0..target.rows()).for_each(|row| mirror(cast_slice_mut(target.row(row)), job.inverse));
    }
}

/// Past the places comes the point that follows them all.
#[inline(always)]
fn write_squares<S: Simd>(simd: S, points: &[f32], places: &[usize], scale: f32, rows: &mut MatrixMut<f32>) {
    let (lanes, count) = (F32s::<S>::LEN, rows.columns() / 2);
    for first in (0..count).step_by(lanes / 2) {
        let mut square = [F32s::splat(simd, 0.0); 16];
        for (at, pair) in square[..lanes].as_chunks_mut().0.iter_mut().enumerate() {
            let place = places.get((first + at).min(count - 1)).copied().unwrap_or(places.len());
            let Point { re, im } = Point::load(simd, points, place).scaled(scale);
            *pair = [re, im];
        }
        for (row, vector) in turned(simd, square).iter().enumerate().take(lanes) {
            if row < rows.rows() {
                vector.store_within(&mut rows.row(row)[2 * first..]);
            }
        }
    }
}
