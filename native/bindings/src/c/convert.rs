//! How arguments and results cross to and from C.

use super::Array;
use super::errors::{Status, guard};
use crate::registry::Handle;
use corten::{DType, Device, Result, Tensor, ensure, invalid};
use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// The type of an array's elements. Functions take it as an integer, so that a wrong one is only an error.
#[repr(i32)]
#[allow(dead_code, reason = "only C names these, which are in the order of `DType`")]
pub enum Dtype {
    /// One byte.
    Bool,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Int8,
    Int16,
    Int32,
    Int64,
    Float16,
    Bfloat16,
    Float32,
    Float64,
    /// Two floats: the real part, then the imaginary.
    Complex64,
}

/// Where an array lies.
#[repr(i32)]
pub enum DeviceType {
    Cpu,
    Gpu,
    /// The CPU under another name, so that a program for several devices runs on any machine.
    LogicalCpu,
}

pub(super) fn dtype_of(code: i32) -> Result<DType> {
    DType::ALL.get(code as usize).copied().ok_or_else(|| invalid!("dtype", "{code} is not a corten_dtype"))
}

pub(super) fn device_of(device_type: i32, id: i32) -> Result<Device> {
    let id = usize::try_from(id).map_err(|_| invalid!("device", "the id cannot be {id}"))?;
    if device_type == DeviceType::Gpu as i32 {
        return Ok(Device::Gpu(id));
    }
    if device_type == DeviceType::LogicalCpu as i32 {
        return Ok(Device::LogicalCpu(id));
    }
    ensure!(device_type == DeviceType::Cpu as i32, "device", "{device_type} is not a corten_device_type");
    ensure!(id == 0, "device", "the CPU's id is 0, not {id}");
    Ok(Device::Cpu)
}

pub(super) fn tensor(array: Array) -> Result<Tensor> {
    Handle(array).get()
}

pub(super) fn optional_tensor(array: Array) -> Result<Option<Tensor>> {
    (array != 0).then(|| tensor(array)).transpose()
}

pub(super) unsafe fn tensors(arrays: *const Array, count: usize) -> Result<Vec<Tensor>> {
    list("arrays", arrays, count)?.iter().copied().map(tensor).collect()
}

pub(super) fn check_pointer<T>(name: &'static str, pointer: *const T) -> Result<()> {
    ensure!(!pointer.is_null(), name, "the pointer cannot be null");
    ensure!(pointer.is_aligned(), name, "the pointer is not aligned for its type");
    Ok(())
}

/// An empty list needs no pointer.
pub(super) unsafe fn list<'a, T>(name: &'static str, first: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check_pointer(name, first)?;
    ensure!(count <= isize::MAX as usize / size_of::<T>(), name, "cannot have {count} elements");
    Ok(std::slice::from_raw_parts(first, count))
}

/// For a list whose null pointer stands for a default.
pub(super) unsafe fn optional_list<'a>(
    name: &'static str,
    first: *const i64,
    count: usize,
) -> Result<Option<&'a [i64]>> {
    (!first.is_null() || count > 0).then(|| list(name, first, count)).transpose()
}

pub(super) unsafe fn text<'a>(name: &'static str, first: *const c_char) -> Result<Cow<'a, str>> {
    check_pointer(name, first)?;
    Ok(CStr::from_ptr(first).to_string_lossy())
}

/// The value with the name that C gave, in any case. The error lists the names.
pub(super) unsafe fn named<T>(
    given: *const c_char,
    choices: impl Iterator<Item = (&'static str, T)> + Clone,
) -> Result<T> {
    let given = text("name", given)?;
    choices.clone().find(|(name, _)| name.eq_ignore_ascii_case(&given)).map(|(_, value)| value).ok_or_else(
        || {
            let names: Vec<&str> = choices.map(|(name, _)| name).collect();
            invalid!("name", "'{given}' is not one of {}", names.join(", "))
        },
    )
}

/// Writes a result, and only if there is one.
pub(super) unsafe fn give<T>(result: *mut T, compute: impl FnOnce() -> Result<T>) -> Status {
    guard(|| {
        check_pointer("result", result)?;
        result.write(compute()?);
        Ok(())
    })
}

pub(super) unsafe fn give_array(result: *mut Array, compute: impl FnOnce() -> Result<Tensor>) -> Status {
    give(result, || Ok(Handle::new(compute()?)?.0))
}

/// For the values and the positions of a top-k.
pub(super) unsafe fn give_pair(
    [first, second]: [*mut Array; 2],
    compute: impl FnOnce() -> Result<(Tensor, Tensor)>,
) -> Status {
    guard(|| {
        check_pointer("values", first)?;
        check_pointer("positions", second)?;
        ensure!(first != second, "positions", "cannot be written to the same place as the values");
        let handles = Handle::all(<[Tensor; 2]>::from(compute()?).into_iter().map(Handle::new))?;
        first.write(handles[0].0);
        second.write(handles[1].0);
        Ok(())
    })
}
