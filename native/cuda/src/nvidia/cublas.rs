//! cuBLASLt.

use super::{Handle, Status, functions};
use std::ffi::c_void;

pub(crate) const ALLOCATION_FAILED: Status = 3;
pub(crate) const NOT_SUPPORTED: Status = 15;

#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum DataType {
    F32 = 0,
    F64 = 1,
    F16 = 2,
    BF16 = 14,
}

#[repr(i32)]
pub(crate) enum Compute {
    F32 = 68,
    F64 = 70,
    Tf32 = 77,
}

/// The attributes of a product, of a matrix's layout and of a search for algorithms.
pub(crate) mod attribute {
    pub const TRANSPOSES: [i32; 2] = [3, 4];
    pub const EPILOGUE: i32 = 7;
    pub const BIAS_POINTER: i32 = 8;

    pub const BATCH_COUNT: i32 = 5;
    pub const BATCH_STRIDE: i32 = 6;

    pub const WORKSPACE_BYTES: i32 = 1;
    pub const REDUCTION_SCHEMES: i32 = 3;
    pub const ALIGNMENTS: [i32; 4] = [5, 6, 7, 8];
}

pub(crate) fn epilogue(bias: bool, gelu: bool) -> u32 {
    (4 * u32::from(bias) + 32 * u32::from(gelu)).max(1)
}

pub(crate) type Algorithm = [u64; 8];

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Heuristic {
    pub algorithm: Algorithm,
    workspace_bytes: usize,
    pub status: Status,
    unused: [u32; 5],
}

functions! {
    CublasLt in ["libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so", "cublasLt64_13.dll", "cublasLt64_12.dll"];
    fn cublasLtGetVersion() -> usize;
    fn cublasLtCreate(&mut Handle) -> Status;
    fn cublasLtMatmulDescCreate(&mut Handle, Compute, DataType) -> Status;
    fn cublasLtMatmulDescSetAttribute(Handle, i32, *const c_void, usize) -> Status;
    fn cublasLtMatmulDescDestroy(Handle) -> Status;
    fn cublasLtMatrixLayoutCreate(&mut Handle, DataType, u64, u64, i64) -> Status;
    fn cublasLtMatrixLayoutSetAttribute(Handle, i32, *const c_void, usize) -> Status;
    fn cublasLtMatrixLayoutDestroy(Handle) -> Status;
    fn cublasLtMatmulPreferenceCreate(&mut Handle) -> Status;
    fn cublasLtMatmulPreferenceSetAttribute(Handle, i32, *const c_void, usize) -> Status;
    fn cublasLtMatmulPreferenceDestroy(Handle) -> Status;
    fn cublasLtMatmulAlgoGetHeuristic(Handle, Handle, Handle, Handle, Handle, Handle, Handle, i32, *mut Heuristic, &mut i32) -> Status;
    fn cublasLtMatmul(Handle, Handle, *const c_void, u64, Handle, u64, Handle, *const c_void, u64, Handle, u64, Handle, &Algorithm, u64, usize, Handle) -> Status;
}
