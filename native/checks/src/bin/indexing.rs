//! Any index gives an error or elements of the array, and writing through it reaches exactly those elements.
#![cfg_attr(feature = "fuzz", no_main)]

use arbitrary::Unstructured;
use corten::ops::{self, Index};
use corten::{DType, Error, ReduceOp, Tensor, runtime};

type Choice<T> = arbitrary::Result<T>;

fn number(bytes: &mut Unstructured) -> Choice<i64> {
    match bytes.int_in_range(0..=9)? {
        0 => bytes.choose(&[i64::MIN, i64::MIN + 1, i64::MAX, 1 << 31, 1 << 32]).copied(),
        1 => bytes.arbitrary(),
        _ => bytes.int_in_range(-5..=5),
    }
}

fn shape(bytes: &mut Unstructured, most_axes: usize) -> Choice<Vec<usize>> {
    (0..bytes.int_in_range(0..=most_axes)?).map(|_| bytes.int_in_range(0..=4)).collect()
}

fn positions(bytes: &mut Unstructured) -> Choice<Tensor> {
    let shape = shape(bytes, 3)?;
    let values = (0..shape.iter().product()).map(|_: usize| number(bytes)).collect::<Choice<Vec<_>>>()?;
    Ok(ops::cast(&Tensor::from_slice(&values, &shape).unwrap(), *bytes.choose(&DType::ALL)?).unwrap())
}

fn item(bytes: &mut Unstructured) -> Choice<Index> {
    let bound = |bytes: &mut Unstructured| bytes.arbitrary::<bool>()?.then(|| number(bytes)).transpose();
    Ok(match bytes.int_in_range(0..=5)? {
        0 => Index::At(number(bytes)?),
        1 => Index::Slice { start: bound(bytes)?, stop: bound(bytes)?, step: number(bytes)? },
        2 => Index::NewAxis,
        3 => Index::Ellipsis,
        4 => Index::Array(positions(bytes)?),
        _ => Index::Pick(positions(bytes)?),
    })
}

/// The elements, or none after a refusal. Those of the array count from 1.
fn elements(result: corten::Result<Tensor>, size: usize) -> Option<Vec<i64>> {
    assert!(!matches!(result, Err(Error::Internal(_))));
    let values = result.ok()?.to_vec::<i64>().ok()?;
    assert!(values.iter().all(|value| (1..=size as i64).contains(value)));
    Some(values)
}

fn run(bytes: &mut Unstructured) -> Choice<()> {
    let mut x = Tensor::from_fn(&shape(bytes, 4)?, |position| position as i64 + 1).unwrap();
    if bytes.arbitrary()? {
        x = ops::transpose(&x, None).unwrap();
    }
    if bytes.ratio(1, 4)? {
        let (index, axis) = (positions(bytes)?, number(bytes)?);
        for result in [
            ops::take(&x, &index, Some(axis)),
            ops::take(&x, &index, None),
            ops::take_along_axis(&x, &index, axis),
            ops::gather_along(&x, &index, axis),
            ops::gather_nd(&x, &index),
            ops::scatter_along(&x, &index, &x, axis),
            ops::put(&x, &index, &x),
            ops::boolean_mask(&x, &index, axis),
            ops::gather_slices(&x, std::slice::from_ref(&index), &[axis], &shape(bytes, 4)?),
            ops::scatter_slices(&x, std::slice::from_ref(&index), &x, &[axis], None),
        ] {
            elements(result, x.size());
        }
        return Ok(());
    }
    let items = (0..bytes.int_in_range(0..=5)?).map(|_| item(bytes)).collect::<Choice<Vec<_>>>()?;
    let (read, mut written) = (elements(ops::get(&x, &items), x.size()), x.clone());
    let outcome = ops::set(&mut written, &items, 0.into(), *bytes.choose(&[None, Some(ReduceOp::Min)])?);
    let (before, after) = (x.to_vec::<i64>().unwrap(), written.to_vec::<i64>().unwrap());
    match (outcome, read) {
        (Err(_), _) => assert_eq!(before, after),
        (Ok(()), Some(read)) => assert!(
            before.iter().zip(after).all(|(old, new)| new == if read.contains(old) { 0 } else { *old })
        ),
        (Ok(()), None) => {}
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static LIMIT: std::sync::Once = std::sync::Once::new();
    LIMIT.call_once(|| runtime::set_memory_limit(64 << 20));
    // An error here only means that the bytes ran out.
    let _ = run(&mut Unstructured::new(bytes));
    assert_eq!(runtime::live_bytes(), 0);
});

#[cfg(not(feature = "fuzz"))]
fn main() {
    eprintln!("This was built without libFuzzer: run `make fuzz`.");
}
