//! Where a tensor's elements are: on one device, or spread over several.

use crate::shape::Tuple;
use crate::{Device, Result, ensure};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    On(Device),
    Sharded(Arc<Sharding>),
}

/// A piece on each of some devices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sharding {
    pub devices: Vec<Device>,
    /// None if every piece is the whole array.
    pub split: Option<Split>,
    /// Whether an update in place may leave the array with another sharding.
    pub is_free: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    pub axis: usize,
    /// Of each piece along the axis.
    pub sizes: Vec<usize>,
}

impl Split {
    /// Earlier pieces take what does not divide.
    pub fn even(axis: usize, len: usize, count: usize) -> Split {
        Split {
            axis,
            sizes: (0..count).map(|piece| len / count + usize::from(piece < len % count)).collect(),
        }
    }

    /// One piece's part of the axis.
    pub fn range(&self, piece: usize) -> Range<usize> {
        let start = self.sizes[..piece].iter().sum();
        start..start + self.sizes[piece]
    }
}

impl Sharding {
    pub fn with_split(&self, split: Option<Split>) -> Sharding {
        Sharding { devices: self.devices.clone(), split, is_free: self.is_free }
    }

    pub fn check_fits(&self, op: &'static str, shape: &[usize]) -> Result<()> {
        let count = self.devices.len();
        ensure!(count > 0, op, "needs at least one device");
        let Some(Split { axis, sizes }) = &self.split else { return Ok(()) };
        ensure!(sizes.len() == count, op, "{} sizes do not match {count} devices", sizes.len());
        let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
        ensure!(
            shape.get(*axis) == Some(&total),
            op,
            "pieces of {} do not add up to axis {axis} of {}",
            Tuple(sizes),
            Tuple(shape)
        );
        Ok(())
    }
}

impl Place {
    pub const CPU: Place = Place::On(Device::Cpu);

    #[inline]
    pub fn is_cpu(&self) -> bool {
        matches!(self, Place::On(Device::Cpu))
    }

    pub fn is_gpu(&self) -> bool {
        matches!(self, Place::On(Device::Gpu(_)))
    }

    /// The only device, or the first.
    pub fn device(&self) -> Device {
        match self {
            Place::On(device) => *device,
            Place::Sharded(sharding) => sharding.devices[0],
        }
    }

    #[inline]
    pub fn sharding(&self) -> Option<&Sharding> {
        if let Place::Sharded(sharding) = self { Some(sharding) } else { None }
    }

    /// With the axis of a split renumbered, or replicated where it has no number any more.
    pub fn with_axis(&self, renumber: impl FnOnce(usize) -> Option<usize>) -> Place {
        match self.sharding() {
            Some(sharding @ Sharding { split: Some(Split { axis, sizes }), .. }) => {
                sharding.with_split(renumber(*axis).map(|axis| Split { axis, sizes: sizes.clone() })).into()
            }
            _ => self.clone(),
        }
    }
}

impl From<Sharding> for Place {
    fn from(sharding: Sharding) -> Place {
        Place::Sharded(Arc::new(sharding))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::On(device) => device.fmt(f),
            Place::Sharded(sharding) => Tuple(&sharding.devices).fmt(f),
        }
    }
}
