//! The count of bytes in use, and its limit.

use super::machine;
use corten_base::{Error, Result};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static LIMIT: LazyLock<AtomicUsize> = LazyLock::new(|| default_limit().into());

fn default_limit() -> usize {
    machine::total().unwrap_or(usize::MAX).min(isize::MAX as usize / 2)
}

/// Bytes held by buffers in use, packed weights included. Buffers of 64 bytes or less are not counted.
pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

/// The most that [`live_bytes`] has been since the last reset.
pub fn peak_bytes() -> usize {
    PEAK.load(Relaxed).max(live_bytes())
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
    let limit = limit();
    let before = LIVE
        .fetch_update(Relaxed, Relaxed, |live| live.checked_add(bytes).filter(|&live| live <= limit))
        .map_err(|_| format!("the limit is {limit} bytes"))?;
    let obtained = obtain().inspect_err(|_| uncount(bytes))?;
    if before + bytes > PEAK.load(Relaxed) {
        PEAK.fetch_max(before + bytes, Relaxed);
    }
    Ok(obtained)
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
        if size > limit().saturating_sub(live_bytes()) {
            return Err(format!("the limit is {} bytes", limit()));
        }
        machine::with_room(size, |_| ()).map_err(|room| format!("the machine has {room} bytes to spare"))
    })
}
