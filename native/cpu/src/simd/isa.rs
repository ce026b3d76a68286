//! The choice of instruction set, made at run time.

use corten_base::{Result, ensure};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// An instruction set that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    Avx512,
    Avx2,
    Neon,
    Portable,
}

const UNSET: u8 = u8::MAX;
static CURRENT: AtomicU8 = AtomicU8::new(UNSET);

impl Isa {
    const ALL: [Isa; 4] = [Isa::Avx512, Isa::Avx2, Isa::Neon, Isa::Portable];

    pub fn name(self) -> &'static str {
        ["avx512", "avx2", "neon", "portable"][self as usize]
    }

    /// The instruction sets that this machine has, fastest first.
    pub fn supported() -> Vec<Isa> {
        let present = |isa: &Isa| match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => pulp::x86::V4::is_available(),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => pulp::x86::V3::is_available() && is_x86_feature_detected!("f16c"),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => pulp::aarch64::Neon::is_available(),
            other => *other == Isa::Portable,
        };
        Isa::ALL.into_iter().filter(present).collect()
    }

    #[inline]
    pub fn current() -> Isa {
        Isa::ALL.get(usize::from(CURRENT.load(Relaxed))).copied().unwrap_or_else(Isa::detect)
    }

    #[cold]
    fn detect() -> Isa {
        let best = Isa::supported()[0];
        CURRENT
            .compare_exchange(UNSET, best as u8, Relaxed, Relaxed)
            .map_or_else(|_| Isa::current(), |_| best)
    }

    /// Makes every later operation in the process use the named instruction set.
    pub fn force(name: &str) -> Result<()> {
        let supported = Isa::supported();
        let names: Vec<&str> = supported.iter().map(|isa| isa.name()).collect();
        let found = names.iter().position(|&each| each == name);
        ensure!(
            found.is_some(),
            "instruction set",
            "'{name}' is not one of this CPU's: {}",
            names.join(", ")
        );
        CURRENT.store(supported[found.unwrap_or_default()] as u8, Relaxed);
        Ok(())
    }
}

/// An instruction set that is known to be present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Present(Isa);

impl Present {
    #[inline]
    pub fn current() -> Present {
        Present(Isa::current())
    }

    #[inline]
    pub fn isa(self) -> Isa {
        self.0
    }

    /// The elements in a vector.
    #[inline]
    pub fn lanes<T>(self) -> usize {
        let bytes = match self.0 {
            Isa::Avx512 => 64,
            Isa::Avx2 => 32,
            Isa::Neon | Isa::Portable => 16,
        };
        bytes / size_of::<T>()
    }
}

/// For the instruction set whose vectors have so many bytes. The others have 16.
pub(crate) const fn has_32_registers(bytes: usize) -> bool {
    bytes == 64 || cfg!(target_arch = "aarch64")
}

/// Makes a closure `FnOnce` alone. Any other is called through a shim, which a large body is not inlined across.
#[inline(always)]
pub(crate) fn once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}

/// Compiles the body once for each instruction set and runs the current (or the given) one.
///
/// Whatever the body calls must be `#[inline(always)]`, or it is compiled for the baseline CPU.
macro_rules! dispatch {
    ($simd:ident => $body:expr) => {
        dispatch!($crate::simd::isa::Present::current(), $simd => $body)
    };
    ($present:expr, $simd:ident => $body:expr) => {
        match $crate::simd::isa::Present::isa($present) {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512 => {
                // SAFETY: a `Present` only holds instruction sets that were detected.
                let $simd = unsafe { pulp::x86::V4::new_unchecked() };
                pulp::Simd::vectorize($simd, $crate::simd::isa::once(#[inline(always)] || $body))
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2 => {
                // SAFETY: as above.
                let $simd = unsafe { pulp::x86::V3::new_unchecked() };
                pulp::Simd::vectorize($simd, $crate::simd::isa::once(#[inline(always)] || $body))
            }
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon => {
                // SAFETY: as above.
                let $simd = unsafe { pulp::aarch64::Neon::new_unchecked() };
                pulp::Simd::vectorize($simd, $crate::simd::isa::once(#[inline(always)] || $body))
            }
            _ => {
                let $simd = $crate::simd::Portable {};
                $body
            }
        }
    };
}

#[inline(always)]
fn fetch<T, const NEAR: bool>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if NEAR {
            _mm_prefetch(address.cast(), _MM_HINT_T0)
        } else {
            _mm_prefetch(address.cast(), _MM_HINT_T1)
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::asm;
        if NEAR {
            asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
        } else {
            asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
        }
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Hints that the cache line at an address, which need not be valid, is about to be used.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    fetch::<T, false>(address);
}

/// [`prefetch`] into the L1 cache.
#[inline(always)]
pub(crate) fn prefetch_near<T>(address: *const T) {
    fetch::<T, true>(address);
}

/// For a loop that walks up through memory: fetches as many bytes as `current` has, from further on.
#[inline(always)]
pub(crate) fn prefetch_ahead<T>(current: &[T]) {
    const DISTANCE: usize = 2048;
    for line in 0..size_of_val(current).div_ceil(64) {
        prefetch_near(current.as_ptr().wrapping_byte_add(DISTANCE + 64 * line));
    }
}

/// The same address, which the compiler then keeps in a register of its own.
#[inline(always)]
pub(crate) fn opaque<T>(mut address: *const T) -> *const T {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) address, options(pure, readonly, nostack, preserves_flags))
    };
    address
}

#[cfg(all(test, target_arch = "aarch64"))]
mod tests {
    use super::Isa;

    /// The kernel tests run on whatever is supported, so they would pass without NEON.
    #[test]
    fn neon_is_the_default_on_arm() {
        assert_eq!(Isa::supported(), [Isa::Neon, Isa::Portable]);
    }
}
