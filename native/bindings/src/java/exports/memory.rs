//! Freeing arrays, and accounting for their memory.

use crate::registry::{self, Entry, Handle};
use corten::{Tensor, invalid, runtime};

/// What `Remains.java` reads: a byte of dtype, a byte of rank plus one, and the sizes if they fit equal shares of
/// the other 48 bits.
#[inline]
fn remains(x: &Tensor) -> i64 {
    let (width, dtype) = (48 / x.rank().max(1) as u8, x.dtype() as i64);
    if x.shape().iter().any(|&size| size >> width != 0) {
        return dtype;
    }
    let sizes = x.shape().iter().fold(0, |packed, &size| packed << width | size as i64);
    sizes << 16 | (x.rank() as i64 + 1) << 8 | dtype
}

natives! {
    fn close(array: i64) -> i64 {
        Ok(match Handle(array as u64).take() {
            Ok(Entry::Array(cell)) => {
                let value = cell.into_value();
                let remains = remains(&value);
                value.discard();
                remains
            }
            _ => -1,
        })
    }

    fn liveArrays() -> i64 { Ok(registry::live_count() as i64) }
    fn liveBytes() -> i64 { Ok(runtime::live_bytes() as i64) }
    fn cachedBytes() -> i64 { Ok(runtime::cached_bytes() as i64) }
    fn peakBytes() -> i64 { Ok(runtime::peak_bytes() as i64) }
    fn resetPeak() -> () { runtime::reset_peak(); Ok(()) }
    fn memoryLimit() -> i64 { Ok(runtime::memory_limit() as i64) }
    fn setMemoryLimit(bytes: i64) -> () {
        let bytes = usize::try_from(bytes).map_err(|_| invalid!("memory limit", "{bytes} is negative"))?;
        runtime::set_memory_limit(bytes);
        Ok(())
    }
    fn releaseCache() -> () { runtime::release_cache(); Ok(()) }

    fn buffers(array: i64) -> Vec<i64> {
        let buffers = Handle(array as u64).peek().map(|x| x.buffers()).unwrap_or_default();
        Ok(buffers.into_iter().flatten().map(|number| number as i64).collect())
    }
}
