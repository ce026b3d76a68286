//! The driver.

use super::{Handle, SUCCESS, Status, functions};
use std::ffi::{CStr, c_char, c_void};

pub(crate) const OUT_OF_MEMORY: Status = 2;
pub(crate) const STUB_LIBRARY: Status = 34;
pub(crate) const NO_DEVICE: Status = 100;

/// Whether the driver refuses all work after this status, until the process ends.
pub(crate) fn is_sticky(status: Status) -> bool {
    matches!(status, 214 | 226 | 700 | 702 | 710 | 714..=719 | 721)
}

#[repr(i32)]
pub(crate) enum DeviceAttribute {
    Multiprocessors = 16,
    MajorCapability = 75,
    MinorCapability = 76,
    HasMemoryPools = 115,
}

#[repr(i32)]
pub(crate) enum PoolAttribute {
    ReleaseThreshold = 4,
    ReservedBytes = 5,
}

pub(crate) const NON_BLOCKING_STREAM: u32 = 1;
pub(crate) const MOST_SHARED_BYTES: i32 = 8;
pub(crate) const UNTIMED_EVENT: u32 = 2;

#[repr(C)]
pub(crate) struct PoolProperties {
    allocation_type: i32,
    handle_types: i32,
    location_type: i32,
    device: i32,
    unused: [u64; 9],
}

impl PoolProperties {
    /// Ordinary memory of a device, which no other process can share.
    pub fn on(device: i32) -> PoolProperties {
        PoolProperties { allocation_type: 1, handle_types: 0, location_type: 1, device, unused: [0; _] }
    }
}

/// A kernel's arguments as one buffer, in the tagged list that a launch takes.
pub(crate) fn packed_arguments(words: &[u64], bytes: &usize) -> [usize; 5] {
    [1, words.as_ptr().expose_provenance(), 2, std::ptr::from_ref(bytes).expose_provenance(), 0]
}

functions! {
    Cuda in ["libcuda.so.1", "libcuda.so", "nvcuda.dll"];
    fn cuInit(u32) -> Status;
    fn cuDriverGetVersion(&mut i32) -> Status;
    fn cuGetErrorName(Status, &mut *const c_char) -> Status;
    fn cuDeviceGetCount(&mut i32) -> Status;
    fn cuDeviceGet(&mut i32, i32) -> Status;
    fn cuDeviceGetAttribute(&mut i32, DeviceAttribute, i32) -> Status;
    fn cuDeviceTotalMem_v2(&mut usize, i32) -> Status;
    fn cuDevicePrimaryCtxRetain(&mut Handle, i32) -> Status;
    fn cuCtxSetCurrent(Handle) -> Status;
    fn cuStreamCreate(&mut Handle, u32) -> Status;
    fn cuStreamSynchronize(Handle) -> Status;
    fn cuStreamWaitEvent(Handle, Handle, u32) -> Status;
    fn cuEventCreate(&mut Handle, u32) -> Status;
    fn cuEventRecord(Handle, Handle) -> Status;
    fn cuEventDestroy_v2(Handle) -> Status;
    fn cuMemPoolCreate(&mut Handle, &PoolProperties) -> Status;
    fn cuMemPoolSetAttribute(Handle, PoolAttribute, &u64) -> Status;
    fn cuMemPoolGetAttribute(Handle, PoolAttribute, &mut u64) -> Status;
    fn cuMemPoolTrimTo(Handle, usize) -> Status;
    fn cuMemAllocFromPoolAsync(&mut u64, usize, Handle, Handle) -> Status;
    fn cuMemFreeAsync(u64, Handle) -> Status;
    fn cuMemsetD8Async(u64, u8, usize, Handle) -> Status;
    fn cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Handle) -> Status;
    fn cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Handle) -> Status;
    fn cuMemcpyPeerAsync(u64, Handle, u64, Handle, usize, Handle) -> Status;
    fn cuModuleLoadData(&mut Handle, *const u8) -> Status;
    fn cuModuleUnload(Handle) -> Status;
    fn cuModuleGetFunction(&mut Handle, Handle, *const c_char) -> Status;
    fn cuFuncSetAttribute(Handle, i32, i32) -> Status;
    fn cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut c_void, &[usize; 5]) -> Status;
}

impl Cuda {
    pub fn describe(&self, status: Status) -> String {
        let mut name = std::ptr::null();
        // SAFETY: on success the driver points `name` at a static C string.
        unsafe {
            match (self.cuGetErrorName)(status, &mut name) {
                SUCCESS => CStr::from_ptr(name).to_string_lossy().into_owned(),
                _ => format!("error {status}"),
            }
        }
    }

    /// The major release of CUDA that the driver is for.
    pub fn release(&self) -> i32 {
        let mut version = 0;
        // SAFETY: this only writes the number.
        unsafe { (self.cuDriverGetVersion)(&mut version) };
        version / 1000
    }
}
