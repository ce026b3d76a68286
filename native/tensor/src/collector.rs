//! Gradients for code that is not one function: a collector records its threads' work on leaves.

use crate::Tensor;
use crate::cell::{Purpose, Shared};
use crate::ops::{self, Operand};
use crate::transforms::frames::Level;
use crate::transforms::graph::{End, Origin, walk_back};
use crate::transforms::tracer;
use corten_base::{BinaryOp, DType, Error, Result};
use parking_lot::Mutex;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

thread_local! {
    static CURRENT: RefCell<Weak<Level>> = const { RefCell::new(Weak::new()) };
}

/// The gradients that were added to since they were last zeroed, by address.
static FILLED: LazyLock<Mutex<HashMap<usize, Filled>>> = LazyLock::new(Mutex::default);

struct Filled {
    gradient: Weak<Shared>,
    by: Owner,
}

/// Names whoever trains with one collector after another. That may be a thread that the system does not know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner(pub u64);

/// Records the threads that join it until it is dropped, which any thread may do.
pub struct Collector {
    level: Arc<Level>,
    owner: Owner,
}

/// What an array that requires a gradient has beside its value.
pub(crate) struct Leaf {
    pub is_wanted: bool,
    gradient: Option<Arc<Shared>>,
    /// The last collector to read the leaf.
    collector: Level,
    sum: Option<Sum>,
}

/// A 16-bit gradient of several terms, which add up in float32.
struct Sum {
    precise: Tensor,
    /// The gradient holds this very tensor until something else writes to it.
    rounded: Tensor,
}

impl Leaf {
    pub fn new() -> Leaf {
        Leaf { is_wanted: true, gradient: None, collector: Level::NONE, sum: None }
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

    pub fn clear(&mut self) {
        self.sum = None;
        self.gradient.as_deref().into_iter().for_each(clear);
    }

    fn add(&mut self, total: &mut Tensor, term: &Tensor) -> Result<()> {
        let earlier = self.sum.take().filter(|sum| sum.rounded.address() == total.address());
        if is_cleared(total) {
            *total = term.clone();
            return Ok(());
        }
        if total.dtype() == total.dtype().compute() {
            return ops::binary_in_place(BinaryOp::Add, total, Operand::Tensor(term), false);
        }
        let mut precise = earlier.map_or_else(|| ops::cast(total, DType::F32), |sum| Ok(sum.precise))?;
        ops::binary_in_place(BinaryOp::Add, &mut precise, Operand::Tensor(term), false)?;
        *total = crate::devices::moved(&ops::cast(&precise, total.dtype())?, total.place())?;
        self.sum = Some(Sum { precise, rounded: total.clone() });
        Ok(())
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

pub fn is_recording() -> bool {
    recording().is_some()
}

/// Whether this thread may open or join a collector, which is outside every transform.
pub fn can_join() -> bool {
    Level::innermost() == Level::NONE
}

/// Stops recording this thread.
pub fn leave() {
    CURRENT.take();
}

impl Collector {
    pub fn open(owner: Owner) -> Result<Collector> {
        if !can_join() {
            return Err(refusal(
                "a gradient collector cannot open inside a transformed function: use Transforms.grad",
            ));
        }
        Ok(Collector { level: Arc::new(Level::next(true)), owner })
    }

    /// Records this thread from now on, in place of any other collector.
    pub fn join(&self) {
        CURRENT.set(Arc::downgrade(&self.level));
    }

    /// Records this thread only while it does some work.
    pub fn during<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Weak<Level>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }
        let _restore = Restore(CURRENT.replace(Arc::downgrade(&self.level)));
        work()
    }

    /// Adds the gradient of the sum of the target's elements to each leaf's, and frees the target's record.
    pub fn backward(&self, target: &Tensor) -> Result<()> {
        if recording() != Some(*self.level) {
            return Err(refusal(
                "backward: this gradient collector records another thread: one from Trainer.newGradientCollector serves several",
            ));
        }
        if Level::innermost() != Level::NONE {
            return Err(refusal("backward: cannot run inside a transformed function: use Transforms.grad"));
        }
        let origin = Origin::of(target, *self.level).ok_or_else(|| {
            refusal("backward: the target was not computed, while this collector was open, from an array that requires a gradient")
        })?;
        walk_back([(origin, ops::repeated_like(1, target)?)], false, |end, gradient| match end {
            End::Leaf(shared) => accumulate(shared, gradient.concrete()?, self.owner),
            End::Argument(_) => {
                Err(Error::Internal("a collector's record reached a transform's argument".into()))
            }
        })
    }
}

fn accumulate(shared: &Shared, term: &Tensor, by: Owner) -> Result<()> {
    let Purpose::Leaf(leaf) = &shared.purpose else { unreachable!("only leaves are watched") };
    let value = shared.peek();
    corten_base::ensure!(
        term.has_type_of(&value),
        "backward",
        "an array was {term:?} when it was used, and is now {value:?}"
    );
    let (term, mut leaf) = (crate::devices::moved(term, value.place())?, leaf.lock());
    let gradient = leaf.gradient(&value)?;
    note_filled(&gradient, by);
    leaf.add(&mut gradient.lock(), &term)
}

fn note_filled(gradient: &Arc<Shared>, by: Owner) {
    let mut filled = FILLED.lock();
    if filled.len() == filled.capacity() {
        filled.retain(|_, each| each.gradient.strong_count() > 0);
    }
    filled.insert(Arc::as_ptr(gradient).addr(), Filled { gradient: Arc::downgrade(gradient), by });
}

/// Clears every gradient that one owner has gathered, and so leaves the others' training alone.
pub fn zero_gradients(owner: Owner) {
    let own: Vec<_> = FILLED.lock().extract_if(|_, each| each.by == owner).collect();
    own.iter().filter_map(|(_, each)| each.gradient.upgrade()).for_each(|gradient| clear(&gradient));
}
