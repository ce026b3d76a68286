//! The count of bytes in use, and its limit.

use super::{headers, machine};
use corten_base::{Error, Result};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static LIMIT: LazyLock<AtomicUsize> = LazyLock::new(|| default_limit().into());

fn default_limit() -> usize {
    machine::total().unwrap_or(usize::MAX).min(isize::MAX as usize / 2)
}

/// Bytes held by buffers in use, packed weights included, and by the arrays themselves.
pub fn live_bytes() -> usize {
    buffer_bytes() + headers::bytes()
}

pub(super) fn buffer_bytes() -> usize {
    LIVE.load(Relaxed)
}

/// What the limit still allows.
pub(super) fn room() -> usize {
    limit().saturating_sub(buffer_bytes() + headers::reported_bytes())
}

pub(super) fn past_limit() -> String {
    format!("the limit is {} bytes", limit())
}

/// The most that [`live_bytes`] has been since the last reset.
pub fn peak_bytes() -> usize {
    let live = live_bytes();
    PEAK.fetch_max(live, Relaxed).max(live)
}

pub fn reset_peak() {
    PEAK.store(live_bytes(), Relaxed);
}

/// The most that [`live_bytes`] may become.
pub fn limit() -> usize {
    LIMIT.load(Relaxed)
}

/// The machine's memory is the default, and also the highest limit.
pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes.min(default_limit()), Relaxed);
    super::pool::trim_to_limit();
}

/// Counts the bytes while `obtain` gets them, and afterwards if it succeeds.
#[inline]
pub(super) fn count<T>(bytes: usize, obtain: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    let limit = limit().saturating_sub(headers::reported_bytes());
    let before = LIVE
        .fetch_update(Relaxed, Relaxed, |live| live.checked_add(bytes).filter(|&live| live <= limit))
        .map_err(|_| past_limit())?;
    let obtained = obtain().inspect_err(|_| uncount(bytes))?;
    note_peak(before + bytes);
    Ok(obtained)
}

#[inline]
pub(super) fn note_peak(buffer_bytes: usize) {
    let live = buffer_bytes + headers::reported_bytes();
    if live > PEAK.load(Relaxed) {
        PEAK.fetch_max(live, Relaxed);
    }
}

#[inline]
pub(super) fn uncount(bytes: usize) {
    LIVE.fetch_sub(bytes, Relaxed);
}

#[cold]
pub fn out_of_memory(bytes: u128, cause: impl Into<Box<str>>) -> Error {
    let figures = [live_bytes(), super::cached_bytes(), peak_bytes()];
    Error::OutOfMemory { bytes, cause: cause.into(), figures: figures.into() }
}

/// Fails if this much more would pass the limit or the machine's memory. It is for memory that is about to be
/// taken piece by piece, or by a library that aborts when it gets none.
pub fn check_room(bytes: u128) -> Result<()> {
    const NEGLIGIBLE: u128 = 1 << 20;
    if bytes < NEGLIGIBLE {
        return Ok(());
    }
    let size = usize::try_from(bytes).unwrap_or(usize::MAX);
    super::pool::retrying(bytes, || {
        if size > room() {
            return Err(past_limit());
        }
        machine::with_room(size, |_| ()).map_err(machine::past_room)
    })
}
