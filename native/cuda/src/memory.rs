//! Stream-ordered memory from a pool of the driver's, counted and fallible.

use crate::Gpu;
use crate::bounds::Bounds;
use crate::nvidia::cuda::{Cuda, PoolAttribute, PoolProperties};
use crate::nvidia::{Handle, SUCCESS, Status};
use corten_base::{Error, Result};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Past this, a kernel takes so long that the driver's own pool is quick enough.
const LARGEST_SPARE: usize = 32 << 20;
const MOST_SPARE_BYTES: usize = 256 << 20;
const MOST_SPARES: usize = 4096;

/// Freed blocks that the driver has not been told of, since that takes as long as a launch. With one stream, whatever
/// used a block is queued before its next owner's work.
#[derive(Default)]
struct Spares {
    by_size: HashMap<usize, Vec<u64>>,
    count: usize,
    bytes: usize,
}

impl Spares {
    fn take(&mut self, bytes: usize) -> Option<u64> {
        let address = self.by_size.get_mut(&bytes)?.pop()?;
        (self.count, self.bytes) = (self.count - 1, self.bytes - bytes);
        Some(address)
    }

    /// Returns all the others if there is no more room.
    fn put(&mut self, bytes: usize, address: u64) -> Option<Spares> {
        let is_full =
            self.count.max(self.by_size.len()) >= MOST_SPARES || self.bytes + bytes > MOST_SPARE_BYTES;
        let evicted = is_full.then(|| std::mem::take(self));
        self.by_size.entry(bytes).or_default().push(address);
        (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
        evicted
    }
}

pub(crate) struct Memory {
    pool: Handle,
    spares: Mutex<Spares>,
    total: usize,
    live: AtomicUsize,
    peak: AtomicUsize,
    limit: AtomicUsize,
}

impl Memory {
    /// The pool is Corten's own, so that its setting does not reach other libraries in the process.
    pub fn new(cuda: &Cuda, device: i32) -> Result<Memory, Status> {
        let check = |status| if status == SUCCESS { Ok(()) } else { Err(status) };
        let (mut pool, mut total) = Default::default();
        // SAFETY: each value has the type that the driver expects.
        unsafe {
            check((cuda.cuDeviceTotalMem_v2)(&mut total, device))?;
            check((cuda.cuMemPoolCreate)(&mut pool, &PoolProperties::on(device)))?;
            // By default a pool hands its memory back at every wait.
            check((cuda.cuMemPoolSetAttribute)(pool, PoolAttribute::ReleaseThreshold, &u64::MAX))?;
        }
        Ok(Memory {
            pool,
            spares: Mutex::default(),
            total,
            live: 0.into(),
            peak: 0.into(),
            limit: total.into(),
        })
    }
}

impl Gpu {
    pub fn live_bytes(&self) -> usize {
        self.memory.live.load(Relaxed)
    }

    /// What the pool holds beyond the live bytes.
    pub fn cached_bytes(&self) -> usize {
        let mut reserved = 0;
        // SAFETY: the attribute is a 64-bit number. It stays zero if the GPU has failed.
        unsafe {
            (self.cuda.cuMemPoolGetAttribute)(self.memory.pool, PoolAttribute::ReservedBytes, &mut reserved)
        };
        (reserved as usize).saturating_sub(self.live_bytes())
    }

    pub fn peak_bytes(&self) -> usize {
        self.memory.peak.load(Relaxed)
    }

    pub fn reset_peak(&self) {
        self.memory.peak.store(self.live_bytes(), Relaxed);
    }

    pub fn limit(&self) -> usize {
        self.memory.limit.load(Relaxed)
    }

    /// The GPU's whole memory is the default, and also the highest limit.
    pub fn set_limit(&self, bytes: usize) {
        self.memory.limit.store(bytes.min(self.memory.total), Relaxed);
    }

    pub fn release_cache(&self) -> Result<()> {
        let spares = std::mem::take(&mut *self.memory.spares.lock());
        self.free_all(spares);
        self.wait()?;
        // SAFETY: the pool is never destroyed.
        self.attempt(|_| unsafe { (self.cuda.cuMemPoolTrimTo)(self.memory.pool, 0) })
    }

    /// The address of new memory, aligned to 256 bytes.
    pub(crate) fn obtain(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: this only writes the address.
        self.call(|stream| unsafe {
            (self.cuda.cuMemAllocFromPoolAsync)(&mut address, bytes, self.memory.pool, stream)
        })
        .map(|()| address)
    }

    /// If the GPU has failed, its next use reports that.
    fn free(&self, address: u64) {
        // SAFETY: callers own the address.
        let _ = self.attempt(|stream| unsafe { (self.cuda.cuMemFreeAsync)(address, stream) });
    }

    fn free_all(&self, spares: Spares) {
        spares.by_size.into_values().flatten().for_each(|address| self.free(address));
    }

    #[cold]
    pub(crate) fn out_of_memory(&self, bytes: usize, cause: &str) -> Error {
        Error::OutOfMemory {
            bytes: bytes as u128,
            cause: format!("on {} {cause}", self.device()).into(),
            figures: [self.live_bytes(), self.cached_bytes(), self.peak_bytes()].into(),
        }
    }
}

/// Memory on a GPU. Work that was launched before it is dropped can still use it.
pub struct Buffer {
    gpu: &'static Gpu,
    address: u64,
    bytes: usize,
    /// Of all its elements, as far as the host knows.
    pub(crate) bounds: Mutex<Option<Bounds>>,
}

impl Buffer {
    pub(crate) fn new(gpu: &'static Gpu, bytes: usize) -> Result<Buffer> {
        let limit = gpu.limit();
        let fitting = |live: usize| live.checked_add(bytes).filter(|&live| bytes == 0 || live <= limit);
        let before = gpu.memory.live.fetch_update(Relaxed, Relaxed, fitting);
        let before = before.map_err(|_| gpu.out_of_memory(bytes, &format!("the limit is {limit} bytes")))?;
        // From here on, a failure takes the bytes off the count again.
        let mut buffer = Buffer { gpu, address: 0, bytes, bounds: Mutex::new(None) };
        if bytes > 0 {
            let spare = gpu.memory.spares.lock().take(bytes);
            match spare.map_or_else(|| gpu.obtain(bytes), Ok) {
                Err(Error::OutOfMemory { .. }) => {
                    drop(buffer);
                    return Err(gpu.out_of_memory(bytes, "the memory is full"));
                }
                address => buffer.address = address?,
            }
        }
        gpu.memory.peak.fetch_max(before + bytes, Relaxed);
        Ok(buffer)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.gpu.memory.live.fetch_sub(self.bytes, Relaxed);
        match self.address {
            0 => {}
            address if self.bytes > LARGEST_SPARE => self.gpu.free(address),
            address => {
                let evicted = self.gpu.memory.spares.lock().put(self.bytes, address);
                evicted.into_iter().for_each(|spares| self.gpu.free_all(spares));
            }
        }
    }
}
