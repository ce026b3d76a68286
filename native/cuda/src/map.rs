//! The order in which an elementwise kernel goes through its arrays, so that it moves whole sectors of memory.

use crate::Array;
use crate::chain::{Formula, lanes_for};
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{Dims, Link, Result, Typed, shape};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::cmp::Reverse;

/// The rows and the packs of a block of `map_crossed`.
const PATCH: [usize; 2] = [32, 8];

/// Writes these values of the links to the outputs, which have one shape and any layout.
pub(crate) fn map(links: &[Link], values: &[usize], inputs: &[Array], outputs: &[Array]) -> Result<()> {
    let (output, lanes) = (&outputs[0], lanes_for(inputs));
    let written = values.iter().zip(outputs).map(|(&value, output)| (value, output.dtype));
    let (size, formula) = (output.size(), Formula::new(inputs.len(), lanes, links, written));
    let inputs: SmallVec<[Cow<Array>; 3]> =
        inputs.iter().map(|input| input.broadcast(output.shape())).collect();
    let arrays = inputs.iter().map(Cow::as_ref).chain(outputs);
    let arranged =
        |order: &[usize]| arrays.clone().map(|x| x.permuted(order.iter().copied())).collect::<Vec<_>>();
    let mut launch = output.gpu.kernel(Family::Chains, "map");
    if size == 0 || arrays.clone().all(Array::is_dense) {
        return launch.around(formula).sizes([size]).operands(arrays).run(size.div_ceil(lanes), Team::Thread);
    }
    let order = memory_order(output);
    let Some(Crossing { order, sides: [rows, columns] }) =
        arrays.clone().find_map(|x| Crossing::of(x, output, &order))
    else {
        launch.around(formula).sizes([size]).operands(arranged(&order).iter());
        return launch.run(size.div_ceil(lanes), Team::Thread);
    };
    let (planes, mut launch) = (size / (rows * columns), output.gpu.kernel(Family::Chains, "map_crossed"));
    launch.around(formula).sizes([planes, rows, columns]).arrays(&arranged(&order));
    launch.run(planes * rows.div_ceil(PATCH[0]) * columns.div_ceil(PATCH[1] * lanes), Team::Block)
}

/// The axes of more than one element along which an array changes, from the outermost in memory.
fn memory_order(x: &Array) -> Dims {
    let strides = x.layout.strides();
    let mut order: Dims = (0..x.rank()).filter(|&axis| x.shape()[axis] > 1 && strides[axis] != 0).collect();
    order.sort_by_key(|&axis| Reverse(strides[axis].unsigned_abs()));
    order
}

/// How many of the last axes of an order lie end to end in an array, and their size.
fn run_of(order: &[usize], x: &Array) -> (usize, usize) {
    let (shape, strides) = (x.shape(), x.layout.strides());
    let joins = |pair: &&[usize]| strides[pair[0]] == strides[pair[1]] * shape[pair[1]] as isize;
    let count = order.len().min(1 + order.windows(2).rev().take_while(joins).count());
    (count, order[order.len() - count..].iter().map(|&axis| shape[axis]).product())
}

/// An order of axes that ends in a plane, along whose first side an input lies, and the output along its second.
struct Crossing {
    order: Dims,
    sides: [usize; 2],
}

impl Crossing {
    fn of(input: &Array, output: &Array, written: &[usize]) -> Option<Crossing> {
        const SHORTEST_SIDE: usize = 12;
        let read = memory_order(input);
        let first = written.iter().position(|axis| Some(axis) == read.last())?;
        let (before, after) = written.split_at(first + 1);
        if after.iter().all(|&axis| input.layout.strides()[axis] == 0) {
            return None;
        }
        let ((down, height), (across, width)) = (run_of(before, input), run_of(after, output));
        let ((outer, rows), (between, columns)) =
            (before.split_at(before.len() - down), after.split_at(after.len() - across));
        let order = shape::join(&[outer, between, rows, columns]);
        (height.min(width) >= SHORTEST_SIDE).then_some(Crossing { order, sides: [height, width] })
    }
}
