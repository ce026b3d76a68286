//! Freeing arrays, and accounting for their memory.

use crate::java::codes::{Code, NO_REMAINS, REMAINS_SIZE_BITS};
use crate::registry::{self, Entry, Handle};
use corten::runtime::{self, Gpu};
use corten::{Device, Result, Tensor, invalid};

/// What `Remains.java` reads: a byte of dtype, a byte of rank plus one, and the sizes if they fit equal shares of
/// the other bits.
#[inline]
fn remains(x: &Tensor) -> i64 {
    let (width, dtype) = (REMAINS_SIZE_BITS / x.rank().max(1) as u8, i64::from(x.dtype().code()));
    if x.shape().iter().any(|&size| size >> width != 0) {
        return dtype;
    }
    let sizes = x.shape().iter().fold(0, |packed, &size| packed << width | size as i64);
    sizes << (64 - REMAINS_SIZE_BITS) | (x.rank() as i64 + 1) << 8 | dtype
}

/// Logical CPUs share the CPU's memory.
fn figure(device: Device, of_cpu: fn() -> usize, of_gpu: fn(&Gpu) -> usize) -> Result<i64> {
    Ok(if let Device::Gpu(ordinal) = device { of_gpu(Gpu::get(ordinal)?) } else { of_cpu() } as i64)
}

natives! {
    /// Returns the bits of `Remains`. A stale handle is ignored.
    fn close(array: i64) -> i64 {
        Ok(match Handle(array as u64).take() {
            Ok(Entry::Array(cell)) => {
                let value = cell.into_value();
                let remains = remains(&value);
                value.discard();
                remains
            }
            _ => NO_REMAINS,
        })
    }

    fn liveArrays() -> i64 { Ok(registry::live_count() as i64) }
    fn liveBytes(device: Device) -> i64 { figure(device, runtime::live_bytes, Gpu::live_bytes) }
    fn cachedBytes(device: Device) -> i64 { figure(device, runtime::cached_bytes, Gpu::cached_bytes) }
    fn peakBytes(device: Device) -> i64 { figure(device, runtime::peak_bytes, Gpu::peak_bytes) }
    fn memoryLimit(device: Device) -> i64 { figure(device, runtime::memory_limit, Gpu::limit) }

    /// On every device together.
    fn allLiveBytes() -> i64 { Ok((runtime::live_bytes() + Gpu::opened().map(Gpu::live_bytes).sum::<usize>()) as i64) }

    fn resetPeak() -> () {
        runtime::reset_peak();
        Gpu::opened().for_each(Gpu::reset_peak);
        Ok(())
    }

    fn setMemoryLimit(device: Device, bytes: i64) -> () {
        let bytes = usize::try_from(bytes).map_err(|_| invalid!("memory limit", "{bytes} is negative"))?;
        match device {
            Device::Gpu(ordinal) => Gpu::get(ordinal)?.set_limit(bytes),
            _ => runtime::set_memory_limit(bytes),
        }
        Ok(())
    }

    fn releaseCache() -> () {
        runtime::release_cache();
        Gpu::opened().try_for_each(Gpu::release_cache)
    }

    /// An address and a size for each.
    fn buffers(array: i64) -> Vec<i64> {
        let buffers = Handle(array as u64).peek().map(|x| x.buffers()).unwrap_or_default();
        Ok(buffers.into_iter().flatten().map(|number| number as i64).collect())
    }
}
