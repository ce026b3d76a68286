//! The enums and constants that both sides know. `gradle/bridge.gradle` writes Java's from this file and from the
//! tables of elementwise operations.

use super::convert::FromJava;
use corten::events::{Side, Surrogate, WeightLaw};
use corten::{BinaryOp, DType, ReduceOp, Result, UnaryOp, invalid};
use jni::JNIEnv;
use std::fmt::Debug;

/// A device is a GPU's number, this for the CPU, and on down from here for logical CPUs.
pub(super) const CPU: i64 = -1;

/// An optional enum that is left out.
const ABSENT: i32 = -1;

/// The axis of an argument that `vmap` does not map. Users' programs are compiled with this value.
pub(super) const UNMAPPED: i32 = -2147483648;

/// The numbers in an item of an index. The first is its `IndexKind`.
pub(super) const INDEX_ITEM_LEN: usize = 4;

/// What `close` returns for a handle that names no array.
pub(super) const NO_REMAINS: i64 = -1;

/// The highest bits of what `close` returns, which hold the sizes.
pub(super) const REMAINS_SIZE_BITS: u8 = 48;

/// A row of tokens is its length, and then these columns: ids, types, texts or -1, starts and ends.
pub(super) const TOKEN_COLUMNS: usize = 5;

/// An enum that crosses as an `int`: its position in `ALL`.
pub(super) trait Code: Copy + Debug + 'static {
    const ALL: &[Self];

    fn code(self) -> i32;

    #[inline(always)]
    fn of(code: i64) -> Result<Self> {
        let known = Self::ALL.get(code as usize).copied();
        known.ok_or_else(|| invalid!("argument", "{code} names no {}", std::any::type_name::<Self>()))
    }
}

impl<T: Code> FromJava for T {
    type Raw<'local> = i32;
    const DESCRIPTOR: &'static str = "I";

    #[inline(always)]
    fn from_java(_: &mut JNIEnv, code: i32) -> Result<T> {
        T::of(code.into())
    }
}

impl<T: Code> FromJava for Option<T> {
    type Raw<'local> = i32;
    const DESCRIPTOR: &'static str = "I";

    #[inline(always)]
    fn from_java(_: &mut JNIEnv, code: i32) -> Result<Option<T>> {
        (code != ABSENT).then(|| T::of(code.into())).transpose()
    }
}

macro_rules! declare {
    (use $($declared_elsewhere:tt)*) => {};
    (enum $(#[$doc:meta])* $name:ident { $($variant:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub(super) enum $name { $($variant),* }
    };
}

/// `enum` declares an enum for the bridge alone. `use` numbers one of the library's by name, so its own order does not
/// matter, and a variant that is missing here does not compile.
macro_rules! codes {
    ($($(#[$doc:meta])* $keyword:ident $name:ident { $($variant:ident),* $(,)? })*) => {
        $(
            declare!($keyword $(#[$doc])* $name { $($variant),* });

            impl Code for $name {
                const ALL: &[Self] = &[$($name::$variant),*];

                #[inline(always)]
                fn code(self) -> i32 {
                    enum Position { $($variant),* }
                    match self { $($name::$variant => Position::$variant as i32),* }
                }
            }
        )*

        /// Every variant's name, in the order of the codes. A jar whose list differs is refused.
        pub(super) fn roster() -> String {
            [$(names::<$name>(),)* names::<UnaryOp>(), names::<BinaryOp>()].join(";")
        }
    };
}

codes! {
    use DType { Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64 }
    use ReduceOp { Sum, Prod, Max, Min }
    use Side { Inputs, Outputs }
    use Surrogate { Sigmoid, Arctan, Triangle }
    use WeightLaw { Constant, Uniform, Normal }

    enum CellKind { Relu, Tanh, Gru, Lstm }
    enum IndexKind { At, Slice, NewAxis, Ellipsis, Array, Pick }
    enum PadKind { Constant, Edge, Reflect, Symmetric, Wrap }
    enum PoolKind { Max, Average, AverageWithPadding, Norm }

    /// The names are those of DJL's `SparseFormat`.
    enum FormatKind { Dense, RowSparse, Csr, Coo }

    /// What Java needs to know of an error: which exception it is, and whether it can do something about it.
    enum Failure { Argument, State, StaleHandle, OutOfMemory, Engine }
}

macro_rules! operation_codes {
    ($($name:ident),*) => {$(
        impl Code for $name {
            const ALL: &[Self] = $name::ALL;

            fn code(self) -> i32 {
                self as i32
            }
        }
    )*};
}

operation_codes!(UnaryOp, BinaryOp);

fn names<T: Code>() -> String {
    T::ALL.iter().map(|variant| format!("{variant:?}")).collect::<Vec<_>>().join(",")
}
