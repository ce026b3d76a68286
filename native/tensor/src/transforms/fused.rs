//! Runs a chain of elementwise steps as one kernel, wherever its inputs are.

use crate::Tensor;
use crate::apply::apply;
use crate::devices::{self, gpu};
use corten_base::{Chain, DType, Device, Dims, Primitive, Reduction, Result};
use corten_cpu::{Fused, Output, View};
use corten_cuda::Gpu;
use smallvec::SmallVec;

pub(super) struct Kernel {
    pub chain: Chain,
    pub fused: Fused,
    /// Of every link.
    pub shape: Dims,
    /// Folds the chain's only output.
    pub reduction: Option<(Reduction, Dims)>,
    pub results: Vec<(DType, Dims)>,
}

impl Kernel {
    pub fn run(&self, inputs: &[Tensor]) -> Result<SmallVec<[Tensor; 2]>> {
        if inputs.iter().all(Tensor::is_dense) {
            return self.on_cpu(inputs);
        }
        if inputs.iter().all(|x| x.place().sharding().is_none())
            && let Device::Gpu(ordinal) = devices::common_device("compile", inputs)?
            && corten_cuda::can_fuse(&self.chain, self.shape.len())
            && self.reduction.as_ref().is_none_or(|(op, _)| corten_cuda::can_reduce(*op, self.results[0].0))
        {
            return self.on_gpu(Gpu::get(ordinal)?, inputs);
        }
        self.link_by_link(inputs)
    }

    fn on_gpu(&self, gpu: &'static Gpu, inputs: &[Tensor]) -> Result<SmallVec<[Tensor; 2]>> {
        let outputs =
            self.results.iter().map(|(dtype, shape)| gpu.empty(*dtype, shape)).collect::<Result<Vec<_>>>()?;
        let arrays: Vec<_> = inputs.iter().map(|x| gpu::array(gpu, x)).collect();
        gpu::timed(gpu, "fused", inputs, || match &self.reduction {
            Some((op, axes)) => {
                corten_cuda::reduce_chain((*op, axes), (&self.chain, &self.shape), &arrays, &outputs[0])
            }
            None => corten_cuda::run_chain(&self.chain, &arrays, &outputs),
        })?;
        Ok(outputs.into_iter().map(|output| gpu::tensor(gpu, output)).collect())
    }

    fn link_by_link(&self, inputs: &[Tensor]) -> Result<SmallVec<[Tensor; 2]>> {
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
        let finish = |(&output, (dtype, _)): (&usize, &(DType, Dims))| match &self.reduction {
            Some((op, axes)) => {
                apply(&Primitive::Reduce { op: *op, axes: axes.clone(), dtype: *dtype }, &[&values[output]])
            }
            None => Ok(values[output].clone()),
        };
        outputs.iter().zip(&self.results).map(finish).collect()
    }

    fn on_cpu(&self, inputs: &[Tensor]) -> Result<SmallVec<[Tensor; 2]>> {
        let allocate = |(dtype, shape): &(DType, Dims)| Tensor::written_by(*dtype, shape, |_| Ok(()));
        let mut results = self.results.iter().map(allocate).collect::<Result<SmallVec<[Tensor; 2]>>>()?;
        let inputs: SmallVec<[View; 8]> = inputs.iter().map(Tensor::as_input).collect();
        let mut outputs: SmallVec<[Output; 2]> = results
            .iter_mut()
            .map(|result| result.as_output().expect("a new tensor is not shared"))
            .collect();
        crate::profile::timed("fused", &inputs, || match &self.reduction {
            Some((op, axes)) => {
                corten_cpu::reduce_fused((*op, axes), (&self.fused, &self.shape), &inputs, &mut outputs[0])
            }
            None => self.fused.run(&inputs, &mut outputs),
        })?;
        drop(outputs);
        Ok(results)
    }
}
