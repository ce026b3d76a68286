use super::block::{Block, SMALL};
use super::{pool, usage};
use bytemuck::Pod;
use corten_base::Result;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem;
use std::ops::{Deref, DerefMut};

const INLINE_WORDS: usize = 8;

thread_local! {
    static IS_LASTING: Cell<bool> = const { Cell::new(false) };
}

/// Makes a weight or a model's cache, which no like buffer will soon replace. Unless they are small, the buffers that this
/// thread takes meanwhile are not rounded up, and not kept once they are freed.
pub fn lasting<T>(make: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_LASTING.set(self.0);
        }
    }
    let _before = Restore(IS_LASTING.replace(true));
    make()
}

/// Owned bytes, aligned for any dtype. A new buffer holds arbitrary (but initialized) values.
pub struct Buffer {
    len: usize,
    memory: Memory,
}

enum Memory {
    /// Tiny arrays live inside their owner, which saves an allocation on the operations where that shows.
    Inline([u64; INLINE_WORDS]),
    Pooled(Block),
    /// See [`lasting`].
    Lasting(Block),
    /// A little of a kernel's working memory. Threads that counted it would wait for each other.
    Uncounted(Block),
    /// Beside the buffer that it replaces, which keeps the counts the same.
    #[cfg(feature = "guard-pages")]
    Guarded(super::guarded::Guarded, Box<Buffer>),
}

impl Buffer {
    /// Makes room for exactly `count` elements of `size` bytes each, without keeping the contents.
    #[inline(always)]
    pub fn resize(&mut self, count: usize, size: usize) -> Result<&mut [u8]> {
        self.resize_with(count, size, Buffer::take_block)
    }

    #[inline(always)]
    fn resize_with(
        &mut self,
        count: usize,
        size: usize,
        take: impl FnOnce(&mut Buffer, u128) -> Result<()>,
    ) -> Result<&mut [u8]> {
        let len = count as u128 * size as u128;
        if len > 8 * INLINE_WORDS as u128 {
            take(self, len)?;
        }
        self.len = len as usize;
        #[cfg(feature = "guard-pages")]
        {
            // Plain bytes may be read as any dtype.
            let guarded = super::guarded::Guarded::new(self.len, if size == 1 { 8 } else { size })
                .ok_or_else(|| super::out_of_memory(len, "no guard pages are left"))?;
            *self = Buffer { len: self.len, memory: Memory::Guarded(guarded, Box::new(mem::take(self))) };
        }
        Ok(self)
    }

    #[inline(never)]
    fn take_block(&mut self, len: u128) -> Result<()> {
        let is_lasting = len > SMALL as u128 && IS_LASTING.get();
        let memory = if is_lasting {
            Memory::Lasting(pool::take_exactly(len)?)
        } else {
            Memory::Pooled(pool::take(len)?)
        };
        *self = Buffer { len: 0, memory };
        Ok(())
    }

    #[inline(never)]
    fn take_working_block(&mut self, len: u128) -> Result<()> {
        if len > SMALL as u128 {
            return self.take_block(len);
        }
        *self = Buffer { len: 0, memory: Memory::Uncounted(pool::take_uncounted(len as usize)?) };
        Ok(())
    }

    /// Whether this holds no memory but its own.
    #[inline]
    pub fn is_inline(&self) -> bool {
        matches!(self.memory, Memory::Inline(_))
    }

    /// Makes room for at least `len` bytes of working memory, without keeping the contents.
    pub(crate) fn reserve(&mut self, len: usize) -> Result<&mut [u8]> {
        if self.len < len {
            self.resize_with(len, 1, Buffer::take_working_block)?;
        }
        Ok(&mut self[..len])
    }
}

impl Default for Buffer {
    #[inline]
    fn default() -> Buffer {
        Buffer { len: 0, memory: Memory::Inline([0; INLINE_WORDS]) }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Inline(words) => &bytemuck::bytes_of(words)[..self.len],
            Memory::Pooled(block) | Memory::Lasting(block) | Memory::Uncounted(block) => {
                &block.bytes()[..self.len]
            }
            #[cfg(feature = "guard-pages")]
            Memory::Guarded(guarded, _counted) => guarded.bytes(),
        }
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Inline(words) => &mut bytemuck::bytes_of_mut(words)[..self.len],
            Memory::Pooled(block) | Memory::Lasting(block) | Memory::Uncounted(block) => {
                &mut block.bytes_mut()[..self.len]
            }
            #[cfg(feature = "guard-pages")]
            Memory::Guarded(guarded, _) => guarded.bytes_mut(),
        }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        let taken = |block: &mut Block| mem::replace(block, Block::Heap(Box::default()));
        match &mut self.memory {
            Memory::Pooled(block) => pool::give_back(taken(block)),
            Memory::Lasting(block) => usage::uncount(block.capacity()),
            Memory::Uncounted(block) => pool::keep_for_thread(taken(block)),
            _ => {}
        }
    }
}

/// A kernel's typed working memory, with arbitrary contents at first.
pub(crate) struct Scratch<T>(Buffer, PhantomData<T>);

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Result<Scratch<T>> {
        let mut buffer = Buffer::default();
        buffer.resize_with(len, size_of::<T>(), Buffer::take_working_block)?;
        Ok(Scratch(buffer, PhantomData))
    }

    /// For what may outlive the kernel, and so counts however small it is.
    pub fn lasting(len: usize) -> Result<Scratch<T>> {
        let mut buffer = Buffer::default();
        buffer.resize(len, size_of::<T>())?;
        Ok(Scratch(buffer, PhantomData))
    }

    pub fn zeroed(len: usize) -> Result<Scratch<T>> {
        let mut scratch = Scratch::new(len)?;
        scratch.0.fill(0);
        Ok(scratch)
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
