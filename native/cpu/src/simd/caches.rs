//! The sizes of a core's data caches.

use std::sync::LazyLock;

/// In bytes.
#[derive(Clone, Copy)]
pub(crate) struct Caches {
    pub first: usize,
    pub second: usize,
}

pub(crate) fn caches() -> Caches {
    static CACHES: LazyLock<Caches> = LazyLock::new(|| Caches {
        first: reported(1).unwrap_or(64 << 10).max(16 << 10),
        second: reported(2).unwrap_or(1 << 20).max(256 << 10),
    });
    *CACHES
}

#[cfg(target_arch = "x86_64")]
fn reported(level: u8) -> Option<usize> {
    let mut all = raw_cpuid::CpuId::new().get_cache_parameters()?;
    let cache =
        all.find(|each| each.level() == level && each.cache_type() != raw_cpuid::CacheType::Instruction)?;
    Some(
        cache.associativity() * cache.physical_line_partitions() * cache.coherency_line_size() * cache.sets(),
    )
}

/// Only the kernel may read Arm's registers for this.
#[cfg(not(target_arch = "x86_64"))]
fn reported(_: u8) -> Option<usize> {
    None
}
