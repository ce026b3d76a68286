//! Creating, describing, reading, moving and freeing arrays.

use super::Array;
use super::convert::{DeviceType, check_pointer, device_of, dtype_of, give, give_array, list, tensor};
use super::errors::{Status, guard};
use crate::registry::Handle;
use corten::shape::Tuple;
use corten::{DType, Device, Result, Tensor, ensure, ops};
use std::ffi::c_void;

fn check_bytes(op: &'static str, shape: &[usize], dtype: DType, given: usize) -> Result<()> {
    let needed = shape.iter().product::<usize>() as u128 * dtype.size() as u128;
    ensure!(needed == given as u128, op, "shape {} of {dtype} has {needed} bytes, not {given}", Tuple(shape));
    Ok(())
}

/// Copies `bytes` bytes of row-major elements, which must fill the shape exactly, into an array on the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_create(
    dtype: i32,
    shape: *const i64,
    rank: usize,
    data: *const c_void,
    bytes: usize,
    result: *mut Array,
) -> Status {
    give_array(result, || {
        let (dtype, shape) = (dtype_of(dtype)?, ops::sizes("create", list("shape", shape, rank)?)?);
        check_bytes("create", &shape, dtype, bytes)?;
        let data = list("data", data.cast::<u8>(), bytes)?;
        Tensor::from_bytes_with(dtype, &shape, |own| {
            own.copy_from_slice(data);
            Ok(())
        })
    })
}

/// An array on the CPU with one value throughout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_full(
    dtype: i32,
    shape: *const i64,
    rank: usize,
    value: f64,
    result: *mut Array,
) -> Status {
    give_array(result, || {
        ops::full(&ops::sizes("full", list("shape", shape, rank)?)?, value, dtype_of(dtype)?)
    })
}

/// Another array with the same values. Nothing is copied until one of the two is written to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_duplicate(x: Array, result: *mut Array) -> Status {
    give_array(result, || tensor(x))
}

/// Gives a corten_dtype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_dtype_of(x: Array, result: *mut i32) -> Status {
    give(result, || Ok(Handle(x).peek()?.dtype() as i32))
}

/// Gives the number of axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_rank(x: Array, result: *mut usize) -> Status {
    give(result, || Ok(Handle(x).peek()?.rank()))
}

/// Gives the number of elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_size(x: Array, result: *mut usize) -> Status {
    give(result, || Ok(Handle(x).peek()?.size()))
}

/// Writes each axis's size into `shape`, which has room for `capacity` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_shape(x: Array, shape: *mut i64, capacity: usize) -> Status {
    guard(|| {
        let x = Handle(x).peek()?;
        ensure!(
            x.rank() <= capacity,
            "shape",
            "{} needs room for {} sizes, not {capacity}",
            Tuple(x.shape()),
            x.rank()
        );
        for (axis, &size) in x.shape().iter().enumerate() {
            check_pointer("shape", shape)?;
            shape.add(axis).write(size as i64);
        }
        Ok(())
    })
}

/// Copies the row-major elements from any device, converted to the dtype. They must fill `bytes` bytes exactly.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_read(x: Array, dtype: i32, data: *mut c_void, bytes: usize) -> Status {
    guard(|| {
        let (x, dtype) = (tensor(x)?, dtype_of(dtype)?);
        check_bytes("read", x.shape(), dtype, bytes)?;
        if bytes == 0 {
            return Ok(());
        }
        check_pointer("data", data)?;
        ops::cast(&x, dtype)?
            .with_bytes(|own| data.cast::<u8>().copy_from_nonoverlapping(own.as_ptr(), bytes))
    })
}

/// The same values on the device of a corten_device_type and an id. The CPU's id is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_to_device(x: Array, device_type: i32, id: i32, result: *mut Array) -> Status {
    give_array(result, || ops::to_device(&tensor(x)?, device_of(device_type, id)?))
}

/// Gives the corten_device_type and the id of an array's device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_device_of(x: Array, device_type: *mut i32, id: *mut i32) -> Status {
    guard(|| {
        check_pointer("device_type", device_type)?;
        check_pointer("id", id)?;
        let (own_type, own_id) = match Handle(x).peek()?.device() {
            Device::Cpu => (DeviceType::Cpu, 0),
            Device::Gpu(id) => (DeviceType::Gpu, id),
            Device::LogicalCpu(id) => (DeviceType::LogicalCpu, id),
        };
        device_type.write(own_type as i32);
        id.write(own_id as i32);
        Ok(())
    })
}

/// Frees an array, from any thread. Freeing 0 does nothing, and freeing twice is an error.
#[unsafe(no_mangle)]
pub extern "C" fn corten_free(x: Array) -> Status {
    // A wrong number might name one of the objects that Java keeps in the registry.
    guard(|| if x == 0 { Ok(()) } else { Handle(x).with_cell(|_| Ok(())).and_then(|()| Handle(x).close()) })
}
