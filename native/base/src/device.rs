use std::fmt;

/// Where a tensor's memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Device {
    Cpu,
    Gpu(usize),
    /// The CPU under another name, so that work across devices can run on any machine.
    LogicalCpu(usize),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Device::Cpu => write!(f, "cpu()"),
            Device::Gpu(ordinal) => write!(f, "gpu({ordinal})"),
            Device::LogicalCpu(ordinal) => write!(f, "vcpu({ordinal})"),
        }
    }
}
