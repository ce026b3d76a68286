//! What a kernel's source depends on, and that source. The entry point is written from the types of the arguments, so
//! the compiler checks every call against the kernel's own parameters.

use crate::chain::Formula;
use corten_base::DType;
use smallvec::SmallVec;

macro_rules! sources {
    ($($family:ident: $($file:literal)+,)*) => {
        /// The files that some kernels are in.
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) enum Family {
            $($family,)*
        }

        const SOURCES: &[&str] = &[$(concat!($(include_str!(concat!("../kernels/", $file))),+),)*];
    };
}

sources! {
    Attention: "attention.cu",
    BatchNorm: "rows.cuh" "moments.cuh" "batch_norm.cu",
    Chains: "entries.cuh" "totals.cu" "chains.cu",
    Contraction: "tensor_cores.cuh" "conveyor.cuh" "wide_products.cuh" "contraction.cu",
    Convolution: "windows.cu" "convolution.cu",
    Events: "events.cu",
    Fourier: "fourier.cu",
    Index: "index.cu",
    Layers: "rows.cuh" "moments.cuh" "layers.cu",
    NarrowAttention: "attention.cu" "tensor_cores.cuh" "narrow_attention.cu",
    Optimizer: "optimizer.cu",
    Order: "entries.cuh" "order.cu",
    Products: "products.cu",
    Random: "random.cu",
    Scan: "scan.cu",
    Scatter: "scatter.cu",
    Totals: "entries.cuh" "totals.cu",
    Windows: "windows.cu",
}

const PRELUDE: &str = concat!(
    include_str!("../kernels/types.cuh"),
    include_str!("../kernels/extended.cuh"),
    include_str!("../kernels/arrays.cuh"),
    include_str!("../kernels/teams.cuh"),
    include_str!("../kernels/operations.cuh"),
    // The tests' compiler precompiles what comes before this.
    "// End of the prelude.\n",
);

/// An argument of a template.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Parameter {
    Name(&'static str),
    Fold(&'static str),
    Number(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Argument {
    Index,
    Word,
    /// A float32 or a float64.
    Real(DType),
    Pointer(DType),
    /// With room for this many axes.
    Array(DType, u8),
    Dense(DType),
    List(u16),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub family: Family,
    pub name: &'static str,
    pub parameters: SmallVec<[Parameter; 3]>,
    pub arguments: SmallVec<[Argument; 16]>,
    pub formula: Option<Formula>,
    /// Of a block's shared memory, beyond what the kernel declares.
    pub shared_bytes: u32,
    /// Whether indices need 64 bits, which a GPU multiplies and divides several times as slowly as 32.
    pub is_huge: bool,
}

impl Signature {
    pub fn entry_point(&self) -> String {
        format!("corten_{}", self.name)
    }

    pub fn source(&self) -> String {
        let parameter = |parameter: &Parameter| match parameter {
            Parameter::Name(name) => name.to_string(),
            Parameter::Fold(name) => format!("fold::{name}"),
            Parameter::Number(number) => number.to_string(),
        };
        let declare = |(at, argument): (usize, &Argument)| match argument {
            Argument::Index | Argument::Word | Argument::Real(_) => format!("Word a{at}"),
            Argument::Pointer(dtype) => format!("{dtype}* a{at}"),
            Argument::Array(dtype, axes) => format!("const __grid_constant__ Array<{dtype}, {axes}> a{at}"),
            Argument::Dense(dtype) => format!("const __grid_constant__ Dense<{dtype}> a{at}"),
            Argument::List(capacity) => format!("const __grid_constant__ List<{capacity}> a{at}"),
        };
        let pass = |(at, argument): (usize, &Argument)| match argument {
            Argument::Index => format!("Index(a{at})"),
            Argument::Real(dtype) => format!("reinterpret<{dtype}>(a{at})"),
            _ => format!("a{at}"),
        };
        let parameters = self.parameters.iter().map(parameter).collect::<Vec<_>>().join(", ");
        let parameters = if parameters.is_empty() { parameters } else { format!("<{parameters}>") };
        let declared = self.arguments.iter().enumerate().map(declare).collect::<Vec<_>>().join(", ");
        let passed = self.arguments.iter().enumerate().map(pass).collect::<Vec<_>>().join(", ");
        let (name, entry, family) = (self.name, self.entry_point(), SOURCES[self.family as usize]);
        let chain = self.formula.as_ref().map(Formula::source).unwrap_or_default();
        let index = if self.is_huge { "long long" } else { "int" };
        format!(
            "using Index = {index};\n{PRELUDE}{chain}{family}\n\
             extern \"C\" __global__ void __launch_bounds__(BLOCK) {entry}({declared}) {{\n    \
             {name}{parameters}({passed});\n}}\n"
        )
    }
}
