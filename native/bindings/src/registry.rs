//! Handles, which name cells that hold tensors, and the few other objects that Java keeps.
//!
//! A handle is a slot's index plus the generation in which it was issued. Closing bumps the generation, so a
//! stale, doubly closed or invented handle is an error. Each slot has its own lock, slots never move, and each
//! thread keeps its own free ones, so threads that work on different arrays share nothing.

use corten::runtime::Account;
use corten::{Cell, Error, Result, Tensor, ensure};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

type Slot = crate::slot::Slot<Entry>;
type Guard<'a> = crate::slot::Guard<'a, Entry>;

/// Slots that move between a thread and the common stock at once.
const BATCH: usize = 64;

/// What an open handle counts as: its slot, and its place in a list once it is free.
const HANDLE_BYTES: usize = size_of::<Slot>() + size_of::<u32>();

/// Segment `n` has `BATCH << n` slots, so indices stay within 32 bits.
static SEGMENTS: [OnceCell<Box<[Slot]>>; 26] = [const { OnceCell::new() }; 26];

static STOCK: Mutex<Stock> = Mutex::new(Stock { free: Vec::new(), never_used: 0 });

thread_local! {
    static FREE: RefCell<FreeSlots> = RefCell::default();
}

/// Never zero, which stands for a null array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub u64);

pub(crate) enum Entry {
    Array(Cell),
    Object(Arc<dyn Any + Send + Sync>),
}

struct Stock {
    free: Vec<u32>,
    never_used: usize,
}

#[derive(Default)]
struct FreeSlots {
    indices: Vec<u32>,
    account: Account,
}

impl FreeSlots {
    #[inline(always)]
    fn take_quickly(&mut self) -> Option<u32> {
        if !self.indices.is_empty() && self.account.try_spend(HANDLE_BYTES) {
            self.indices.pop()
        } else {
            None
        }
    }

    #[cold]
    fn take(&mut self) -> Result<u32> {
        let index = self
            .account
            .spend(HANDLE_BYTES)
            .and_then(|()| self.indices.pop().map_or_else(|| self.refill(), Ok));
        index.inspect_err(|_| self.account.refund(HANDLE_BYTES))
    }

    /// Takes a batch from the stock, and returns one of its slots.
    #[cold]
    fn refill(&mut self) -> Result<u32> {
        let mut stock = STOCK.lock();
        if stock.free.is_empty() {
            let first = stock.never_used;
            let (segment, _) = locate(first);
            let cell = SEGMENTS.get(segment).ok_or_else(|| Error::Internal("too many live arrays".into()))?;
            cell.get_or_try_init(|| new_segment(BATCH << segment))?;
            stock.free.extend((first..first + BATCH).rev().map(|index| index as u32));
            stock.never_used += BATCH;
        }
        let kept = stock.free.len().saturating_sub(BATCH);
        self.indices.extend(stock.free.drain(kept..));
        Ok(self.indices.pop().expect("just refilled"))
    }

    #[inline(always)]
    fn push(&mut self, index: u32) {
        self.indices.push(index);
        if self.indices.len() > 4 * BATCH {
            self.spill();
        }
    }

    #[cold]
    fn spill(&mut self) {
        STOCK.lock().free.extend(self.indices.drain(..2 * BATCH));
    }
}

impl Drop for FreeSlots {
    fn drop(&mut self) {
        STOCK.lock().free.append(&mut self.indices);
    }
}

fn new_segment(len: usize) -> Result<Box<[Slot]>> {
    let mut slots = Vec::new();
    let bytes = (len * size_of::<Slot>()) as u128;
    slots.try_reserve_exact(len).map_err(|_| corten::runtime::out_of_memory(bytes, "the system refused"))?;
    slots.resize_with(len, || Slot::empty(1));
    Ok(slots.into())
}

/// The segment of a slot, and its position there.
#[inline(always)]
fn locate(index: usize) -> (usize, usize) {
    let segment = (index / BATCH + 1).ilog2() as usize;
    (segment, index + BATCH - (BATCH << segment))
}

#[inline(always)]
fn slot(index: u32) -> Option<&'static Slot> {
    let (segment, position) = locate(index as usize);
    SEGMENTS.get(segment)?.get()?.get(position)
}

/// Works on the thread's free slots, or on a passing set while the thread is exiting.
#[inline(always)]
fn with_free<R>(work: impl Fn(&mut FreeSlots) -> R) -> R {
    #[cold]
    fn while_exiting<R>(work: impl Fn(&mut FreeSlots) -> R) -> R {
        work(&mut FreeSlots::default())
    }
    FREE.try_with(
        #[inline(always)]
        |free| work(&mut free.borrow_mut()),
    )
    .unwrap_or_else(|_| while_exiting(work))
}

impl Handle {
    #[inline(always)]
    pub fn new(tensor: Tensor) -> Result<Handle> {
        Handle::of_cell(Cell::new(tensor))
    }

    #[inline(always)]
    pub fn of_cell(cell: Cell) -> Result<Handle> {
        Handle::open(Entry::Array(cell))
    }

    pub fn of_object(object: impl Any + Send + Sync) -> Result<Handle> {
        Handle::open(Entry::Object(Arc::new(object)))
    }

    /// Closes the earlier handles if one cannot be opened.
    pub fn all(mut opening: impl Iterator<Item = Result<Handle>>) -> Result<Vec<Handle>> {
        let mut handles = Vec::new();
        let outcome = opening.try_for_each(|handle| handle.map(|handle| handles.push(handle)));
        outcome.inspect_err(|_| handles.iter().for_each(|handle| drop(handle.close()))).map(|()| handles)
    }

    #[inline(always)]
    fn open(entry: Entry) -> Result<Handle> {
        let index = match with_free(
            #[inline(always)]
            |free| free.take_quickly(),
        ) {
            Some(index) => index,
            None => with_free(FreeSlots::take)?,
        };
        // SAFETY: an empty slot is in one list of free slots, from which this one was just taken.
        let generation = unsafe { slot(index).expect("free slots exist").fill(entry) };
        Ok(Handle(u64::from(generation) << 32 | u64::from(index)))
    }

    #[inline(always)]
    fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    fn lock(self) -> Result<Guard<'static>> {
        match slot(self.0 as u32).and_then(|slot| slot.lock(self.generation())) {
            Some(guard) => Ok(guard),
            None => Err(Error::StaleHandle(self.0)),
        }
    }

    /// The present value, which stays alive whatever happens to the handle afterwards.
    #[inline(always)]
    pub fn get(self) -> Result<Tensor> {
        self.with_cell(|cell| Ok(cell.read()))
    }

    /// See [`Cell::peek`].
    pub fn peek(self) -> Result<Tensor> {
        self.with_cell(|cell| Ok(cell.peek()))
    }

    /// Works under the slot's lock, so `work` must not use any handle.
    #[inline(always)]
    pub fn with_cell<R>(self, work: impl FnOnce(&mut Cell) -> Result<R>) -> Result<R> {
        work(self.cell(&mut self.lock()?)?)
    }

    #[inline(always)]
    fn cell<'a>(self, guard: &'a mut Guard) -> Result<&'a mut Cell> {
        if let Entry::Array(cell) = guard.value() { Ok(cell) } else { Err(Error::StaleHandle(self.0)) }
    }

    pub fn object<T: Any + Send + Sync>(self) -> Result<Arc<T>> {
        let object = if let Entry::Object(object) = self.lock()?.value() {
            object.clone().downcast().ok()
        } else {
            None
        };
        object.ok_or(Error::StaleHandle(self.0))
    }

    /// Changes the value under the cell's lock. `change` must not use any handle.
    #[inline(always)]
    pub fn update(self, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        self.with_cell(|cell| cell.update(change))
    }

    #[inline(always)]
    pub fn close(self) -> Result<()> {
        self.take().map(drop)
    }

    /// Closes the handle, and returns what it named for the caller to drop outside the lock.
    #[inline(always)]
    pub(crate) fn take(self) -> Result<Entry> {
        Ok(self.retire(self.lock()?))
    }

    #[inline(always)]
    fn retire(self, guard: Guard) -> Entry {
        let entry = guard.take();
        with_free(
            #[inline(always)]
            |free| {
                free.account.refund(HANDLE_BYTES);
                // A slot that has used up its generations is retired, so no handle is ever issued twice.
                if self.generation() < u32::MAX {
                    free.push(self.0 as u32);
                }
            },
        );
        entry
    }

    /// Works on two values, which are one and the same if the handles are. Tiny arrays are used under their
    /// locks, which saves the four atomic instructions of sharing them.
    #[inline(always)]
    pub fn combine<R>(self, other: Handle, work: impl FnOnce(&Tensor, &Tensor) -> Result<R>) -> Result<R> {
        let mut own = self.lock()?;
        let cell = self.cell(&mut own)?;
        // Never waiting for a second lock is what rules out a deadlock.
        let mut second = cell.tiny().and_then(|_| slot(other.0 as u32)?.try_lock(other.generation()).ok());
        let shared;
        let (a, b) = match (cell.tiny(), second.as_mut().and_then(|guard| other.cell(guard).ok()?.tiny())) {
            (Some(a), Some(b)) => (a, b),
            _ => {
                drop(second);
                let a = cell.read();
                drop(own);
                shared = (if other == self { a.clone() } else { other.get()? }, a);
                (&shared.1, &shared.0)
            }
        };
        work(a, b)
    }

    /// Takes over the other handle's value and closes that handle, in one step.
    pub fn intern(self, other: Handle) -> Result<()> {
        ensure!(self != other, "intern", "an array is given twice");
        let (mut own, mut source) = if (self.0 as u32) < other.0 as u32 {
            (self.lock()?, other.lock()?)
        } else {
            let source = other.lock()?;
            (self.lock()?, source)
        };
        let value = other.cell(&mut source)?.read();
        self.cell(&mut own)?.update(|own| corten::devices::take_over(own, value))?;
        drop(own);
        drop(other.retire(source));
        Ok(())
    }
}

/// Works under the locks of several slots, which are always taken in one order.
pub fn with_cells(
    op: &'static str,
    handles: &[Handle],
    work: impl FnOnce(&mut [&mut Cell]) -> Result<()>,
) -> Result<()> {
    let mut order: Vec<usize> = (0..handles.len()).collect();
    order.sort_by_key(|&position| handles[position].0 as u32);
    ensure!(
        (1..handles.len()).all(|at| !handles[..at].contains(&handles[at])),
        op,
        "an array is given twice"
    );
    let mut guards = order
        .into_iter()
        .map(|position| Ok((position, handles[position].lock()?)))
        .collect::<Result<Vec<_>>>()?;
    guards.sort_by_key(|(position, _)| *position);
    work(
        &mut guards
            .iter_mut()
            .map(|(position, guard)| handles[*position].cell(guard))
            .collect::<Result<Vec<_>>>()?,
    )
}

/// For when nobody is left to use a handle.
pub fn close_all() {
    for (index, slot) in SEGMENTS.iter().filter_map(OnceCell::get).flatten().enumerate() {
        let _ = Handle(u64::from(slot.generation()) << 32 | index as u64).close();
    }
}

/// The number of open handles, found by looking at every slot so that opening one counts nothing.
pub fn live_count() -> usize {
    SEGMENTS.iter().filter_map(OnceCell::get).flatten().filter(|slot| slot.is_open()).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use corten::{BinaryOp, DType, Scalar, ops};
    use std::thread;

    fn open(value: i64) -> Handle {
        Handle::new(Tensor::scalar(value, DType::I64).unwrap()).unwrap()
    }

    fn read(handle: Handle) -> Result<Scalar> {
        handle.get()?.item()
    }

    #[test]
    fn a_closed_handle_stays_stale_when_its_slot_is_reused() {
        let first = open(1);
        let kept = first.get().unwrap();
        first.close().unwrap();
        let second = open(2);
        assert_eq!(first.0 as u32, second.0 as u32);
        assert!(matches!(read(first), Err(Error::StaleHandle(_))));
        assert!(matches!(first.close(), Err(Error::StaleHandle(_))));
        assert_eq!((kept.item().unwrap(), read(second).unwrap()), (Scalar::Int(1), Scalar::Int(2)));
    }

    #[test]
    fn invented_handles_are_errors() {
        for invented in [0, 1, u64::MAX, 1 << 32 | 0xffff_ffff, 1 << 32 | 1 << 30, 0xdead_beef_0000_0000] {
            assert!(matches!(read(Handle(invented)), Err(Error::StaleHandle(_))), "{invented:#x}");
        }
    }

    #[test]
    fn a_slot_is_retired_after_its_last_generation() {
        let index = open(1).0 as u32;
        slot(index).unwrap().skip_to(u32::MAX);
        let last = Handle(u64::from(u32::MAX) << 32 | u64::from(index));
        last.close().unwrap();
        assert_ne!(open(2).0 as u32, index);
        assert!(read(last).is_err());
    }

    #[test]
    fn handles_work_across_threads_and_segments() {
        let handles: Vec<Handle> = thread::spawn(|| (0..5000).map(open).collect()).join().unwrap();
        let close_all = || {
            let take = |handle: &Handle| handle.get().and_then(|tensor| handle.close().map(|()| tensor)).ok();
            let closed = (0..).zip(&handles).filter_map(|(value, handle)| Some((value, take(handle)?)));
            closed.inspect(|(value, tensor)| assert_eq!(tensor.item().unwrap(), Scalar::Int(*value))).count()
        };
        let closed = thread::scope(|scope| {
            [scope.spawn(close_all), scope.spawn(close_all)].map(|t| t.join().unwrap())
        });
        assert_eq!(closed[0] + closed[1], handles.len());
    }

    #[test]
    fn racing_updates_and_reads_lose_nothing() {
        let counter = open(0);
        let count = || {
            for _ in 0..5000 {
                let seen = counter.get().unwrap();
                let before = seen.item().unwrap();
                counter.update(|value| ops::binary_in_place(BinaryOp::Add, value, 1.into(), false)).unwrap();
                assert_eq!(seen.item().unwrap(), before);
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(count))));
        assert_eq!(read(counter).unwrap(), Scalar::Int(20_000));
    }
}
