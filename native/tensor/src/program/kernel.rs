//! Runs a chain of elementwise steps as one kernel, wherever its inputs are.

use crate::Tensor;
use crate::apply::{self, Results, apply};
use crate::devices::{self, gpu};
use crate::memory_order::MemoryOrder;
use corten_base::{Chain, Device, Dims, Primitive, Reduction, Result, Type};
use corten_cpu::{Fused, View};
use corten_cuda::Gpu;
use smallvec::SmallVec;
use std::sync::Arc;

pub(crate) struct Kernel {
    pub chain: Arc<Chain>,
    pub fused: Arc<Fused>,
    /// Of every link.
    pub shape: Dims,
    /// Folds the chain's only output.
    pub reduction: Option<(Reduction, Dims)>,
    pub results: Vec<Type>,
}

impl Kernel {
    /// The first result may take the buffer of the `reusable` input.
    pub fn run(&self, mut inputs: SmallVec<[Tensor; 4]>, reusable: Option<usize>) -> Result<Results> {
        for input in inputs.iter_mut().filter(|x| x.frozen().is_some()) {
            *input = input.thawed()?;
        }
        if inputs.iter().all(Tensor::is_dense) {
            if let Some(results) = self.in_memory_order(&inputs) {
                return results;
            }
            let fits = |&input: &usize| {
                self.reduction.is_none() && self.fused.can_overwrite(input, self.results[0].dtype)
            };
            return self.on_cpu(&mut inputs, reusable.filter(fits));
        }
        let inputs = &inputs[..];
        if inputs.iter().all(|x| x.place().sharding().is_none())
            && let Device::Gpu(ordinal) = devices::common_device("compile", inputs)?
            && corten_cuda::can_fuse(&self.chain, self.shape.len())
            && self
                .reduction
                .as_ref()
                .is_none_or(|(op, _)| corten_cuda::can_reduce(*op, self.results[0].dtype))
        {
            return self.on_gpu(Gpu::get(ordinal)?, inputs);
        }
        self.link_by_link(inputs)
    }

    fn on_gpu(&self, gpu: &'static Gpu, inputs: &[Tensor]) -> Result<Results> {
        let order = MemoryOrder::among_layouts(inputs.iter().map(Tensor::layout), &self.shape);
        let outputs = gpu::empty(gpu, &self.results, order.filter(|_| self.reduction.is_none()))?;
        let arrays: Vec<_> = inputs.iter().map(|x| gpu::array(gpu, x)).collect();
        gpu::timed(gpu, "fused", inputs, || match &self.reduction {
            Some((op, axes)) => {
                corten_cuda::reduce_chain((*op, axes), (&self.chain, &self.shape), &arrays, &outputs[0])
            }
            None => corten_cuda::run_chain(&self.chain, &arrays, &outputs),
        })?;
        Ok(outputs.into_iter().map(|output| gpu::tensor(gpu, output)).collect())
    }

    fn link_by_link(&self, inputs: &[Tensor]) -> Result<Results> {
        let (links, outputs) = (&self.chain.links, &self.chain.outputs);
        let mut values = inputs.to_vec();
        for (at, link) in links.iter().enumerate() {
            values.push(apply(
                &link.primitive,
                &link.operands.iter().map(|&operand| &values[operand]).collect::<Vec<_>>(),
            )?);
            let is_needed = |value: &usize| {
                outputs.contains(value) || links[at + 1..].iter().any(|later| later.operands.contains(value))
            };
            link.operands
                .iter()
                .filter(|value| !is_needed(value))
                .for_each(|&value| values[value] = values[value].type_only());
        }
        let finish = |(&output, Type { dtype, .. }): (&usize, &Type)| match &self.reduction {
            Some((op, axes)) => {
                apply(&Primitive::Reduce { op: *op, axes: axes.clone(), dtype: *dtype }, &[&values[output]])
            }
            None => Ok(values[output].clone()),
        };
        outputs.iter().zip(&self.results).map(finish).collect()
    }

    /// None where the results are best computed row by row.
    fn in_memory_order(&self, inputs: &[Tensor]) -> Option<Result<Results>> {
        let inputs: SmallVec<[View; 8]> = inputs.iter().map(Tensor::as_input).collect();
        let order = MemoryOrder::among(&inputs, &self.shape).filter(|_| self.reduction.is_none())?;
        let layouts: Vec<_> = inputs.iter().map(|input| order.broadcast(input.layout, &self.shape)).collect();
        let views: Vec<_> = inputs.iter().zip(&layouts).map(|(input, layout)| input.with(layout)).collect();
        Some(crate::profile::timed("fused", &inputs, || {
            let mut results = self
                .results
                .iter()
                .map(|of| Tensor::unwritten(&order.of_type(of)))
                .collect::<Result<Results>>()?;
            self.fused.run(&views, &mut apply::outputs(&mut results), None)?;
            results.into_iter().map(|result| order.restore(result)).collect()
        }))
    }

    fn on_cpu(&self, inputs: &mut [Tensor], reused: Option<usize>) -> Result<Results> {
        let mut results = Results::new();
        if let Some(input) = reused {
            let stand_in = Tensor::scalar(0, self.results[0].dtype)?;
            results.push(std::mem::replace(&mut inputs[input], stand_in));
        }
        for of in &self.results[results.len()..] {
            results.push(Tensor::unwritten(of)?);
        }
        let inputs: SmallVec<[View; 8]> = inputs.iter().map(Tensor::as_input).collect();
        let mut outputs = apply::outputs(&mut results);
        crate::profile::timed("fused", &inputs, || match &self.reduction {
            Some((op, axes)) => {
                corten_cpu::reduce_fused((*op, axes), (&self.fused, &self.shape), &inputs, &mut outputs[0])
            }
            None => self.fused.run(&inputs, &mut outputs, reused),
        })?;
        drop(outputs);
        Ok(results)
    }
}
