//! Float products on cuBLASLt, with a plan kept for each problem.
//!
//! cuBLASLt is column-major, so it is asked for the transposed product: the right operand comes first.

mod plan;

use crate::nvidia::cublas::{self, ALLOCATION_FAILED};
use crate::nvidia::{Handle, SUCCESS, Status};
use crate::{Array, Gpu};
use corten_base::{DType, Result, Typed};
use foldhash::HashMap;
pub(crate) use plan::can_read;
use plan::{Matrices, Operands, Plan, Problem};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What NVIDIA advises for its largest GPUs.
const WORKSPACE_BYTES: usize = 32 << 20;

/// Shapes that never repeat must not fill the memory.
const MOST_PLANS: usize = 4096;

/// Of matrices, rows and columns in one call. Its kernels spread them over axes of a grid that end at 65,535.
const MOST: [usize; 3] = [1 << 15, 1 << 20, 1 << 20];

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
    /// Laid out like the output, which it may be.
    pub residual: Option<&'a Array>,
    /// Contiguous, aligned, and of the output's dtype.
    pub bias: Option<&'a Array>,
    pub gelu_tanh: bool,
}

#[derive(Default)]
pub(crate) struct Blas {
    handle: Option<Handle>,
    /// One serves every product, since they run in turn.
    workspace: Option<u64>,
    plans: HashMap<Problem, Plan>,
}

impl Gpu {
    /// Whether cuBLASLt multiplies floats of this dtype here.
    pub(crate) fn multiplies(&self, dtype: DType) -> bool {
        dtype != DType::BF16 || self.capability >= 80
    }

    /// Calls cuBLASLt, and once more with the pool trimmed if that fails: it loads its kernels as it needs them, and
    /// gives a lack of memory for that under several statuses.
    fn call_blas<T>(&self, mut call: impl FnMut() -> Result<T, Status>) -> Result<Result<T, Status>> {
        match call() {
            Err(status) if status != cublas::NOT_SUPPORTED => self.release_cache()?,
            outcome => return Ok(outcome),
        }
        match call() {
            Err(ALLOCATION_FAILED) => Err(self.out_of_memory(0, "the memory is too full for cuBLASLt")),
            outcome => Ok(outcome),
        }
    }

    fn open_blas(&self) -> Result<Handle> {
        let mut handle = Handle::default();
        // SAFETY: this only writes the handle.
        let opened = self.call_blas(|| match unsafe { (self.cublas.cublasLtCreate)(&mut handle) } {
            SUCCESS => Ok(handle),
            status => Err(status),
        });
        opened?.map_err(|status| self.unavailable(format!("cuBLASLt failed to start with status {status}")))
    }
}

/// Writes `left × right`, which are stored floats of one dtype, or returns false if cuBLASLt has no way to.
pub(crate) fn multiply(left: &Array, right: &Array, epilogue: Epilogue, output: &Array) -> Result<bool> {
    let (leading, matrix) = output.shape().split_at(output.rank() - 2);
    let sizes = [leading.iter().product(), matrix[0], matrix[1]];
    let Some(axis) = (0..3).find(|&axis| sizes[axis] > MOST[axis]) else {
        return multiply_at_once(left, right, epilogue, (sizes[0], output));
    };
    for start in (0..sizes[axis]).step_by(MOST[axis]) {
        let len = MOST[axis].min(sizes[axis] - start);
        let part = |x: &Array, has_axis: bool| {
            let batch = x.reshaped(&[sizes[0], x.shape()[x.rank() - 2], x.width()]);
            batch.map(|batch| if has_axis { batch.narrowed(axis, start, len) } else { batch })
        };
        let residual = epilogue.residual.map(|x| part(x, true)).transpose()?;
        let bias = epilogue.bias.map(|x| if axis == 2 { x.narrowed(0, start, len) } else { x.clone() });
        let own = Epilogue { residual: residual.as_ref(), bias: bias.as_ref(), ..epilogue };
        if !multiply(&part(left, axis != 2)?, &part(right, axis != 1)?, own, &part(output, true)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn multiply_at_once(
    left: &Array,
    right: &Array,
    epilogue: Epilogue,
    (batch, output): (usize, &Array),
) -> Result<bool> {
    let (gpu, arrays) = (output.gpu, [right, left, epilogue.residual.unwrap_or(output), output]);
    let [Some(a), Some(b), Some(c), Some(d)] = arrays.map(Matrices::of) else { return Ok(false) };
    let problem = Problem {
        matrices: [a, b, c, d],
        batch: batch as i32,
        epilogue: cublas::epilogue(epilogue.bias.is_some(), epilogue.gelu_tanh),
        is_tf32: left.dtype == DType::F32 && is_tf32_allowed(),
    };
    let operands = Operands {
        addresses: arrays.map(Array::address),
        bias: epilogue.bias.map_or(0, Array::address),
        adds: epilogue.residual.is_some(),
        is_double: left.dtype == DType::F64,
    };
    let blas = &mut *gpu.blas.lock();
    gpu.attempt(|_| SUCCESS)?;
    let handle = *blas.handle.insert(blas.handle.map_or_else(|| gpu.open_blas(), Ok)?);
    let workspace = *blas.workspace.insert(blas.workspace.map_or_else(|| gpu.obtain(WORKSPACE_BYTES), Ok)?);
    // A plan goes back only once it has worked, so that a failure is never remembered.
    let mut plan = match blas.plans.remove(&problem) {
        Some(plan) => plan,
        None => match gpu.call_blas(|| Plan::new(&gpu.cublas, handle, &problem, operands.bias))? {
            Ok(plan) => plan,
            Err(_) => return Ok(false),
        },
    };
    while let Some(algorithm) = plan.algorithms.last() {
        // SAFETY: the plan was made for this problem, and the lock keeps other threads from its bias pointer.
        let queue = || unsafe { plan.queue((handle, algorithm), &operands, workspace, gpu.stream) };
        if gpu.call_blas(queue)?.is_ok() {
            if blas.plans.len() == MOST_PLANS {
                blas.plans.clear();
            }
            blas.plans.insert(problem, plan);
            return Ok(true);
        }
        plan.algorithms.pop();
    }
    Ok(false)
}
