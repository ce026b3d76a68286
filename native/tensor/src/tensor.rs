use crate::devices::Away;
use crate::frozen::Frozen;
use crate::sparse::Sparse;
use crate::transforms::tracer::Tracer;
use corten_base::shape::Tuple;
use corten_base::{DType, Device, Error, Layout, Place, Type, Typed};
use corten_cpu::memory::{Account, Buffer, Derived};
use corten_cpu::{Output, View};
use std::cell::RefCell;
use std::fmt;
// Without weak references, freeing takes one atomic instruction instead of two.
use triomphe::{Arc, UniqueArc};

/// An immutable array. Cloning one shares it.
#[derive(Clone)]
pub struct Tensor(Arc<Node>);

struct Node {
    dtype: DType,
    layout: Layout,
    place: Place,
    value: Value,
}

/// What stands behind a tensor. Only `apply` and the transfers in `host` look at it.
enum Value {
    /// Storage without gaps, held in the node so that a result costs one allocation.
    Dense(Storage),
    /// Another layout over a dense tensor's storage.
    View(Tensor),
    /// On another device than the CPU, or on several.
    Away(Away),
    /// Only the entries. `apply` expands them for the primitives that need every element.
    Sparse(Sparse),
    /// A weight that may be held only in the form that its layer reads.
    Frozen(Box<Frozen>),
    /// Belongs to a transform. Its layout is only a hint.
    Traced(Tracer),
    /// Nothing but the shape, dtype and place, for values that are not needed.
    Absent,
}

struct Storage {
    buffer: Buffer,
    derived: Derived,
}

/// What a tensor counts as besides its buffer, with its reference count and the allocator's own word.
const NODE_BYTES: usize = size_of::<Node>() + 2 * size_of::<usize>();

#[derive(Default)]
struct Local {
    /// The last tiny tensor that this thread discarded, which is not counted. Building and freeing one costs more
    /// than its kernel.
    spare: Option<UniqueArc<Node>>,
    account: Account,
}

thread_local! {
    static LOCAL: RefCell<Local> = RefCell::default();
}

impl Drop for Local {
    fn drop(&mut self) {
        if self.spare.is_some() {
            // Dropping it refunds this.
            Account::adjust_directly(NODE_BYTES as isize);
        }
    }
}

impl Node {
    /// Counts a new node, even if that fails at the limit.
    #[inline]
    fn count() -> Result<(), Error> {
        LOCAL.try_with(|local| local.borrow_mut().account.spend(NODE_BYTES)).unwrap_or_else(|_| {
            Account::adjust_directly(NODE_BYTES as isize);
            Ok(())
        })
    }

    /// For a tensor that stands for or wraps another. The limit refuses the next that holds values.
    fn shared(self) -> Tensor {
        let _ = Node::count();
        Tensor(Arc::new(self))
    }

    /// With an empty buffer.
    #[inline(never)]
    fn dense(dtype: DType, shape: &[usize]) -> Result<UniqueArc<Node>, Error> {
        let storage = Storage { buffer: Buffer::default(), derived: Derived::default() };
        let node = UniqueArc::new(Node {
            dtype,
            layout: Layout::row_major(shape),
            place: Place::CPU,
            value: Value::Dense(storage),
        });
        Node::count().map(|()| node)
    }
}

impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        if LOCAL.try_with(|local| local.borrow_mut().account.refund(NODE_BYTES)).is_err() {
            Account::adjust_directly(-(NODE_BYTES as isize));
        }
    }
}

impl Tensor {
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.0.layout.shape()
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.0.layout.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.layout.size()
    }

    /// For a sharded tensor, the first of its devices.
    pub fn device(&self) -> Device {
        self.0.place.device()
    }

    #[inline]
    pub fn place(&self) -> &Place {
        &self.0.place
    }

    /// A row-major tensor whose bytes `write` fills where they will stay.
    #[inline(always)]
    pub(crate) fn written_by<E: From<Error>>(
        dtype: DType,
        shape: &[usize],
        write: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Tensor, E> {
        let spare = LOCAL.try_with(
            #[inline(always)]
            |local| {
                let Local { spare, account } = &mut *local.borrow_mut();
                let fits =
                    |node: &UniqueArc<Node>| node.dtype == dtype && node.layout.shape().iter().eq(shape);
                if spare.as_ref().is_some_and(fits) && account.try_spend(NODE_BYTES) {
                    spare.take()
                } else {
                    None
                }
            },
        );
        let mut node = match spare {
            Ok(Some(node)) => node,
            _ => Node::dense(dtype, shape)?,
        };
        let Node { layout, value: Value::Dense(storage), .. } = &mut *node else {
            unreachable!("just made dense")
        };
        write(storage.buffer.resize(layout.size(), dtype.size())?)?;
        Ok(Tensor(node.shareable()))
    }

    /// With arbitrary values, for a kernel to write.
    pub(crate) fn unwritten(of: &Type) -> Result<Tensor, Error> {
        Tensor::written_by(of.dtype, &of.shape, |_| Ok(()))
    }

    /// Drops this, in a way that makes the thread's next tiny result of the same type quicker.
    #[inline]
    pub fn discard(self) {
        if matches!(&self.0.value, Value::Dense(storage) if storage.buffer.is_inline() && storage.derived.is_empty())
            && self.0.layout.is_contiguous()
            && let Ok(node) = Arc::try_unique(self.0)
        {
            // An older spare is dropped after the borrow, and that refunds the new one.
            let _older = LOCAL.try_with(
                #[inline(always)]
                |local| {
                    let Local { spare, account } = &mut *local.borrow_mut();
                    if spare.is_none() {
                        account.refund(NODE_BYTES);
                    }
                    spare.replace(node)
                },
            );
        }
    }

    pub(crate) fn from_sparse(shape: &[usize], sparse: Sparse) -> Tensor {
        Node {
            dtype: sparse.values.dtype(),
            layout: Layout::row_major(shape),
            place: sparse.values.place().clone(),
            value: Value::Sparse(sparse),
        }
        .shared()
    }

    pub(crate) fn from_frozen(dtype: DType, shape: &[usize], frozen: Frozen) -> Tensor {
        Node {
            dtype,
            layout: Layout::row_major(shape),
            place: Place::CPU,
            value: Value::Frozen(Box::new(frozen)),
        }
        .shared()
    }

    pub(crate) fn from_away(dtype: DType, layout: Layout, place: Place, away: Away) -> Tensor {
        Node { dtype, layout, place, value: Value::Away(away) }.shared()
    }

    /// A dense tensor as one of another device. See [`Away::Held`].
    pub(crate) fn held(x: Tensor, device: Device) -> Tensor {
        match device {
            Device::Cpu => x,
            _ => Tensor::from_away(x.dtype(), x.layout().clone(), Place::On(device), Away::Held(x)),
        }
    }

    pub(crate) fn in_pieces(shape: &[usize], place: Place, pieces: Vec<Tensor>) -> Tensor {
        Tensor::from_away(pieces[0].dtype(), Layout::row_major(shape), place, Away::Pieces(pieces))
    }

    pub(crate) fn traced(dtype: DType, layout: Layout, place: Place, tracer: Tracer) -> Tensor {
        Node { dtype, layout, place, value: Value::Traced(tracer) }.shared()
    }

    pub(crate) fn absent(dtype: DType, shape: &[usize], place: Place) -> Tensor {
        Node { dtype, layout: Layout::row_major(shape), place, value: Value::Absent }.shared()
    }

    /// An absent tensor like this one.
    pub(crate) fn type_only(&self) -> Tensor {
        Tensor::absent(self.dtype(), self.shape(), self.place().clone())
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self.0.value, Value::Absent)
    }

    pub(crate) fn has_type_of(&self, other: &Tensor) -> bool {
        self.dtype() == other.dtype() && self.shape() == other.shape()
    }

    /// Of the same type, and in the same place.
    pub(crate) fn is_like(&self, other: &Tensor) -> bool {
        self.has_type_of(other) && self.place() == other.place()
    }

    /// Whether this is a clone of the other.
    pub fn is_same(&self, other: &Tensor) -> bool {
        self.address() == other.address()
    }

    /// The same for all clones, and for nothing else while they live.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The address and size of each buffer that this keeps alive. Views share theirs.
    pub fn buffers(&self) -> Vec<[usize; 2]> {
        match self.concrete().map(|x| &x.0.value) {
            Ok(Value::Dense(Storage { buffer, .. })) => vec![[buffer.as_ptr().addr(), buffer.len()]],
            Ok(Value::View(owner)) => owner.buffers(),
            Ok(Value::Away(Away::Gpu(buffer))) => vec![[buffer.address() as usize, buffer.bytes()]],
            Ok(Value::Away(Away::Held(held))) => held.buffers(),
            Ok(Value::Away(Away::Pieces(pieces))) => pieces.iter().flat_map(Tensor::buffers).collect(),
            Ok(Value::Frozen(frozen)) => frozen.buffers(),
            Ok(Value::Sparse(sparse)) => [sparse.positions.buffers(), sparse.values.buffers()].concat(),
            _ => Vec::new(),
        }
    }

    /// The bytes of the buffers that dropping this would free.
    pub(crate) fn bytes_held_alone(&self) -> usize {
        match &self.0.value {
            _ if !self.0.is_unique() => 0,
            Value::View(owner) | Value::Away(Away::Held(owner)) => owner.bytes_held_alone(),
            Value::Away(Away::Gpu(buffer)) if std::sync::Arc::strong_count(buffer) > 1 => 0,
            _ => self.buffers().iter().map(|[_, bytes]| bytes).sum(),
        }
    }

    /// Whether a CPU kernel can read this as it is.
    #[inline]
    pub(crate) fn is_dense(&self) -> bool {
        matches!(self.0.value, Value::Dense(_) | Value::View(_))
    }

    /// Whether this has every element, on whichever devices, and belongs to no transform.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.0.value, Value::Dense(_) | Value::View(_) | Value::Away(_))
    }

    /// Whether a transform or a gradient collector follows this, so that nothing computed from it may be kept.
    pub fn is_traced(&self) -> bool {
        self.tracer().is_some()
    }

    /// Whether this has no clones.
    pub(crate) fn is_only_owner(&mut self) -> bool {
        self.0.is_unique()
    }

    #[inline]
    pub(crate) fn away(&self) -> Option<&Away> {
        if let Value::Away(away) = &self.0.value { Some(away) } else { None }
    }

    #[inline]
    pub(crate) fn tracer(&self) -> Option<&Tracer> {
        if let Value::Traced(tracer) = &self.0.value { Some(tracer) } else { None }
    }

    #[inline]
    pub(crate) fn sparse(&self) -> Option<&Sparse> {
        if let Value::Sparse(sparse) = &self.0.value { Some(sparse) } else { None }
    }

    #[inline]
    pub(crate) fn frozen(&self) -> Option<&Frozen> {
        if let Value::Frozen(frozen) = &self.0.value { Some(frozen) } else { None }
    }

    /// Shares this tensor's storage.
    pub(crate) fn viewed_as(&self, dtype: DType, layout: Layout) -> Result<Tensor, Error> {
        let owner = if let Value::View(owner) = &self.0.value { owner } else { self };
        let node = Arc::new(Node { dtype, layout, place: Place::CPU, value: Value::View(owner.clone()) });
        Node::count().map(|()| Tensor(node))
    }

    /// Takes another shape of the same size, if this holds its own row-major elements and nothing else can see it.
    #[inline]
    pub(crate) fn try_reshape(&mut self, shape: &[usize]) -> bool {
        let Some(Node { layout, value: Value::Dense(storage), .. }) =
            Arc::get_mut(&mut self.0).filter(|node| node.layout.is_contiguous())
        else {
            return false;
        };
        (*layout, storage.derived) = (Layout::row_major(shape), Derived::default());
        true
    }

    /// The same storage in another order of axes. A new result needs no view for that.
    #[inline]
    pub(crate) fn into_order(mut self, order: Layout) -> Result<Tensor, Error> {
        self.reorder(order).map(|()| self)
    }

    /// [`Tensor::into_order`] in place.
    #[inline]
    pub(crate) fn reorder(&mut self, order: Layout) -> Result<(), Error> {
        match Arc::get_mut(&mut self.0) {
            Some(Node { layout, value: Value::Dense(_) | Value::View(_), .. }) => *layout = order,
            _ => *self = self.viewed_as(self.dtype(), order)?,
        }
        Ok(())
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    #[inline(always)]
    fn storage(&self) -> &Storage {
        let mut node = &self.0;
        loop {
            match &node.value {
                Value::Dense(storage) => return storage,
                Value::View(owner) => node = &owner.0,
                _ => unreachable!("only dense tensors reach a kernel"),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn as_input(&self) -> View<'_> {
        let Storage { buffer, derived } = self.storage();
        View { bytes: buffer, dtype: self.dtype(), layout: &self.0.layout, derived: Some(derived) }
    }

    /// The elements, if this holds its own in row-major order.
    #[inline(always)]
    pub(crate) fn own_bytes(&self) -> Option<&[u8]> {
        match &self.0.value {
            Value::Dense(storage) if self.0.layout.is_contiguous() => Some(&storage.buffer),
            _ => None,
        }
    }

    /// The elements for writing, if they are row-major and nothing else can see them.
    pub(crate) fn as_output(&mut self) -> Option<Output<'_>> {
        let Node { dtype, layout, value, .. } =
            Arc::get_mut(&mut self.0).filter(|node| node.layout.is_contiguous())?;
        let storage = match value {
            Value::Dense(storage) => storage,
            Value::View(owner) => match &mut Arc::get_mut(&mut owner.0)?.value {
                Value::Dense(storage) => storage,
                _ => unreachable!("a view's owner is dense"),
            },
            _ => return None,
        };
        storage.derived = Derived::default();
        let bytes = &mut storage.buffer[layout.offset() * dtype.size()..][..layout.size() * dtype.size()];
        Some(Output { bytes, dtype: *dtype, shape: layout.shape() })
    }
}

impl Typed for Tensor {
    #[inline]
    fn dtype(&self) -> DType {
        self.dtype()
    }

    #[inline]
    fn shape(&self) -> &[usize] {
        self.shape()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Tuple(self.shape()), self.dtype())
    }
}
