//! Making, describing, converting and closing arrays.

use crate::java::convert::number;
use crate::registry::Handle;
use corten::{DType, Device, Tensor, ops};

natives! {
    fn close(array: Handle) -> bool { Ok(array.close().is_ok()) }
    fn intern(array: Handle, other: Handle) -> () { array.intern(other) }
    fn shape(x: Tensor) -> Vec<i64> { Ok(x.shape().iter().map(|&size| size as i64).collect()) }
    fn dtype(x: Tensor) -> i32 { Ok(x.dtype() as i32) }
    fn duplicate(x: Tensor) -> Tensor { ops::copy(&x) }
    fn toType(x: Tensor, dtype: DType) -> Tensor { ops::cast(&x, dtype) }
    fn toDevice(x: Tensor, device: Device) -> Tensor { ops::to_device(&x, device) }

    fn full(shape: Vec<i64>, is_double: bool, bits: i64, dtype: DType) -> Tensor {
        ops::full(&ops::sizes("create", &shape)?, number(is_double, bits), dtype)
    }

    fn arange(are_doubles: bool, start: i64, stop: i64, step: i64, dtype: DType) -> Tensor {
        ops::arange(number(are_doubles, start), number(are_doubles, stop), number(are_doubles, step), dtype)
    }
}
