//! Data derived from a buffer and kept beside it, such as a weight packed for the GEMM.

use corten_base::Result;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use std::any::Any;
use std::sync::{Arc, Weak};

type Slot = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

/// Every slot that was ever filled, so that memory pressure can empty them.
static SLOTS: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

/// Holds one derived value. The buffer's owner replaces this with a new one whenever it writes.
#[derive(Default)]
pub struct Derived(OnceBox<Arc<Slot>>);

impl Derived {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    /// The kept value if it still `fits`, otherwise a new one, which takes its place.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        fits: impl FnOnce(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let slot = self.0.get_or_init(|| Box::new(new_slot()));
        let kept = slot.lock().clone().and_then(|value| value.downcast().ok());
        if let Some(value) = kept.filter(|value| fits(value)) {
            return Ok(value);
        }
        // Made outside the lock: allocating may evict, which takes it.
        let value = Arc::new(make()?);
        *slot.lock() = Some(value.clone());
        Ok(value)
    }
}

fn new_slot() -> Arc<Slot> {
    let slot = Arc::default();
    let mut slots = SLOTS.lock();
    if slots.len() == slots.capacity() {
        slots.retain(|each| each.strong_count() > 0);
    }
    slots.push(Arc::downgrade(&slot));
    slot
}

pub(super) fn evict_all() {
    for slot in SLOTS.lock().iter().filter_map(Weak::upgrade) {
        slot.lock().take();
    }
}
