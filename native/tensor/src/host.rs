//! Moving values between tensors and the program's own memory.

use crate::{Tensor, devices, ops};
use corten_base::shape::{Tuple, checked_size};
use corten_base::{DType, Element, Error, Place, Result, Scalar, ensure, with_element};

impl Tensor {
    /// A tensor whose row-major, native-order bytes `fill` writes. Any non-zero byte of a boolean is true.
    pub fn from_bytes_with<E: From<Error>>(
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Tensor, E> {
        checked_size("create", shape)?;
        Tensor::written_by(dtype, shape, |bytes| {
            fill(bytes)?;
            if dtype == DType::Bool {
                bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
            Ok(())
        })
    }

    pub fn from_slice<T: Element>(values: &[T], shape: &[usize]) -> Result<Tensor> {
        let (size, given) = (checked_size("create", shape)?, values.len());
        ensure!(
            size == given,
            "create",
            "shape {} has {size} elements, but {given} were given",
            Tuple(shape)
        );
        Tensor::from_bytes_with(T::DTYPE, shape, |bytes| {
            bytes.copy_from_slice(bytemuck::cast_slice(values));
            Ok(())
        })
    }

    /// From each element's row-major index.
    pub fn from_fn<T: Element>(shape: &[usize], value: impl Fn(usize) -> T) -> Result<Tensor> {
        Tensor::from_bytes_with(T::DTYPE, shape, |bytes| {
            bytemuck::cast_slice_mut(bytes)
                .iter_mut()
                .enumerate()
                .for_each(|(index, slot)| *slot = value(index));
            Ok(())
        })
    }

    /// A tensor of rank 0.
    pub fn scalar(value: impl Into<Scalar>, dtype: DType) -> Result<Tensor> {
        let value = value.into();
        with_element!(dtype, T => Tensor::from_slice(&[value.to::<T>()], &[]))
    }

    /// Shows the row-major, native-order bytes to `read`, copying first only if the layout requires it.
    pub fn with_bytes<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let dense = ops::contiguous(&devices::carry(self.concrete()?, &Place::CPU)?)?;
        Ok(read(dense.as_input().contiguous_bytes().expect("just made contiguous")))
    }

    /// The elements in row-major order, converted to `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        ops::cast(self.concrete()?, T::DTYPE)?.with_bytes(|bytes| {
            corten_cpu::memory::check_room(bytes.len() as u128)?;
            Ok(bytemuck::cast_slice(bytes).to_vec())
        })?
    }

    /// The only element.
    pub fn item(&self) -> Result<Scalar> {
        ensure!(
            self.size() == 1,
            "item",
            "needs exactly one element, but the shape is {}",
            Tuple(self.shape())
        );
        with_element!(self.dtype(), T => self.with_bytes(|bytes| bytemuck::from_bytes::<T>(bytes).to_scalar()))
    }
}
