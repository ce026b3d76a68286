//! One benchmark per kernel family, on each instruction set that this machine has.

#[path = "../tests/all/common.rs"]
#[allow(dead_code)]
mod common;

use corten::ops::{self, Attention, Epilogue};
use corten::runtime::Isa;
use corten::{DType, Result, Tensor, UnaryOp};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use std::time::Duration;

fn random(shape: &[usize]) -> Tensor {
    common::random(1, shape, DType::F32)
}

/// `work` counts elements, or floating-point operations for a product.
fn measure(criterion: &mut Criterion, name: &str, work: usize, kernel: impl Fn() -> Result<Tensor>) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(work as u64));
    for isa in Isa::supported() {
        Isa::force(isa.name()).unwrap();
        group.bench_function(isa.name(), |bencher| bencher.iter(|| kernel().unwrap()));
    }
}

fn gemm(criterion: &mut Criterion) {
    for (batch, m, k, n) in
        [(1, 64, 64, 64), (1, 256, 256, 256), (1, 1024, 1024, 1024), (1, 1, 4096, 4096), (96, 128, 32, 128)]
    {
        let (a, b) = (random(&[batch, m, k]), random(&[batch, k, n]));
        measure(criterion, &format!("matmul {batch}x{m}x{k}x{n}"), 2 * batch * m * k * n, || {
            ops::matmul(&a, &b)
        });
    }
    for (m, k, n) in [(16, 384, 1536), (4096, 384, 1536), (4096, 1536, 384)] {
        let (x, weight, bias, residual) = (random(&[m, k]), random(&[n, k]), random(&[n]), random(&[m, n]));
        let epilogue = Epilogue::default()
            .bias(&bias)
            .activation((n > k).then_some(UnaryOp::Gelu))
            .residual((n < k).then_some(&residual));
        measure(criterion, &format!("linear {m}x{k}x{n}"), 2 * m * k * n, || {
            ops::linear(&x, &weight, epilogue.clone())
        });
    }
}

fn elementwise(criterion: &mut Criterion) {
    for len in [16, 1 << 16, 1 << 24] {
        let (a, b) = (random(&[len]), random(&[len]));
        measure(criterion, &format!("add {len}"), len, || ops::add(&a, &b));
    }
    let (x, row) = (random(&[1024, 1024]), random(&[1024]));
    measure(criterion, "add row", x.size(), || ops::add(&x, &row));
    for op in [UnaryOp::Exp, UnaryOp::Erf, UnaryOp::Tanh, UnaryOp::Gelu] {
        measure(criterion, op.name(), x.size(), || ops::unary(op, &x));
    }
}

fn rows(criterion: &mut Criterion) {
    let x = random(&[1024, 1024]);
    measure(criterion, "softmax", x.size(), || ops::softmax(&x, &[1], false));
    let (x, scale) = (random(&[2048, 384]), random(&[384]));
    measure(criterion, "layer norm", x.size(), || {
        ops::layer_norm(&x, &[384], Some(&scale), Some(&scale), 1e-5)
    });
    let x = random(&[32, 12, 128, 32]);
    measure(criterion, "attention", 4 * 128 * x.size(), || ops::attention(&x, &x, &x, Attention::default()));
    let x = random(&[64, 100_000]);
    measure(criterion, "top 10", x.size(), || Ok(ops::topk(&x, 10, 1, true)?.1));
}

criterion_group! {
    name = kernels;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = gemm, elementwise, rows
}
criterion_main!(kernels);
