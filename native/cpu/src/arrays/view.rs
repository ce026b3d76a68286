use crate::memory::{Buffer, Derived, Form, Keep, Key, Scratch};
use bytemuck::Pod;
use corten_base::{DType, Element, Layout, Result};
use std::sync::Arc;

/// A kernel's input: strided elements in borrowed storage.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The whole storage, which the layout's positions refer to.
    pub bytes: &'a [u8],
    pub dtype: DType,
    pub layout: &'a Layout,
    /// Where forms derived from this storage may be kept between calls.
    pub derived: Option<&'a Derived>,
}

impl<'a> View<'a> {
    pub(crate) fn of<T: Element>(data: &'a [T], layout: &'a Layout) -> View<'a> {
        View { bytes: bytemuck::cast_slice(data), dtype: T::DTYPE, layout, derived: None }
    }

    /// The same storage under another layout.
    pub fn with(self, layout: &'a Layout) -> View<'a> {
        View { layout, ..self }
    }

    #[inline]
    pub(crate) fn shape(&self) -> &'a [usize] {
        self.layout.shape()
    }

    /// The size of the last axis.
    pub(crate) fn width(&self) -> usize {
        self.shape()[self.layout.rank() - 1]
    }

    #[inline]
    pub(crate) fn storage<T: Pod>(&self) -> &'a [T] {
        bytemuck::cast_slice(self.bytes)
    }

    /// The elements in row-major order, if they already lie that way.
    #[inline(always)]
    pub fn contiguous_bytes(&self) -> Option<&'a [u8]> {
        let (layout, size) = (self.layout, self.dtype.size());
        if layout.is_contiguous() {
            Some(&self.bytes[layout.offset() * size..][..layout.size() * size])
        } else {
            None
        }
    }

    /// The elements as `T`, in place if `usable` accepts their layout and otherwise as a row-major copy.
    pub(crate) fn typed<T: Element>(self, usable: impl FnOnce(&Layout) -> bool) -> Result<Typed<'a, T>> {
        if self.dtype == T::DTYPE && usable(self.layout) {
            return Ok(Typed::Borrowed(self));
        }
        let mut copy = Scratch::new(self.layout.size())?;
        crate::arrays::copy::cast(self, &mut Output::of(&mut copy, self.shape()))?;
        Ok(Typed::Copied(copy, Layout::row_major(self.shape())))
    }

    /// A form of these elements, which `make` computes unless it is kept. None if it is not worth keeping.
    pub(crate) fn derive_if<T: Send + Sync + 'static>(
        self,
        form: Form,
        keep: Keep,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Option<Arc<T>>> {
        let key = Key { form, dtype: self.dtype, layout: self.layout.clone() };
        self.derived.unwrap_or(&Derived::default()).get_or_make(
            (key, self.bytes.len() / self.dtype.size()),
            keep,
            make,
        )
    }

    /// [`View::derive_if`] for a weight.
    pub(crate) fn derive<T: Send + Sync + 'static>(
        self,
        form: Form,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        Ok(self.derive_if(form, Keep::AtOnce, make)?.expect("a weight's form is always made"))
    }

    /// Whether this is made of column-major matrices that the blocked transpose can copy.
    pub(crate) fn is_transposed(&self) -> bool {
        if self.layout.is_contiguous() {
            return false;
        }
        let layout = self.layout.coalesced();
        matches!((layout.shape(), layout.strides()), ([.., (8..), (8..)], [.., 1, last]) if last.abs() > 1)
    }

    /// For reading by rows. Reading a transposed view in place would use one element of each cache line.
    pub(crate) fn untransposed(self) -> Result<Untransposed<'a>> {
        let repeats = self.layout.size() > self.bytes.len() / self.dtype.size();
        if repeats || !self.is_transposed() {
            return Ok(Untransposed(self, None));
        }
        let mut copy = Buffer::default();
        let bytes = copy.resize(self.layout.size(), self.dtype.size())?;
        crate::arrays::copy::cast(self, &mut Output { bytes, dtype: self.dtype, shape: self.shape() })?;
        Ok(Untransposed(self, Some(Box::new((copy, Layout::row_major(self.shape()))))))
    }

    /// The elements as `T` in row-major order, copied only if they are not already so.
    pub(crate) fn dense<T: Element>(self) -> Result<Typed<'a, T>> {
        self.typed(Layout::is_contiguous)
    }
}

impl corten_base::Typed for View<'_> {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        self.layout.shape()
    }
}

pub(crate) struct Untransposed<'a>(View<'a>, Option<Box<(Buffer, Layout)>>);

impl Untransposed<'_> {
    pub fn view(&self) -> View<'_> {
        self.1.as_deref().map_or(self.0, |(bytes, layout)| View { bytes, layout, derived: None, ..self.0 })
    }
}

pub(crate) enum Typed<'a, T> {
    Borrowed(View<'a>),
    Copied(Scratch<T>, Layout),
}

impl<T: Element> Typed<'_, T> {
    pub fn view(&self) -> View<'_> {
        match self {
            Typed::Borrowed(view) => *view,
            Typed::Copied(copy, layout) => View::of(copy, layout),
        }
    }

    /// The elements of the result of [`View::dense`].
    pub fn values(&self) -> &[T] {
        bytemuck::cast_slice(self.view().contiguous_bytes().expect("made by View::dense"))
    }
}

/// A kernel's result: row-major elements to be written.
pub struct Output<'a> {
    pub bytes: &'a mut [u8],
    pub dtype: DType,
    pub shape: &'a [usize],
}

impl<'a> Output<'a> {
    pub(crate) fn of<T: Element>(data: &'a mut [T], shape: &'a [usize]) -> Output<'a> {
        Output { bytes: bytemuck::cast_slice_mut(data), dtype: T::DTYPE, shape }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() >> self.dtype.size().trailing_zeros()
    }

    pub(crate) fn values<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.bytes)
    }

    /// Lets a kernel write its compute type, and narrows the result afterwards if the dtype is another.
    pub(crate) fn write_as<T: Element>(&mut self, kernel: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
        if self.dtype == T::DTYPE {
            return kernel(self.values());
        }
        let mut wide = Scratch::new(self.size())?;
        kernel(&mut wide)?;
        crate::arrays::copy::cast(View::of(&wide, &Layout::row_major(self.shape)), self)
    }
}
