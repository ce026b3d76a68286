//! A product as cuBLASLt sees it, with the algorithms that it offers for that.

use super::{ALIGNMENT, WORKSPACE_BYTES};
use crate::Array;
use crate::nvidia::cublas::{Algorithm, Compute, CublasLt, DataType, Heuristic, attribute};
use crate::nvidia::{Handle, SUCCESS, Status};
use corten_base::{DType, Layout};
use std::ffi::c_void;

/// The best algorithm, and a few for when that fails.
const ALGORITHMS: usize = 4;

/// A batch of matrices, of which either the rows or the columns are contiguous.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Matrices {
    dtype: DType,
    /// The length of the contiguous lines, and their number.
    lines: [u64; 2],
    pitch: i64,
    batch_stride: i64,
    is_transposed: bool,
    alignment: u32,
}

/// Whether cuBLASLt can read matrices of this layout.
pub(crate) fn can_read(layout: &Layout) -> bool {
    Matrices::with(layout, DType::F32, 0).is_some()
}

impl Matrices {
    pub fn of(array: &Array) -> Option<Matrices> {
        Matrices::with(&array.layout, array.dtype, array.address())
    }

    fn with(layout: &Layout, dtype: DType, address: u64) -> Option<Matrices> {
        let (first, shape, strides) = (layout.rank() - 2, layout.shape(), layout.strides());
        let [batch_stride @ (0..)] = *layout.select(0..first).coalesced().strides() else { return None };
        let lying = |along: usize, across: usize| {
            let len = shape[along] as isize;
            let pitch = if shape[across] == 1 { len } else { strides[across] };
            ((len == 1 || strides[along] == 1) && (len..=i32::MAX as isize).contains(&pitch)).then(|| {
                Matrices {
                    dtype,
                    lines: [shape[along] as u64, shape[across] as u64],
                    pitch: pitch as i64,
                    batch_stride: batch_stride as i64,
                    is_transposed: along == first,
                    alignment: 1 << (address | ALIGNMENT).trailing_zeros(),
                }
            })
        };
        lying(first + 1, first).or_else(|| lying(first, first + 1))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    /// As cuBLASLt's A, B, C and D.
    pub matrices: [Matrices; 4],
    pub batch: i32,
    pub epilogue: u32,
    pub is_tf32: bool,
}

pub(super) struct Plan {
    library: &'static CublasLt,
    operation: Handle,
    layouts: [Handle; 4],
    preference: Handle,
    /// Those that have not failed, with the best last.
    pub algorithms: Vec<Algorithm>,
}

/// What one call of a plan reads and writes.
pub(super) struct Operands {
    pub addresses: [u64; 4],
    pub bias: u64,
    pub adds: bool,
    pub is_double: bool,
}

fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

type Setter = unsafe extern "C" fn(Handle, i32, *const c_void, usize) -> Status;

/// cuBLASLt refuses a value whose size is not the attribute's.
fn set<T>(setter: Setter, owner: Handle, attribute: i32, value: T) -> Result<(), Status> {
    // SAFETY: the owner is a live object of the setter's kind, and the size is the value's.
    check(unsafe { setter(owner, attribute, (&raw const value).cast(), size_of::<T>()) })
}

fn data_type(dtype: DType) -> DataType {
    match dtype {
        DType::F16 => DataType::F16,
        DType::BF16 => DataType::BF16,
        DType::F32 => DataType::F32,
        _ => DataType::F64,
    }
}

impl Plan {
    pub fn new(
        library: &'static CublasLt,
        handle: Handle,
        problem: &Problem,
        bias: u64,
    ) -> Result<Plan, Status> {
        /// Partial sums stay in the compute type.
        const WIDE_REDUCTIONS: u32 = 2;
        let dtype = problem.matrices[0].dtype;
        let compute = match dtype {
            DType::F64 => Compute::F64,
            _ if problem.is_tf32 => Compute::Tf32,
            _ => Compute::F32,
        };
        let none = Handle::default();
        let mut plan =
            Plan { library, operation: none, layouts: [none; 4], preference: none, algorithms: Vec::new() };
        // SAFETY: these only write the handles.
        unsafe {
            check((library.cublasLtMatmulDescCreate)(
                &mut plan.operation,
                compute,
                data_type(dtype.compute()),
            ))?;
            check((library.cublasLtMatmulPreferenceCreate)(&mut plan.preference))?;
            for (layout, each) in plan.layouts.iter_mut().zip(problem.matrices) {
                let [len, count] = each.lines;
                check((library.cublasLtMatrixLayoutCreate)(
                    layout,
                    data_type(each.dtype),
                    len,
                    count,
                    each.pitch,
                ))?;
            }
        }
        let (describe, prefer) =
            (library.cublasLtMatmulDescSetAttribute, library.cublasLtMatmulPreferenceSetAttribute);
        for (which, each) in attribute::TRANSPOSES.into_iter().zip(problem.matrices) {
            set(describe, plan.operation, which, i32::from(each.is_transposed))?;
        }
        set(describe, plan.operation, attribute::EPILOGUE, problem.epilogue)?;
        set(describe, plan.operation, attribute::BIAS_POINTER, bias)?;
        set(prefer, plan.preference, attribute::WORKSPACE_BYTES, WORKSPACE_BYTES as u64)?;
        set(prefer, plan.preference, attribute::REDUCTION_SCHEMES, WIDE_REDUCTIONS)?;
        for ((which, layout), each) in
            attribute::ALIGNMENTS.into_iter().zip(plan.layouts).zip(problem.matrices)
        {
            set(prefer, plan.preference, which, each.alignment)?;
            if problem.batch > 1 {
                set(library.cublasLtMatrixLayoutSetAttribute, layout, attribute::BATCH_COUNT, problem.batch)?;
                set(
                    library.cublasLtMatrixLayoutSetAttribute,
                    layout,
                    attribute::BATCH_STRIDE,
                    each.batch_stride,
                )?;
            }
        }
        let ([a, b, c, d], mut found, mut count) = (plan.layouts, [Heuristic::default(); ALGORITHMS], 0);
        let (search, room) = (library.cublasLtMatmulAlgoGetHeuristic, found.as_mut_ptr());
        // SAFETY: every handle was just made, and there is room for as many results as are asked for.
        check(unsafe {
            search(handle, plan.operation, a, b, c, d, plan.preference, ALGORITHMS as i32, room, &mut count)
        })?;
        let usable = found.iter().take(count as usize).filter(|each| each.status == SUCCESS);
        plan.algorithms = usable.rev().map(|each| each.algorithm).collect();
        Ok(plan)
    }

    /// # Safety
    /// The operands must be those that the plan describes, and no other stream may use the workspace.
    pub unsafe fn queue(
        &self,
        (handle, algorithm): (Handle, &Algorithm),
        operands: &Operands,
        workspace: u64,
        stream: Handle,
    ) -> Result<(), Status> {
        let doubles = [1.0, f64::from(operands.adds)];
        let floats = doubles.map(|factor| factor as f32);
        let [alpha, beta] = [0, 1].map(|at| match operands.is_double {
            true => (&raw const doubles[at]).cast(),
            false => (&raw const floats[at]).cast(),
        });
        let ([a, b, c, d], [of_a, of_b, of_c, of_d]) = (operands.addresses, self.layouts);
        set(
            self.library.cublasLtMatmulDescSetAttribute,
            self.operation,
            attribute::BIAS_POINTER,
            operands.bias,
        )?;
        let (matmul, operation, room) = (self.library.cublasLtMatmul, self.operation, WORKSPACE_BYTES);
        // SAFETY: as the caller promises.
        check(unsafe {
            matmul(
                handle, operation, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, algorithm, workspace,
                room, stream,
            )
        })
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        let layouts = self.layouts.map(|layout| (self.library.cublasLtMatrixLayoutDestroy, layout));
        let others = [
            (self.library.cublasLtMatmulDescDestroy, self.operation),
            (self.library.cublasLtMatmulPreferenceDestroy, self.preference),
        ];
        for (destroy, handle) in layouts.into_iter().chain(others).filter(|each| each.1 != Handle::default())
        {
            // SAFETY: the handles are this plan's own, and queued products no longer refer to them.
            unsafe { destroy(handle) };
        }
    }
}
