//! Strided elements on a GPU, and the copies that bring them there and back.

use crate::bounds::Bounds;
use crate::{Buffer, Gpu};
use corten_base::{DType, Element, Layout, Result, Scalar, Typed, shape, with_element};
use std::sync::Arc;

#[derive(Clone)]
pub struct Array {
    pub(crate) gpu: &'static Gpu,
    /// None if every element is `value`, which then travels as an argument.
    pub(crate) buffer: Option<Arc<Buffer>>,
    pub(crate) value: [u8; 8],
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
}

impl Gpu {
    /// Row-major, and not yet written.
    pub fn empty(&'static self, dtype: DType, shape: &[usize]) -> Result<Array> {
        let buffer = Buffer::new(self, shape::checked_size("allocate", shape)? * dtype.size())?;
        Ok(self.stored(Arc::new(buffer), dtype, Layout::row_major(shape)))
    }

    /// Room for so many of a kernel's own structs, of up to 16 bytes each.
    pub(crate) fn scratch(&'static self, count: usize) -> Result<Array> {
        self.empty(DType::U64, &[count, 2])
    }

    pub(crate) fn zeros(&'static self, dtype: DType, shape: &[usize]) -> Result<Array> {
        let array = self.empty(dtype, shape)?;
        array.clear()?;
        Ok(array)
    }

    pub fn stored(&'static self, buffer: Arc<Buffer>, dtype: DType, layout: Layout) -> Array {
        Array { gpu: self, buffer: Some(buffer), value: [0; 8], dtype, layout }
    }

    /// The bytes of one element, everywhere.
    pub fn repeating(&'static self, element: &[u8], dtype: DType, shape: &[usize]) -> Array {
        let mut value = [0; 8];
        value[..element.len()].copy_from_slice(element);
        Array { gpu: self, buffer: None, value, dtype, layout: Layout::row_major(&[]).broadcast(shape) }
    }

    pub(crate) fn constant(&'static self, value: impl Into<Scalar>, dtype: DType, shape: &[usize]) -> Array {
        with_element!(dtype, T => self.repeating(bytemuck::bytes_of(&value.into().to::<T>()), dtype, shape))
    }

    /// From row-major bytes.
    pub fn upload(&'static self, bytes: &[u8], dtype: DType, shape: &[usize]) -> Result<Array> {
        let array = self.empty(dtype, shape)?;
        assert_eq!(bytes.len(), array.bytes());
        if !bytes.is_empty() {
            // SAFETY: the sizes are equal. The driver has read pageable memory by the time it returns.
            self.call(|stream| unsafe {
                (self.cuda.cuMemcpyHtoDAsync_v2)(array.address(), bytes.as_ptr(), bytes.len(), stream)
            })?;
            array.keep_bounds(Bounds::of_bytes(bytes, dtype));
        }
        Ok(array)
    }
}

impl Array {
    pub fn into_parts(self) -> (Option<Arc<Buffer>>, DType, Layout) {
        (self.buffer, self.dtype, self.layout)
    }

    pub(crate) fn size(&self) -> usize {
        self.layout.size()
    }

    fn bytes(&self) -> usize {
        self.size() * self.dtype.size()
    }

    /// Whether it is row-major, or a constant.
    pub(crate) fn is_dense(&self) -> bool {
        self.buffer.is_none() || self.layout.is_contiguous()
    }

    /// No index or position of an element is larger.
    pub(crate) fn reach(&self) -> usize {
        self.size().max(self.buffer.as_ref().map_or(0, |buffer| buffer.bytes() >> self.dtype.size().ilog2()))
    }

    pub(crate) fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The size of the last axis.
    pub(crate) fn width(&self) -> usize {
        self.shape()[self.rank() - 1]
    }

    /// Of the first element, or zero without a buffer.
    pub(crate) fn address(&self) -> u64 {
        self.buffer
            .as_ref()
            .map_or(0, |buffer| buffer.address() + (self.layout.offset() * self.dtype.size()) as u64)
    }

    /// The same storage under another layout.
    pub(crate) fn with(&self, layout: Layout) -> Array {
        Array { gpu: self.gpu, buffer: self.buffer.clone(), value: self.value, dtype: self.dtype, layout }
    }

    pub fn permuted(&self, order: impl IntoIterator<Item = usize>) -> Array {
        self.with(self.layout.select(order))
    }

    pub(crate) fn narrowed(&self, axis: usize, start: usize, len: usize) -> Array {
        self.with(self.layout.narrow(axis, start, len))
    }

    /// Copies only if strides cannot express it.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Array> {
        match self.layout.reshape(shape) {
            Some(layout) => Ok(self.with(layout)),
            None => self.copied_as(self.dtype)?.reshaped(shape),
        }
    }

    /// As unsigned integers of the same size, so that kernels which only move elements are compiled less often.
    pub(crate) fn bits(&self) -> Array {
        let dtype = [DType::U8, DType::U16, DType::U32, DType::U64][self.dtype.size().ilog2() as usize];
        Array { dtype, ..self.clone() }
    }

    /// A new row-major array.
    pub(crate) fn copied_as(&self, dtype: DType) -> Result<Array> {
        let copy = self.gpu.empty(dtype, self.shape())?;
        copy.assign(self)?;
        Ok(copy)
    }

    /// Stored in this dtype, and copied unless it already is and `usable` accepts its layout.
    pub(crate) fn stored_as(&self, dtype: DType, usable: impl FnOnce(&Layout) -> bool) -> Result<Array> {
        let serves = self.buffer.is_some() && self.dtype == dtype && usable(&self.layout);
        if serves { Ok(self.clone()) } else { self.copied_as(dtype) }
    }

    pub(crate) fn dense(&self, dtype: DType) -> Result<Array> {
        self.stored_as(dtype, Layout::is_contiguous)
    }

    /// Of a row-major array.
    pub(crate) fn clear(&self) -> Result<()> {
        if self.size() == 0 {
            return Ok(());
        }
        // SAFETY: these are the array's own bytes.
        self.gpu.call(|stream| unsafe {
            (self.gpu.cuda.cuMemsetD8Async)(self.address(), 0, self.bytes(), stream)
        })
    }

    /// Waits for the elements, and writes them in row-major order.
    pub fn download(&self, target: &mut [u8]) -> Result<()> {
        assert_eq!(target.len(), self.bytes());
        if target.is_empty() {
            return Ok(());
        }
        let dense = self.dense(self.dtype)?;
        // SAFETY: the sizes are equal. A copy to pageable memory is complete when the driver returns.
        self.gpu.call(|stream| unsafe {
            (self.gpu.cuda.cuMemcpyDtoHAsync_v2)(target.as_mut_ptr(), dense.address(), target.len(), stream)
        })?;
        self.gpu.wait()
    }

    pub(crate) fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.size()];
        self.download(bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }

    /// A row-major copy on another GPU. The host does not wait.
    pub fn send(&self, to: &'static Gpu) -> Result<Array> {
        let (source, copy, from) = (self.dense(self.dtype)?, to.empty(self.dtype, self.shape())?, self.gpu);
        if copy.size() > 0 {
            to.follow(from)?;
            // SAFETY: both arrays are row-major and of one size.
            to.call(|stream| unsafe {
                (to.cuda.cuMemcpyPeerAsync)(
                    copy.address(),
                    to.context,
                    source.address(),
                    from.context,
                    copy.bytes(),
                    stream,
                )
            })?;
            // The source must not be freed or changed before it is read.
            from.follow(to)?;
            copy.keep_bounds(self.bounds());
        }
        Ok(copy)
    }
}

impl Typed for Array {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        self.layout.shape()
    }
}
