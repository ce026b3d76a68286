//! Making, describing, converting and closing arrays.

use crate::java::codes::{Code, FormatKind};
use crate::java::convert::{count, number};
use crate::registry::Handle;
use corten::sparse::{self, Format};
use corten::{DType, Tensor, ops};

natives! {
    fn intern(array: Handle, other: Handle) -> () { array.intern(other) }
    fn shape(array: Handle) -> Vec<i64> { Ok(array.peek()?.shape().iter().map(|&size| size as i64).collect()) }

    /// Returns the code of a `DType`.
    fn dtype(array: Handle) -> i32 { Ok(array.peek()?.dtype().code()) }
    /// Lets a model's parameter be held only in the form that its layer reads, until it is next written.
    fn freeze(array: Handle) -> () { array.with_cell(|cell| { cell.freeze(); Ok(()) }) }
    fn duplicate(x: Tensor) -> Tensor { ops::copy(&x) }
    fn toType(x: Tensor, dtype: DType) -> Tensor { ops::cast(&x, dtype) }

    fn full(shape: Vec<i64>, is_double: bool, bits: i64, dtype: DType) -> Tensor {
        ops::full(&ops::sizes("create", &shape)?, number(is_double, bits), dtype)
    }

    fn arange(are_doubles: bool, start: i64, stop: i64, step: i64, dtype: DType) -> Tensor {
        ops::arange(number(are_doubles, start), number(are_doubles, stop), number(are_doubles, step), dtype)
    }

    fn linspace(start: f64, stop: f64, len: i64, endpoint: bool, dtype: DType) -> Tensor {
        ops::linspace(start, stop, count("linspace", len)?, endpoint, dtype)
    }

    fn eye(rows: i64, columns: i64, offset: i64, dtype: DType) -> Tensor {
        ops::eye(count("eye", rows)?, count("eye", columns)?, offset, dtype)
    }

    fn tri(rows: i64, columns: i64, offset: i64, dtype: DType) -> Tensor {
        ops::tri(count("tri", rows)?, count("tri", columns)?, offset, dtype)
    }

    fn meshgrid(arrays: Vec<Tensor>, matrix: bool, sparse: bool) -> Vec<Tensor> { ops::meshgrid(&arrays, matrix, sparse) }
    fn bitcast(x: Tensor, dtype: DType) -> Tensor { ops::bitcast(&x, dtype) }
    fn asComplex(x: Tensor) -> Tensor { ops::as_complex(&x) }
    fn asReal(x: Tensor) -> Tensor { ops::as_real(&x) }
    fn cells(x: Tensor, positions: Vec<i64>) -> Vec<String> { corten::print::cells(&x, &positions) }

    /// Returns the code of a `FormatKind`.
    fn sparseFormat(array: Handle) -> i32 {
        Ok(match sparse::format(&array.peek()?) {
            None => FormatKind::Dense,
            Some(Format::Rows) => FormatKind::RowSparse,
            Some(Format::Csr) => FormatKind::Csr,
            Some(Format::Coo) => FormatKind::Coo,
        }.code())
    }

    fn toFormat(x: Tensor, format: FormatKind) -> Tensor {
        match format {
            FormatKind::Dense => sparse::to_dense(&x),
            FormatKind::RowSparse => sparse::to_sparse(&x, Format::Rows),
            FormatKind::Csr => sparse::to_sparse(&x, Format::Csr),
            FormatKind::Coo => sparse::to_sparse(&x, Format::Coo),
        }
    }

    fn createCoo(values: Tensor, indices: Vec<Tensor>, shape: Vec<i64>) -> Tensor {
        sparse::coo(&values, &indices, &ops::sizes("createCoo", &shape)?)
    }

    fn createCsr(values: Tensor, starts: Vec<i64>, columns: Tensor, shape: Vec<i64>) -> Tensor {
        sparse::csr(&values, &starts, &columns, &ops::sizes("createCSR", &shape)?)
    }

    fn createRowSparse(values: Tensor, rows: Tensor, shape: Vec<i64>) -> Tensor {
        sparse::row_sparse(&values, &rows, &ops::sizes("createRowSparse", &shape)?)
    }
}
