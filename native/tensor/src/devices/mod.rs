//! Tensors away from the CPU: on a GPU, on a logical CPU, or in pieces on several devices.
//!
//! A primitive runs where its inputs are, and they must agree. A CPU tensor of one element, as a plain number
//! becomes, goes anywhere.

pub(crate) mod gpu;
mod rules;
pub mod shards;
mod transfer;
mod updates;

use crate::Tensor;
use crate::apply::{self, Results, apply_all_to};
use corten_base::{Device, Place, Primitive, Result, invalid};
use corten_cuda::{Buffer, Gpu};
use std::cell::Cell;
use std::sync::Arc;
pub(crate) use transfer::carry;
pub use transfer::{moved, replace, take_over};

thread_local! {
    static HOME: Cell<Device> = const { Cell::new(Device::Cpu) };
}

/// The elements of a tensor whose place is not the CPU.
pub(crate) enum Away {
    Gpu(Arc<Buffer>),
    /// A dense CPU tensor: any on a logical CPU, and for a GPU one that repeats a single element, which kernels take as
    /// an argument.
    Held(Tensor),
    /// One for each device of the sharding.
    Pieces(Vec<Tensor>),
}

/// Refuses a device that cannot hold tensors here, with the reason.
pub fn check(device: Device) -> Result<()> {
    if let Device::Gpu(ordinal) = device { Gpu::get(ordinal).map(drop) } else { Ok(()) }
}

/// Returns once every GPU has finished the work given to it so far.
pub fn wait() -> Result<()> {
    Gpu::opened().try_for_each(Gpu::wait)
}

/// Where this thread makes the tensors that have no inputs.
pub(crate) fn home() -> Device {
    HOME.get()
}

/// Changes that for some work. Tensors made from the program's own values still start on the CPU.
pub fn with_home<R>(device: Device, work: impl FnOnce() -> R) -> R {
    struct Restore(Device);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOME.set(self.0);
        }
    }
    let _restore = Restore(HOME.replace(device));
    work()
}

/// Makes a tensor from nothing but numbers, on a device.
pub fn made_on(device: Device, make: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    with_home(device, || moved(&make()?, &Place::On(device)))
}

impl Tensor {
    /// Makes a constant on this tensor's device.
    #[inline]
    pub(crate) fn beside(&self, make: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        if self.place().is_cpu() { make() } else { made_on(self.device(), make) }
    }

    /// A number that met an operand on a device, as a tensor of that device. Rules may compute on it alone.
    pub(crate) fn following(&self, other: &Tensor) -> Tensor {
        let is_number = !other.place().is_cpu() && self.is_dense() && self.only_element().is_some();
        if is_number { Tensor::held(self.clone(), other.device()) } else { self.clone() }
    }

    /// The dense CPU tensor that has the elements, if one does.
    pub(crate) fn on_host(&self) -> Option<&Tensor> {
        match self.away() {
            Some(Away::Held(held)) => Some(held),
            _ => self.is_dense().then_some(self),
        }
    }

    /// The bytes of the one element that stands at every position, if the host has them.
    pub(crate) fn only_element(&self) -> Option<&[u8]> {
        let (view, size) = (self.on_host()?.as_input(), self.dtype().size());
        let mut axes = view.layout.shape().iter().zip(view.layout.strides());
        let repeats = self.size() > 0 && axes.all(|(&len, &stride)| len == 1 || stride == 0);
        (repeats || view.bytes.len() == size).then(|| &view.bytes[view.layout.offset() * size..][..size])
    }
}

/// The device of plain tensors that are not sharded.
pub(crate) fn common_device<'a>(
    op: &'static str,
    inputs: impl IntoIterator<Item = &'a Tensor>,
) -> Result<Device> {
    let mut bound =
        inputs.into_iter().filter(|x| !(x.is_dense() && x.only_element().is_some())).map(Tensor::device);
    let first = bound.next().unwrap_or(Device::Cpu);
    match bound.find(|&device| device != first) {
        Some(other) => Err(invalid!(op, "the operands are on {first} and {other}: move one with toDevice")),
        None => Ok(first),
    }
}

/// Where a primitive's result will be, for a transform that does not compute it yet.
pub(crate) fn expected_place(primitive: &Primitive, inputs: &[&Tensor], shape: &[usize]) -> Place {
    if let Primitive::Move(place) = primitive {
        return place.clone();
    }
    match inputs.iter().find(|x| x.place().sharding().is_some()) {
        Some(x) => x.place().with_axis(|axis| (x.shape() == shape).then_some(axis)),
        None => inputs.iter().map(|x| x.place()).find(|place| !place.is_cpu()).cloned().unwrap_or(Place::CPU),
    }
}

/// A primitive on plain tensors that are not all on the CPU, or one without inputs away from it.
pub(crate) fn apply(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    if inputs.iter().any(|x| x.place().sharding().is_some()) {
        return rules::apply(primitive, inputs);
    }
    let device =
        if inputs.is_empty() { home() } else { common_device(primitive.name(), inputs.iter().copied())? };
    let types = primitive.infer(inputs)?;
    let shape = &types[0].shape;
    let is_trivial = || {
        let is_tiny = shape.iter().product::<usize>() == 1 && inputs.iter().all(|x| x.size() == 1);
        inputs.iter().all(|x| x.only_element().is_some())
            && (is_tiny || matches!(primitive, Primitive::View(_)) && !shape.contains(&0))
    };
    let results = match device {
        Device::Gpu(ordinal) if !is_trivial() => {
            return gpu::apply(Gpu::get(ordinal)?, primitive, inputs, &types);
        }
        _ if inputs.is_empty() => apply::on_cpu(primitive, &[])?,
        _ => apply_all_to(primitive, &on_host(inputs))?,
    };
    Ok(results.into_iter().map(|result| Tensor::held(result, device)).collect())
}

/// Of tensors that the host has.
pub(crate) fn on_host(inputs: &[&Tensor]) -> Vec<Tensor> {
    inputs.iter().map(|x| x.on_host().expect("only a GPU keeps elements from the host").clone()).collect()
}

/// Like [`apply::apply_in_place`] for plain tensors, but false unless the target's memory can be reused.
pub(crate) fn try_in_place(primitive: &Primitive, target: &mut Tensor, others: &[&Tensor]) -> Result<bool> {
    if target.place().sharding().is_some() {
        return updates::try_in_place(primitive, target, others);
    }
    if others.iter().any(|x| x.place().sharding().is_some()) {
        return Ok(false);
    }
    match common_device(primitive.name(), [&*target].into_iter().chain(others.iter().copied()))? {
        device if device != target.device() => Ok(false),
        Device::Gpu(ordinal) => gpu::try_in_place(Gpu::get(ordinal)?, primitive, target, others),
        Device::Cpu => Ok(false),
        Device::LogicalCpu(_) => {
            let others = on_host(others);
            let others: Vec<&Tensor> = others.iter().collect();
            target
                .change_parts(|parts| apply::apply_in_place(primitive, &mut parts[0], &others))
                .map(|()| true)
        }
    }
}

impl Tensor {
    /// The held tensor, or the pieces.
    pub(crate) fn parts(&self) -> Vec<Tensor> {
        match self.away() {
            Some(Away::Held(held)) => vec![held.clone()],
            Some(Away::Pieces(pieces)) => pieces.clone(),
            _ => unreachable!("only held and sharded tensors have parts"),
        }
    }

    /// Changes the parts, which keep their types. They are shared only if this tensor is.
    pub(crate) fn change_parts(&mut self, change: impl FnOnce(&mut [Tensor]) -> Result<()>) -> Result<()> {
        let mut parts = self.parts();
        *self = self.type_only();
        let outcome = change(&mut parts);
        *self = match self.place() {
            Place::On(device) => Tensor::held(parts.remove(0), *device),
            place => Tensor::in_pieces(self.shape(), place.clone(), parts),
        };
        outcome
    }

    /// Gives a plain tensor row-major memory that nothing else can see, by copying if need be.
    pub(crate) fn make_writable(&mut self) -> Result<()> {
        match (self.away(), self.device()) {
            (Some(Away::Pieces(_)), _) | (Some(Away::Held(_)), Device::LogicalCpu(_)) => {
                self.change_parts(|parts| parts.iter_mut().try_for_each(Tensor::make_writable))
            }
            (_, Device::Gpu(ordinal)) => gpu::make_writable(Gpu::get(ordinal)?, self),
            _ => {
                if self.as_output().is_none() {
                    *self = crate::ops::copy(self)?;
                }
                Ok(())
            }
        }
    }
}
