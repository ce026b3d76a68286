//! Other forms of a buffer's values, kept beside it so that kernels need not make them again.

use crate::simd::isa::Present;
use corten_base::{DType, Layout, Result};
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

const MOST_ENTRIES: usize = 64;

/// An operand counts as constant from this use on. Backward passes often use one twice.
const CONSTANT_FROM: usize = 3;

/// For the forms of all such operands together.
const MOST_CONSTANT_BYTES: usize = 256 << 20;

static CONSTANT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Most recently used last.
type Slot = Mutex<Vec<Entry>>;

/// Every slot that was ever filled, so that memory pressure can empty them.
static SLOTS: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// For the float tile.
    Panels {
        dtype: DType,
        isa: Present,
    },
    /// For the dot-product instructions: of a plain right operand, and of a layer's weight.
    WordPanels {
        per_word: usize,
        width: usize,
    },
    Words {
        per_word: usize,
        width: usize,
    },
    /// For channels-last convolutions: each group's panels, a few filters as rows, and depthwise filters by tap.
    PixelPanels {
        dtype: DType,
        isa: Present,
        groups: usize,
    },
    PixelRows {
        dtype: DType,
    },
    /// For a quantized network: what each filter's integers stand for, and their panels.
    FilterSteps,
    PixelWords {
        isa: Present,
    },
    Taps {
        dtype: DType,
    },
    /// Panels for tiles that read squares of a side.
    Winograd {
        dtype: DType,
        isa: Present,
        side: usize,
        is_reversed: bool,
    },
    /// An FFT's plan, and the number of rows at which its way changes. They belong to no buffer.
    Fourier {
        isa: Present,
        inverse: bool,
        of_pairs: bool,
        is_lanewise: bool,
    },
    FewestAbreast {
        isa: Present,
        has_columns: bool,
    },
}

/// A form of one view of the buffer.
#[derive(Clone, PartialEq)]
pub(crate) struct Key {
    pub form: Form,
    pub dtype: DType,
    pub layout: Layout,
}

impl Key {
    /// The elements that the form holds again.
    fn size(&self) -> usize {
        if self.form == Form::FilterSteps { 0 } else { self.layout.size() }
    }
}

struct Entry {
    key: Key,
    uses: usize,
    value: Option<Arc<dyn Any + Send + Sync>>,
    allowance: Option<Allowance>,
}

/// A share of [`MOST_CONSTANT_BYTES`].
struct Allowance(usize);

impl Allowance {
    fn new(bytes: usize) -> Option<Allowance> {
        let fits = |taken: usize| taken.checked_add(bytes).filter(|&total| total <= MOST_CONSTANT_BYTES);
        CONSTANT_BYTES.fetch_update(Relaxed, Relaxed, fits).ok().map(|_| Allowance(bytes))
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        CONSTANT_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// When a form is worth making and keeping.
#[derive(Clone, Copy)]
pub(crate) enum Keep {
    /// A weight is expected again.
    AtOnce,
    /// Once the operand has come back unchanged, if there is room for so many bytes.
    IfConstant { bytes: usize },
}

/// The forms of one buffer. Its owner replaces this with a new one whenever it writes.
#[derive(Default)]
pub struct Derived(OnceBox<Arc<Slot>>);

impl Derived {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    /// The kept form, or else a new one if it is worth keeping. Older forms go until the views that have one cover no
    /// more than the buffer's `len` elements.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        (key, len): (Key, usize),
        keep: Keep,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Option<Arc<T>>> {
        let slot = self.0.get_or_init(|| Box::new(new_slot()));
        let (uses, kept) = with_entry(&mut slot.lock(), &key, |entry| {
            entry.uses = entry.uses.saturating_add(1);
            (entry.uses, entry.value.clone())
        });
        if let Some(value) = kept.and_then(|value| value.downcast().ok()) {
            return Ok(Some(value));
        }
        let allowance = match keep {
            Keep::AtOnce => None,
            Keep::IfConstant { bytes } => {
                match (uses >= CONSTANT_FROM).then(|| Allowance::new(bytes)).flatten() {
                    None => return Ok(None),
                    granted => granted,
                }
            }
        };
        // Made outside the lock: allocating may evict, which takes it.
        let value = Arc::new(make()?);
        let (mut entries, mut covered) = (slot.lock(), key.size());
        with_entry(&mut entries, &key, |entry| {
            entry.value = Some(value.clone());
            entry.allowance = allowance;
        });
        for older in entries.iter_mut().rev().skip(1).filter(|entry| entry.value.is_some()) {
            covered = covered.saturating_add(older.key.size());
            if covered > len {
                (older.uses, older.value, older.allowance) = (0, None, None);
            }
        }
        Ok(Some(value))
    }
}

fn with_entry<R>(entries: &mut Vec<Entry>, key: &Key, work: impl FnOnce(&mut Entry) -> R) -> R {
    match entries.iter().rposition(|entry| entry.key == *key) {
        Some(at) => entries[at..].rotate_left(1),
        None => entries.push(Entry { key: key.clone(), uses: 0, value: None, allowance: None }),
    }
    entries.drain(..entries.len().saturating_sub(MOST_ENTRIES));
    work(entries.last_mut().expect("just put there"))
}

fn new_slot() -> Arc<Slot> {
    let slot = Arc::default();
    let mut slots = SLOTS.lock();
    if slots.len() == slots.capacity() {
        slots.retain(|each| each.strong_count() > 0);
        // Or the next slot would sweep again.
        let live = slots.len();
        slots.reserve(live);
    }
    slots.push(Arc::downgrade(&slot));
    slot
}

pub(super) fn evict_all() {
    for slot in SLOTS.lock().iter().filter_map(Weak::upgrade) {
        slot.lock().clear();
    }
}
