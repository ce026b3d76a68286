//! Float products on cuBLASLt, with a plan kept for each problem.
//!
//! cuBLASLt is column-major, so it is asked for the transposed product: the right operand comes first.

use crate::driver::{Handle, unavailable};
use crate::{Array, Gpu};
use corten_base::{DType, Layout, Result, Typed};
use cudarc::cublaslt::result::{self as lt, CublasError};
use cudarc::cublaslt::sys::cublasComputeType_t::*;
use cudarc::cublaslt::sys::cublasLtEpilogue_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatrixLayoutAttribute_t::*;
use cudarc::cublaslt::sys::{self, cudaDataType_t::*};
use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What NVIDIA advises for its largest GPUs.
const WORKSPACE_BYTES: usize = 32 << 20;

/// Shapes that never repeat must not fill the memory.
const MOST_PLANS: usize = 4096;

/// The alignment that cuBLASLt assumes unless told less.
pub(crate) const ALIGNMENT: u64 = 256;

static TF32: AtomicBool = AtomicBool::new(false);

/// Lets float32 products round their operands to TF32's ten bits of fraction, which tensor cores need.
pub fn allow_tf32(allowed: bool) {
    TF32.store(allowed, Relaxed);
}

pub fn is_tf32_allowed() -> bool {
    TF32.load(Relaxed)
}

/// What is done to the product before it is stored, in this order.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epilogue<'a> {
    /// Row-major, like the output.
    pub residual: Option<&'a Array>,
    /// Contiguous, aligned, and of the output's dtype.
    pub bias: Option<&'a Array>,
    pub gelu_tanh: bool,
}

/// A batch of matrices, of which either the rows or the columns are contiguous.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Matrices {
    dtype: DType,
    /// The length of the contiguous lines, and their number.
    lines: [u64; 2],
    pitch: i64,
    batch_stride: i64,
    is_transposed: bool,
    alignment: u32,
}

/// The pitch, the stride of the batch and whether the columns are the contiguous lines, if cuBLASLt can read this.
pub(crate) fn arrangement(layout: &Layout) -> Option<(isize, isize, bool)> {
    let first = layout.rank() - 2;
    let batch_stride = match *layout.select(0..first).coalesced().strides() {
        [stride @ (0..)] => stride,
        _ => return None,
    };
    let pitch = |along: usize, across: usize| {
        let len = layout.shape()[along] as isize;
        let pitch = if layout.shape()[across] == 1 { len } else { layout.strides()[across] };
        ((len == 1 || layout.strides()[along] == 1) && (len..=i32::MAX as isize).contains(&pitch))
            .then_some(pitch)
    };
    let by_rows = pitch(first + 1, first).map(|pitch| (pitch, batch_stride, false));
    by_rows.or_else(|| pitch(first, first + 1).map(|pitch| (pitch, batch_stride, true)))
}

impl Matrices {
    fn of(array: &Array) -> Option<Matrices> {
        let (pitch, batch_stride, is_transposed) = arrangement(&array.layout)?;
        let [rows, columns] = [2, 1].map(|back| array.shape()[array.rank() - back] as u64);
        Some(Matrices {
            dtype: array.dtype,
            lines: if is_transposed { [rows, columns] } else { [columns, rows] },
            pitch: pitch as i64,
            batch_stride: batch_stride as i64,
            is_transposed,
            alignment: 1 << (array.address() | ALIGNMENT).trailing_zeros(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Problem {
    /// As cuBLASLt's A, B, C and D.
    matrices: [Matrices; 4],
    batch: i32,
    epilogue: u32,
    is_tf32: bool,
}

struct Plan {
    operation: Handle<sys::cublasLtMatmulDesc_t>,
    layouts: [Handle<sys::cublasLtMatrixLayout_t>; 4],
    preference: Handle<sys::cublasLtMatmulPreference_t>,
    /// None if cuBLASLt has nothing for the problem.
    algorithm: Option<sys::cublasLtMatmulAlgo_t>,
}

/// An attribute's address and size.
fn raw<T>(value: &T) -> (*const c_void, usize) {
    ((&raw const *value).cast(), size_of::<T>())
}

fn data_type(dtype: DType) -> sys::cudaDataType {
    match dtype {
        DType::F16 => CUDA_R_16F,
        DType::BF16 => CUDA_R_16BF,
        DType::F32 => CUDA_R_32F,
        _ => CUDA_R_64F,
    }
}

impl Plan {
    fn new(handle: sys::cublasLtHandle_t, problem: &Problem, bias: u64) -> Result<Plan, CublasError> {
        /// Partial sums stay in the compute type.
        const WIDE_REDUCTIONS: u32 = 2;
        let [a, b, c, d] = problem.matrices;
        let compute = match a.dtype {
            DType::F64 => CUBLAS_COMPUTE_64F,
            _ if problem.is_tf32 => CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => CUBLAS_COMPUTE_32F,
        };
        let mut plan = Plan {
            operation: Handle(lt::create_matmul_desc(compute, data_type(a.dtype.compute()))?),
            layouts: [Handle(null_mut()); 4],
            preference: Handle(null_mut()),
            algorithm: None,
        };
        plan.preference = Handle(lt::create_matmul_pref()?);
        let describe = |attribute, (value, size)| {
            // SAFETY: each attribute below is given the type that cuBLASLt documents for it.
            unsafe { lt::set_matmul_desc_attribute(plan.operation.0, attribute, value, size) }
        };
        describe(CUBLASLT_MATMUL_DESC_TRANSA, raw(&i32::from(a.is_transposed)))?;
        describe(CUBLASLT_MATMUL_DESC_TRANSB, raw(&i32::from(b.is_transposed)))?;
        describe(CUBLASLT_MATMUL_DESC_EPILOGUE, raw(&problem.epilogue))?;
        describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, raw(&bias))?;
        let prefer = |attribute, (value, size)| {
            // SAFETY: as above.
            unsafe { lt::set_matmul_pref_attribute(plan.preference.0, attribute, value, size) }
        };
        prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, raw(&(WORKSPACE_BYTES as u64)))?;
        prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, raw(&WIDE_REDUCTIONS))?;
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, raw(&a.alignment))?;
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, raw(&b.alignment))?;
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, raw(&c.alignment))?;
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, raw(&d.alignment))?;
        for (layout, each) in plan.layouts.iter_mut().zip(problem.matrices) {
            layout.0 =
                lt::create_matrix_layout(data_type(each.dtype), each.lines[0], each.lines[1], each.pitch)?;
            let batch = [
                (CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, raw(&problem.batch)),
                (CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, raw(&each.batch_stride)),
            ];
            for (attribute, (value, size)) in batch.into_iter().filter(|_| problem.batch > 1) {
                // SAFETY: as above.
                unsafe { lt::set_matrix_layout_attribute(layout.0, attribute, value, size) }?;
            }
        }
        let [a, b, c, d] = plan.layouts.map(|layout| layout.0);
        // SAFETY: every handle was just made.
        let found =
            unsafe { lt::get_matmul_algo_heuristic(handle, plan.operation.0, a, b, c, d, plan.preference.0) };
        plan.algorithm = found.ok().map(|found| found.algo);
        Ok(plan)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the handles are this plan's own, and queued products no longer refer to them.
        unsafe {
            let _ = lt::destroy_matmul_desc(self.operation.0);
            if !self.preference.0.is_null() {
                let _ = lt::destroy_matmul_pref(self.preference.0);
            }
            for layout in self.layouts.iter().filter(|layout| !layout.0.is_null()) {
                let _ = lt::destroy_matrix_layout(layout.0);
            }
        }
    }
}

pub(crate) struct Blas {
    handle: Handle<sys::cublasLtHandle_t>,
    /// One serves every product, since they run in turn.
    workspace: u64,
    plans: HashMap<Problem, Plan>,
}

fn failure(gpu: &Gpu, error: CublasError) -> corten_base::Error {
    unavailable(gpu.ordinal, format!("cuBLASLt reports {:?}", error.0))
}

impl Blas {
    fn new(gpu: &Gpu) -> Result<Blas> {
        let handle = lt::create_handle().map_err(|error| failure(gpu, error))?;
        let workspace = gpu.obtain(WORKSPACE_BYTES).and_then(|workspace| {
            workspace.ok_or_else(|| gpu.out_of_memory(WORKSPACE_BYTES, "the memory is full"))
        });
        // SAFETY: nothing else has the handle.
        let workspace = workspace.inspect_err(|_| _ = unsafe { lt::destroy_handle(handle) })?;
        Ok(Blas { handle: Handle(handle), workspace, plans: HashMap::new() })
    }
}

/// Writes `left × right`, which are stored floats of one dtype, or returns false if cuBLASLt has no way to.
pub(crate) fn multiply(left: &Array, right: &Array, epilogue: Epilogue, output: &Array) -> Result<bool> {
    let (gpu, addend) = (output.gpu, epilogue.residual.unwrap_or(output));
    let ([Some(a), Some(b), Some(c), Some(d)], Ok(batch)) = (
        [right, left, addend, output].map(Matrices::of),
        i32::try_from(output.shape()[..output.rank() - 2].iter().product::<usize>()),
    ) else {
        return Ok(false);
    };
    let steps = match (epilogue.bias.is_some(), epilogue.gelu_tanh) {
        (false, false) => CUBLASLT_EPILOGUE_DEFAULT,
        (true, false) => CUBLASLT_EPILOGUE_BIAS,
        (false, true) => CUBLASLT_EPILOGUE_GELU,
        (true, true) => CUBLASLT_EPILOGUE_GELU_BIAS,
    };
    let is_tf32 = left.dtype == DType::F32 && is_tf32_allowed();
    let problem = Problem { matrices: [a, b, c, d], batch, epilogue: steps as u32, is_tf32 };
    let (bias, mut blas) = (epilogue.bias.map_or(0, Array::address), gpu.blas.lock());
    gpu.enter()?;
    let Blas { handle, workspace, plans } = match &mut *blas {
        Some(blas) => blas,
        none => none.insert(Blas::new(gpu)?),
    };
    if !plans.contains_key(&problem) {
        if plans.len() == MOST_PLANS {
            plans.clear();
        }
        plans.insert(problem, Plan::new(handle.0, &problem, bias).map_err(|error| failure(gpu, error))?);
    }
    let Plan { operation, layouts, algorithm: Some(algorithm), .. } = &plans[&problem] else {
        return Ok(false);
    };
    let doubles = [1.0, f64::from(epilogue.residual.is_some())];
    let floats = doubles.map(|factor| factor as f32);
    let [alpha, beta] =
        [0, 1].map(|at| if left.dtype == DType::F64 { raw(&doubles[at]).0 } else { raw(&floats[at]).0 });
    let [a, b, c, d] = [right, left, addend, output].map(|array| array.address() as *mut c_void);
    let [of_a, of_b, of_c, of_d] = layouts.map(|layout| layout.0);
    // SAFETY: the plan describes these arrays, and the lock keeps other threads from its bias pointer.
    let outcome = unsafe {
        let (value, size) = raw(&bias);
        lt::set_matmul_desc_attribute(operation.0, CUBLASLT_MATMUL_DESC_BIAS_POINTER, value, size).and_then(
            |()| {
                let (room, stream) = (*workspace as *mut c_void, gpu.stream.0.cast());
                lt::matmul(
                    handle.0,
                    operation.0,
                    alpha,
                    beta,
                    a,
                    of_a,
                    b,
                    of_b,
                    c,
                    of_c,
                    d,
                    of_d,
                    algorithm,
                    room,
                    WORKSPACE_BYTES,
                    stream,
                )
            },
        )
    };
    outcome.map(|()| true).map_err(|error| failure(gpu, error))
}
