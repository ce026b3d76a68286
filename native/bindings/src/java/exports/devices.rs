//! Devices, and arrays that are sharded over them.

use crate::java::convert::{Axes, count, device, device_code};
use crate::java::lambda::Runnable;
use crate::registry::Handle;
use corten::devices::shards::{self, Sharding, Split};
use corten::runtime::{self, Gpu};
use corten::{Device, Place, Result, Tensor, devices, ops, shape};

fn split(x: &Tensor, axis: i64, sizes: Option<Vec<i64>>, pieces: usize) -> Result<Split> {
    let axis = shape::axis("shard", axis, x.rank())?;
    let Some(sizes) = sizes else { return Ok(Split::even(axis, x.shape()[axis], pieces)) };
    Ok(Split { axis, sizes: sizes.iter().map(|&size| count("shard", size)).collect::<Result<_>>()? })
}

fn facts(Sharding { devices, split, is_free }: &Sharding) -> Vec<i64> {
    let size = |at: usize| split.as_ref().map_or(0, |split| split.sizes[at] as i64);
    let head = [i64::from(*is_free), split.as_ref().map_or(-1, |split| split.axis as i64)];
    head.into_iter().chain((0..devices.len()).flat_map(|at| [device_code(devices[at]), size(at)])).collect()
}

natives! {
    fn gpuCount() -> i32 { Ok(runtime::gpu_count().unwrap_or(0) as i32) }
    fn openGpus() -> Vec<i64> { Ok(Gpu::opened().map(|gpu| device_code(gpu.device())).collect()) }
    fn checkDevice(device: Device) -> () { ops::check_device(device) }
    fn synchronize() -> () { devices::wait() }
    fn allowTf32(allowed: bool) -> () { runtime::allow_tf32(allowed); Ok(()) }
    fn isTf32Allowed() -> bool { Ok(runtime::is_tf32_allowed()) }
    fn setKernelCache(folder: String) -> () { runtime::set_kernel_cache(Some(folder.into())); Ok(()) }

    /// Chooses where the work makes the arrays that have no operands.
    fn withHome[env](device: Device, work: Runnable) -> () { devices::with_home(device, || work.run(env)) }
    fn deviceOf(array: Handle) -> i32 { Ok(device_code(array.peek()?.device()) as i32) }

    /// Never true of a sharded array.
    fn isOn(array: Handle, device: Device) -> bool { Ok(*array.peek()?.place() == Place::On(device)) }
    fn toDevice(x: Tensor, device: Device) -> Tensor { ops::to_device(&x, device) }

    fn shard(x: Tensor, codes: Axes, is_split: bool, axis: i64, sizes: Option<Vec<i64>>, is_free: bool) -> Tensor {
        let split = is_split.then(|| split(&x, axis, sizes, codes.len())).transpose()?;
        shards::shard(&x, Sharding { devices: codes.iter().copied().map(device).collect(), split, is_free })
    }

    /// Whether it is free, its axis or -1, and then each piece's device and size. Empty without a sharding.
    fn sharding(array: Handle) -> Vec<i64> { Ok(array.peek()?.place().sharding().map(facts).unwrap_or_default()) }
    fn joinPieces(pieces: Vec<Tensor>, axis: i64) -> Tensor { shards::join(&pieces, axis) }
    fn pieces(x: Tensor) -> Vec<Tensor> { shards::pieces(&x) }
}
