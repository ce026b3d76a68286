//! Stream-ordered memory from a pool of the driver's, counted and fallible.

use crate::Gpu;
use crate::driver::{Handle, check};
use corten_base::{Error, Result};
use cudarc::driver::sys::{self, CUmemPool_attribute::*, CUresult};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) struct Memory {
    pool: Handle<sys::CUmemoryPool>,
    total: usize,
    live: AtomicUsize,
    peak: AtomicUsize,
    limit: AtomicUsize,
}

impl Memory {
    /// The pool is Corten's own, so that its setting does not reach other libraries in the process.
    pub fn new(ordinal: usize, device: sys::CUdevice) -> Result<Memory> {
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: device,
            },
            win32SecurityAttributes: std::ptr::null_mut(),
            maxSize: 0,
            usage: 0,
            reserved: [0; _],
        };
        // By default a pool hands its memory back at every wait.
        let (mut pool, mut total, mut kept) = (std::ptr::null_mut(), 0, u64::MAX);
        // SAFETY: each pointer is to a value of the type that the driver expects.
        unsafe {
            check(ordinal, sys::cuDeviceTotalMem_v2(&mut total, device))?;
            check(ordinal, sys::cuMemPoolCreate(&mut pool, &properties))?;
            check(
                ordinal,
                sys::cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut kept).cast()),
            )?;
        }
        Ok(Memory { pool: Handle(pool), total, live: 0.into(), peak: 0.into(), limit: total.into() })
    }
}

impl Gpu {
    pub fn live_bytes(&self) -> usize {
        self.memory.live.load(Relaxed)
    }

    /// What the pool holds beyond the live bytes.
    pub fn cached_bytes(&self) -> usize {
        let (pool, mut reserved) = (self.memory.pool.0, 0u64);
        // SAFETY: the attribute is a 64-bit number. It stays zero if the GPU has failed.
        unsafe {
            sys::cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, (&raw mut reserved).cast())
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
        self.wait()?;
        // SAFETY: the pool is never destroyed.
        self.call(|_| unsafe { sys::cuMemPoolTrimTo(self.memory.pool.0, 0) })
    }

    /// The address of new memory, aligned to 256 bytes, or none if the GPU is full.
    pub(crate) fn obtain(&self, bytes: usize) -> Result<Option<u64>> {
        let mut address = 0;
        self.enter()?;
        // SAFETY: this only writes the address.
        match unsafe { sys::cuMemAllocFromPoolAsync(&mut address, bytes, self.memory.pool.0, self.stream.0) }
        {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            status => check(self.ordinal, status).map(|()| Some(address)),
        }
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
}

impl Buffer {
    pub(crate) fn new(gpu: &'static Gpu, bytes: usize) -> Result<Buffer> {
        let limit = gpu.limit();
        let fitting = |live: usize| live.checked_add(bytes).filter(|&live| bytes == 0 || live <= limit);
        let before = gpu.memory.live.fetch_update(Relaxed, Relaxed, fitting);
        let before = before.map_err(|_| gpu.out_of_memory(bytes, &format!("the limit is {limit} bytes")))?;
        // From here on, a failure takes the bytes off the count again.
        let mut buffer = Buffer { gpu, address: 0, bytes };
        if bytes > 0 {
            buffer.address = match gpu.obtain(bytes)? {
                Some(address) => address,
                None => {
                    gpu.release_cache()?;
                    let Some(address) = gpu.obtain(bytes)? else {
                        drop(buffer);
                        return Err(gpu.out_of_memory(bytes, "the memory is full"));
                    };
                    address
                }
            };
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
        if self.address != 0 {
            // SAFETY: the address is this buffer's own. If the GPU has failed, its next use reports that.
            let _ = self.gpu.call(|stream| unsafe { sys::cuMemFreeAsync(self.address, stream) });
        }
    }
}
