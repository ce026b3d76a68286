//! Mutable places that hold tensors: plain arrays, variables, and the leaves and gradients of training.

use crate::Tensor;
use crate::collector::Leaf;
use crate::transforms::frames::{self, Level};
use corten_base::{Error, Result, ensure};
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;

/// Holds one tensor at a time.
pub struct Cell {
    contents: Contents,
    /// The innermost transform when this was made. Those further in have captured it.
    made_under: Level,
}

enum Contents {
    Own(Tensor),
    Shared(Arc<Shared>),
}

/// A value that several cells, compiled functions or records refer to. It never belongs to a transform.
pub(crate) struct Shared {
    value: Mutex<Tensor>,
    pub purpose: Purpose,
}

pub(crate) enum Purpose {
    Variable(String),
    /// A plain array that a layer keeps up to date, which transforms treat as a variable.
    Statistics,
    Leaf(Mutex<Leaf>),
    Gradient,
}

impl Shared {
    pub fn new(value: Tensor, purpose: Purpose) -> Arc<Shared> {
        Arc::new(Shared { value: Mutex::new(value), purpose })
    }

    pub fn lock(&self) -> MutexGuard<'_, Tensor> {
        self.value.lock()
    }

    /// The stored value, unseen by transforms and collectors.
    pub fn peek(&self) -> Tensor {
        self.lock().clone()
    }

    pub fn replace(&self, value: Tensor) {
        *self.lock() = value;
    }

    pub fn read(self: &Arc<Self>) -> Tensor {
        frames::read(self).unwrap_or_else(|| crate::collector::watch(self))
    }

    pub fn describe(&self) -> String {
        if let Purpose::Variable(name) = &self.purpose {
            format!("the variable '{name}'")
        } else {
            "an array".into()
        }
    }
}

impl Cell {
    #[inline(always)]
    pub fn new(value: Tensor) -> Cell {
        Cell { contents: Contents::Own(value), made_under: Level::innermost() }
    }

    fn sharing(shared: Arc<Shared>) -> Cell {
        Cell { contents: Contents::Shared(shared), made_under: Level::innermost() }
    }

    /// State of a fixed shape and dtype, which transformed functions may read and update.
    pub fn variable(name: String, initial: &Tensor) -> Result<Cell> {
        if initial.settled()?.is_transformed() {
            return Err(Error::Trace(format!(
                "the variable '{name}' cannot start from a traced array: make it outside the transform"
            )));
        }
        if frames::is_staging_above(Level::NONE) {
            return Err(Error::Trace(format!(
                "the variable '{name}' would be made once, not on each call: make it outside compile and checkpoint"
            )));
        }
        Ok(Cell::sharing(Shared::new(initial.clone(), Purpose::Variable(name))))
    }

    /// Lets a function that is being traced for later see and make updates of this captured array.
    pub fn hold_statistics(&mut self) {
        if let Contents::Own(value) = &self.contents
            && value.tracer().is_none()
            && frames::is_staging_above(self.made_under)
        {
            self.contents = Contents::Shared(Shared::new(value.clone(), Purpose::Statistics));
        }
    }

    /// The value as this thread's transforms and collector see it.
    #[inline]
    pub fn read(&self) -> Tensor {
        match &self.contents {
            Contents::Own(value) => value.clone(),
            Contents::Shared(shared) => shared.read(),
        }
    }

    /// The value, if it is plain and so small that an operation on it may keep other threads waiting.
    #[inline(always)]
    pub fn tiny(&self) -> Option<&Tensor> {
        match &self.contents {
            Contents::Own(value) if value.size() <= 64 && value.is_dense() => Some(value),
            _ => None,
        }
    }

    /// A tensor of the value's shape and dtype. Unlike a read, this leaves a leaf's gradient alone.
    #[inline]
    pub fn peek(&self) -> Tensor {
        match &self.contents {
            Contents::Own(value) => value.clone(),
            Contents::Shared(shared) => shared.peek(),
        }
    }

    /// See [`Tensor::freeze`].
    pub fn freeze(&mut self) {
        match &mut self.contents {
            Contents::Own(value) => *value = value.freeze(),
            Contents::Shared(shared) => {
                let mut value = shared.lock();
                *value = value.freeze();
            }
        }
    }

    /// Ends the cell, giving what [`Cell::peek`] would.
    #[inline(always)]
    pub fn into_value(self) -> Tensor {
        match self.contents {
            Contents::Own(value) => value,
            Contents::Shared(shared) => shared.peek(),
        }
    }

    /// Changes the value. After an error it is as it was.
    #[inline]
    pub fn update(&mut self, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        match &mut self.contents {
            Contents::Own(value) if self.made_under >= Level::innermost() => change(value),
            _ => self.update_with_care(change),
        }
    }

    fn update_with_care(&mut self, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        if let Contents::Shared(shared) = &self.contents {
            let is_state = match shared.purpose {
                Purpose::Variable(_) => true,
                Purpose::Statistics => Level::innermost() != Level::NONE,
                _ => false,
            };
            if is_state {
                let (old, mut new) = (shared.peek(), shared.read());
                change(&mut new)?;
                ensure!(
                    new.has_type_of(&old),
                    "set",
                    "{} is {old:?}, so it cannot take {new:?}",
                    shared.describe()
                );
                let mut kept = old;
                crate::devices::replace(&mut kept, new.settled()?.clone())?;
                frames::write(shared.clone(), kept);
                return Ok(());
            }
            if Level::innermost() == Level::NONE {
                // Updates of leaves and gradients are not recorded, unless that would cut a record in two.
                let mut value = shared.lock();
                let is_recorded = value.tracer().is_some() && value.level().is_running();
                change(&mut value)?;
                if !is_recorded {
                    *value = value.concrete()?.clone();
                }
                return Ok(());
            }
        }
        let is_own = matches!(self.contents, Contents::Own(_));
        let outside = if is_own { self.made_under } else { Level::NONE };
        check_not_staging(outside)?;
        let mut value = self.peek();
        change(&mut value)?;
        if value.is_transformed() && value.level() > outside {
            return Err(Error::Trace(
                "cannot store a traced value in an array from outside the transformed function: return it, or use a Variable".into(),
            ));
        }
        match &mut self.contents {
            Contents::Own(own) => *own = value,
            Contents::Shared(shared) => shared.replace(value.concrete()?.clone()),
        }
        Ok(())
    }

    /// Changes the plain values of distinct cells together, without recording.
    pub(crate) fn update_together(
        op: &'static str,
        cells: &mut [&mut Cell],
        change: impl FnOnce(&mut [&mut Tensor]) -> Result<()>,
    ) -> Result<()> {
        check_not_staging(Level::NONE)?;
        let (mut own, mut shared) = (Vec::new(), Vec::new());
        for (position, cell) in cells.iter_mut().enumerate() {
            match &mut cell.contents {
                Contents::Own(value) => own.push((position, value)),
                Contents::Shared(each) => shared.push((position, &*each)),
            }
        }
        // Locks are always taken in one order.
        shared.sort_by_key(|(_, each)| Arc::as_ptr(each));
        ensure!(
            shared.windows(2).all(|pair| !Arc::ptr_eq(pair[0].1, pair[1].1)),
            op,
            "an array is given twice"
        );
        let mut guards: Vec<_> = shared.iter().map(|(position, each)| (*position, each.lock())).collect();
        own.extend(guards.iter_mut().map(|(position, guard)| (*position, &mut **guard)));
        own.sort_by_key(|(position, _)| *position);
        change(&mut own.into_iter().map(|(_, value)| value).collect::<Vec<_>>())
    }

    /// Makes this a leaf whose gradient collectors gather, or stops that.
    pub fn set_requires_gradient(&mut self, required: bool) -> Result<()> {
        const OP: &str = "setRequiresGradient";
        let value = self.peek();
        ensure!(
            !required || value.dtype().is_inexact(),
            OP,
            "only floats and complex numbers have gradients, not {}",
            value.dtype()
        );
        match self.leaf() {
            Some((_, leaf)) => leaf.lock().is_wanted = required,
            None if !required => {}
            None if value.is_transformed() => {
                return Err(Error::Trace(format!(
                    "{OP}: a traced array cannot collect a gradient: use Transforms.grad, and initialize blocks and copy their parameters outside the transform"
                )));
            }
            None => {
                ensure!(
                    !matches!(&self.contents, Contents::Shared(shared) if !matches!(shared.purpose, Purpose::Statistics)),
                    OP,
                    "a gradient cannot have a gradient of its own: duplicate it first"
                );
                self.contents = Contents::Shared(Shared::new(value, Purpose::Leaf(Mutex::new(Leaf::new()))));
            }
        }
        Ok(())
    }

    pub(crate) fn leaf(&self) -> Option<(&Shared, &Mutex<Leaf>)> {
        let Contents::Shared(shared) = &self.contents else { return None };
        if let Purpose::Leaf(leaf) = &shared.purpose { Some((shared, leaf)) } else { None }
    }

    /// Another cell on this leaf's gradient.
    pub fn gradient(&self) -> Result<Cell> {
        let (shared, leaf) = self
            .leaf()
            .ok_or_else(|| Error::Trace("getGradient: call setRequiresGradient(true) first".into()))?;
        let value = shared.peek();
        leaf.lock().gradient(&value).map(Cell::sharing)
    }
}

/// A program would not repeat the update.
fn check_not_staging(made_under: Level) -> Result<()> {
    if frames::is_staging_above(made_under) {
        let message = "cannot change a captured array while a function is traced for compile, checkpoint, a loop or a branch: use a Variable";
        return Err(Error::Trace(message.into()));
    }
    Ok(())
}
