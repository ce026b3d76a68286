//! Runs a body of elementwise nodes, as a compiled function of the node's inputs if they are large.

use super::*;
use crate::plan::Frame;
use corten::Device;
use corten::transforms::Compiled;

/// With fewer elements, the passes that are saved would not repay tracing each new shape.
const FEWEST: usize = 1 << 15;

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    if b.op() != "corten.Chain" {
        return Ok(None);
    }
    let (body, compiled, ids) = (b.body("body")?, Compiled::default(), b.input_ids());
    Ok(Some(general(move |c| {
        let given = || (0..c.len()).map(|at| c.value(at).tensor().ok().filter(|x| !x.is_traced()));
        // A program would keep the constants of the first device that it met.
        if c.frame().device == Device::Cpu
            && given().flatten().any(|x| x.size() >= FEWEST)
            && let Some(inputs) = given().map(Option::<&Tensor>::cloned).collect::<Option<Vec<_>>>()
        {
            let traced = |inputs: Vec<Tensor>| {
                let mut frame = Frame::new(c.frame().shared, Device::Cpu);
                ids.iter().zip(inputs).for_each(|(&id, x)| frame.set(id, x.into()));
                Ok(vec![c.body(body).run(&mut frame, Vec::new())?[0].tensor()?.clone()])
            };
            // What cannot be traced may still run, or fails there by the name of its node.
            if let Ok(results) = compiled.call(traced, &inputs) {
                return Ok(results.into_iter().map(Value::Tensor).collect());
            }
        }
        c.run(body, Vec::new())
    })))
}
