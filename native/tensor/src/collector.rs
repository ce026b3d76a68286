//! Gradients for code that is not one function: a collector records its thread's work on leaves.

use crate::Tensor;
use crate::cell::{Purpose, Shared};
use crate::ops::{self, Operand};
use crate::transforms::frames::Level;
use crate::transforms::graph::{End, Origin, walk_back};
use crate::transforms::tracer;
use corten_base::{BinaryOp, Error, Result};

use std::cell::RefCell;
use std::collections::HashMap;

use std::sync::{Arc, Weak};

thread_local! {
    static CURRENT: RefCell<Weak<Level>> = const { RefCell::new(Weak::new()) };
    /// The gradients that this thread has added to since it last cleared them, by address.
    static FILLED: RefCell<HashMap<usize, Weak<Shared>>> = RefCell::default();
}

/// Records from [`Collector::open`] until it is dropped, which any thread may do.
pub struct Collector(Arc<Level>);

/// What an array that requires a gradient has beside its value.
pub(crate) struct Leaf {
    pub is_wanted: bool,
    gradient: Option<Arc<Shared>>,
    /// The last collector to read the leaf.
    collector: Level,
}

impl Leaf {
    pub fn new() -> Leaf {
        Leaf { is_wanted: true, gradient: None, collector: Level::NONE }
    }

    /// Starts from zeros, and again if `intern` has changed a type or a place.
    pub fn gradient(&mut self, value: &Tensor) -> Result<Arc<Shared>> {
        let kept = self.gradient.take().filter(|gradient| gradient.peek().is_like(value));
        let gradient = kept.map_or_else(
            || ops::repeated_like(0, value).map(|zeros| Shared::new(zeros, Purpose::Gradient)),
            Ok,
        )?;
        Ok(self.gradient.insert(gradient).clone())
    }

    pub fn clear(&self) {
        self.gradient.as_deref().into_iter().for_each(clear);
    }
}

fn clear(gradient: &Shared) {
    let mut value = gradient.lock();
    *value = ops::repeated_like(0, &value).expect("one zero needs no buffer, and the shape already exists");
}

/// Whether this is what [`clear`] leaves, so that a first gradient can take its place without a copy.
fn is_cleared(x: &Tensor) -> bool {
    x.only_element().is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0))
}

/// The level of this thread's open collector.
pub(crate) fn recording() -> Option<Level> {
    CURRENT.with_borrow(|current| current.upgrade().map(|level| *level))
}

/// A shared value, which is recorded if it is a leaf. A collector clears a leaf's gradient when they first meet.
pub(crate) fn watch(shared: &Arc<Shared>) -> Tensor {
    let value = shared.peek();
    let (Purpose::Leaf(leaf), Some(level)) = (&shared.purpose, recording()) else { return value };
    let mut leaf = leaf.lock();
    if !leaf.is_wanted || !value.dtype().is_inexact() {
        return value;
    }
    if std::mem::replace(&mut leaf.collector, level) != level {
        leaf.clear();
    }
    let origin = Origin::leaf(shared.clone(), Origin::of(&value, level));
    tracer::recorded(level, value.primal_at(value.level()).clone(), origin)
}

fn refusal(reason: &str) -> Error {
    Error::Trace(reason.into())
}

impl Collector {
    pub fn open() -> Result<Collector> {
        if Level::innermost() != Level::NONE {
            return Err(refusal(
                "a gradient collector cannot open inside a transformed function: use Transforms.grad",
            ));
        }
        if recording().is_some() {
            return Err(refusal("this thread already has an open gradient collector: close it first"));
        }
        let level = Arc::new(Level::next(true));
        CURRENT.set(Arc::downgrade(&level));
        Ok(Collector(level))
    }

    /// Adds the gradient of the sum of the target's elements to each leaf's, and frees the target's record.
    pub fn backward(&self, target: &Tensor) -> Result<()> {
        if recording() != Some(*self.0) {
            return Err(refusal("backward: a gradient collector works only on the thread that opened it"));
        }
        if Level::innermost() != Level::NONE {
            return Err(refusal("backward: cannot run inside a transformed function: use Transforms.grad"));
        }
        let origin = Origin::of(target, *self.0).ok_or_else(|| {
            refusal("backward: the target was not computed, while this collector was open, from an array that requires a gradient")
        })?;
        walk_back([(origin, ops::repeated_like(1, target)?)], false, |end, gradient| match end {
            End::Leaf(shared) => accumulate(shared, gradient.concrete()?),
            End::Argument(_) => {
                Err(Error::Internal("a collector's record reached a transform's argument".into()))
            }
        })
    }
}

fn accumulate(shared: &Shared, term: &Tensor) -> Result<()> {
    let Purpose::Leaf(leaf) = &shared.purpose else { unreachable!("only leaves are watched") };
    let value = shared.peek();
    corten_base::ensure!(
        term.has_type_of(&value),
        "backward",
        "an array was {term:?} when it was used, and is now {value:?}"
    );
    let (term, gradient) = (&crate::devices::moved(term, value.place())?, leaf.lock().gradient(&value)?);
    FILLED.with_borrow_mut(|filled| {
        if filled.len() == filled.capacity() {
            filled.retain(|_, each| each.strong_count() > 0);
        }
        filled.entry(Arc::as_ptr(&gradient).addr()).or_insert_with(|| Arc::downgrade(&gradient));
    });
    let mut total = gradient.lock();
    if is_cleared(&total) {
        *total = term.clone();
        return Ok(());
    }
    ops::binary_in_place(BinaryOp::Add, &mut total, Operand::Tensor(term), false)
}

/// Clears every gradient that this thread has gathered, and so leaves other threads' training alone.
pub fn zero_gradients() {
    FILLED
        .take()
        .into_values()
        .filter_map(|gradient| gradient.upgrade())
        .for_each(|gradient| clear(&gradient));
}
