//! What the machine can back. Linux grants more than that, and kills the process that touches it.

use parking_lot::Mutex;
use std::time::{Duration, Instant};

/// Left for the JVM and for allocations that are not counted.
const RESERVE: usize = 64 << 20;

/// One measurement covers this share of what it found, as other threads and processes allocate too.
const SHARE: usize = 32;
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Bytes that may be taken without measuring again, and since when.
static ALLOWANCE: Mutex<Option<(usize, Instant)>> = Mutex::new(None);

/// The memory and swap of the machine or its container: in all, and available.
#[cfg(target_os = "linux")]
fn measure() -> Option<(usize, usize)> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let (mut total, mut available) =
        (system.total_memory() + system.total_swap(), system.available_memory() + system.free_swap());
    // Without /proc the figures are zero.
    if total == 0 {
        return None;
    }
    if let Some(container) = system.cgroup_limits().filter(|own| own.total_memory < system.total_memory()) {
        total = container.total_memory;
        available = available.min(total.saturating_sub(container.rss));
    }
    Some((total as usize, available as usize))
}

/// Other systems refuse an allocation, or swap.
#[cfg(not(target_os = "linux"))]
fn measure() -> Option<(usize, usize)> {
    None
}

pub(super) fn total() -> Option<usize> {
    measure().map(|(total, _)| total)
}

/// Runs `allocate` if the machine has room for `bytes` more, and otherwise returns the room that it has.
///
/// `allocate` is told when it must touch its pages at once, for the next measurement to see them.
pub(super) fn with_room<T>(bytes: usize, allocate: impl FnOnce(bool) -> T) -> Result<T, usize> {
    let mut allowance = ALLOWANCE.lock();
    let left = match allowance.filter(|(left, since)| *left >= bytes && since.elapsed() < TRUSTED_FOR) {
        Some(fresh) => fresh,
        None => match measure().map_or(usize::MAX, |(_, available)| available.saturating_sub(RESERVE)) {
            room if room < bytes => return Err(room),
            room => (room / SHARE, Instant::now()),
        },
    };
    *allowance = Some((left.0.saturating_sub(bytes), left.1));
    if left.0 < bytes {
        return Ok(allocate(true));
    }
    drop(allowance);
    Ok(allocate(false))
}

pub(super) fn past_room(room: usize) -> String {
    format!("the machine has {room} bytes to spare")
}
