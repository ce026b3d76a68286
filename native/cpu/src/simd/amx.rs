//! Intel's eight matrix registers: the right to use them, their sizes, and moves to and from memory.

use crate::Isa;
use std::arch::asm;
use std::marker::PhantomData;
use std::sync::LazyLock;

/// A register has at most so many rows, of as many words.
pub(crate) const SIDE: usize = 16;

/// Proof that the process may use the registers, and that the CPU has AVX-512 with VNNI.
#[derive(Clone, Copy)]
pub(crate) struct Amx(());

impl Amx {
    /// Linux enlarges a thread's signal frames for them, so a process must ask first. It refuses where a signal stack is
    /// too small.
    pub fn granted() -> Option<Amx> {
        static GRANTED: LazyLock<bool> = LazyLock::new(|| {
            const REQUEST_PERMISSION: libc::c_long = 0x1023;
            const TILE_DATA: libc::c_long = 18;
            let features = raw_cpuid::CpuId::new().get_extended_feature_info();
            features.is_some_and(|own| own.has_amx_tile() && own.has_amx_int8() && own.has_amx_bf16())
                && is_x86_feature_detected!("avx512vnni")
                // SAFETY: the call takes no addresses.
                && unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) } == 0
        });
        (Isa::current() == Isa::Avx512 && *GRANTED).then_some(Amx(()))
    }

    /// Other libraries may use the registers between two tasks, and some set them up only once for a thread. So each
    /// task sets them up anew, and then as it found them.
    pub fn engage(self) -> Registers {
        let mut found = Setup::NONE;
        // SAFETY: the registers were granted, and a setup has the size that is stored.
        unsafe { asm!("sttilecfg [{}]", in(reg) &mut found, options(nostack, preserves_flags)) };
        Registers { found, on_this_thread: PhantomData }
    }
}

/// This thread's registers, which nothing else may use meanwhile.
pub(crate) struct Registers {
    found: Setup,
    on_this_thread: PhantomData<*const ()>,
}

#[repr(C, align(64))]
struct Setup {
    palette: [u8; 16],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

impl Setup {
    /// Loading it releases the registers, so that a switch of threads need not save 8 KiB of them.
    const NONE: Setup = Setup { palette: [0; 16], row_bytes: [0; 16], rows: [0; 16] };

    /// # Safety
    /// The registers must have been granted, and the setup be one that the CPU takes.
    unsafe fn load(&self) {
        // SAFETY: the caller's promise.
        unsafe { asm!("ldtilecfg [{}]", in(reg) self, options(nostack, readonly, preserves_flags)) };
    }
}

impl Registers {
    /// Gives each register so many rows and words.
    pub fn set_up(&mut self, sizes: [[usize; 2]; 8]) {
        assert!(sizes.as_flattened().iter().all(|size| (1..=SIDE).contains(size)));
        let mut setup = Setup::NONE;
        setup.palette[0] = 1;
        for (at, [rows, words]) in sizes.into_iter().enumerate() {
            (setup.rows[at], setup.row_bytes[at]) = (rows as u8, 4 * words as u16);
        }
        // SAFETY: the registers were granted, and these sizes are within theirs.
        unsafe { setup.load() };
    }
}

impl Drop for Registers {
    fn drop(&mut self) {
        // SAFETY: the registers were granted, and the CPU stored this setup.
        unsafe { self.found.load() };
    }
}

/// Rows lie `pitch` words apart. With the hint `"t1"`, the values make way first in the L1 cache.
macro_rules! load {
    ($register:expr, $address:expr, $pitch:expr $(, $hint:literal)?) => {
        std::arch::asm!(concat!("tileloadd", $($hint,)? " tmm{}, [{} + {} * 4]"), const $register, in(reg) $address, in(reg) $pitch, options(nostack, readonly, preserves_flags))
    };
}

macro_rules! store {
    ($register:expr, $address:expr, $pitch:expr) => {
        std::arch::asm!("tilestored [{} + {} * 4], tmm{}", in(reg) $address, in(reg) $pitch, const $register, options(nostack, preserves_flags))
    };
}

macro_rules! clear {
    ($($register:expr),+) => {
        $(std::arch::asm!("tilezero tmm{}", const $register, options(nostack, nomem, preserves_flags));)+
    };
}

/// Adds the product of the last two registers to the first.
macro_rules! add_product {
    ($instruction:literal, $sums:expr, $left:expr, $right:expr) => {
        std::arch::asm!(concat!($instruction, " tmm{}, tmm{}, tmm{}"), const $sums, const $left, const $right, options(nostack, nomem, preserves_flags))
    };
}

pub(crate) use {add_product, clear, load, store};
