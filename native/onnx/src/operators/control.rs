//! Operators that run a body.

use super::*;
use crate::{Element, Size};
use corten::DType;
use corten::transforms::Watch;

fn holds(condition: &Value) -> Result<bool> {
    Ok(condition.tensor()?.item()?.to::<f64>() != 0.0)
}

/// One list for each of a body's last outputs, which grows with every step.
struct Gathered(Vec<Vec<Value>>);

impl Gathered {
    fn after(c: &Call, body: usize, carried: usize) -> Result<Gathered> {
        let given = c.body(body).output_ports.len();
        need!(given >= carried, "its body gives {given} values, but must give at least {carried}");
        Ok(Gathered(vec![Vec::new(); given - carried]))
    }

    /// Takes them from the end of a step's results.
    fn take_from(&mut self, results: &mut Vec<Value>) -> Result<()> {
        let last = results.drain(results.len() - self.0.len()..);
        for (all, value) in self.0.iter_mut().zip(last) {
            // The list is outside the pool, where a failure would end the process.
            all.try_reserve(1).map_err(|_| bad!("its steps' results do not fit in memory"))?;
            all.push(value);
        }
        Ok(())
    }

    /// Without any step, only the body's declaration tells what the results would have been.
    fn stacked(self, c: &Call, body: usize) -> Result<Vec<Value>> {
        let ports = &c.body(body).output_ports;
        let stack = |(all, port): (&Vec<Value>, &Port)| {
            if !all.is_empty() {
                let placed =
                    |all: &[Tensor]| all.iter().map(|x| c.on_model_device(x)).collect::<Result<Vec<_>>>();
                return Value::merged(all, |all| ops::stack(&placed(all)?, 0));
            }
            let known =
                port.shape.iter().flatten().map(|size| if let Size::Fixed(len) = size { *len } else { 0 });
            let shape: Vec<usize> = [0].into_iter().chain(known).collect();
            match port.element.unwrap_or(Element::Number(DType::F32)) {
                Element::Number(dtype) => ops::zeros(&shape, dtype).map(Value::Tensor),
                Element::Text => Value::of_strings(Vec::new(), &shape),
            }
        };
        self.0.iter().zip(&ports[ports.len() - self.0.len()..]).map(stack).collect()
    }
}

fn repeat(c: &mut Call, body: usize) -> Result<Vec<Value>> {
    let most = c.scalar_or(0, i64::MAX)?.to::<i64>();
    let condition = if c.has(1) { c.value(1).clone() } else { Tensor::scalar(1, DType::Bool)?.into() };
    let mut carried = [vec![condition], c.values(2)?].concat();
    let (mut gathered, mut watch) = (Gathered::after(c, body, carried.len())?, Watch::start());
    for step in 0..most {
        // Where only a count is given, the format ignores the body's condition. ONNX Runtime and its exporters do not.
        if !holds(&carried[0])? {
            break;
        }
        watch.check(crate::OP)?;
        carried.insert(0, Tensor::scalar(step, DType::I64)?.into());
        carried = c.run(body, carried)?;
        gathered.take_from(&mut carried)?;
    }
    Ok([carried.split_off(1), gathered.stacked(c, body)?].concat())
}

fn scan(b: &Build) -> Result<Kernel> {
    need!(b.version() > 8, "version 8, with its batch axis, is not supported");
    let (body, scanned) = (b.body("body")?, b.positive("num_scan_inputs")?);
    let states = b.inputs().checked_sub(scanned).ok_or_else(|| bad!("it has fewer than {scanned} inputs"))?;
    let lists = ["scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"]
        .map(|name| b.ints(name).unwrap_or_default());
    Ok(general(move |c| {
        let setting = |list: usize, at: usize| lists[list].get(at).copied().unwrap_or(0);
        let directed = |x: Tensor, list, at| if setting(list, at) == 0 { Ok(x) } else { ops::flip(&x, &[0]) };
        let mut carried = c.values(0)?;
        let inputs = carried.split_off(states);
        let leading =
            |(at, x): (usize, &Value)| directed(ops::move_axis(x.array()?, setting(0, at), 0)?, 1, at);
        let arrays = inputs.iter().enumerate().map(leading).collect::<Result<Vec<_>>>()?;
        let steps = arrays[0].shape()[0];
        need!(arrays.iter().all(|x| x.shape()[0] == steps), "its inputs differ in length");
        let (mut gathered, mut watch) = (Gathered::after(c, body, states)?, Watch::start());
        for step in 0..steps {
            watch.check(crate::OP)?;
            for (input, array) in inputs.iter().zip(&arrays) {
                carried.push(input.with_array(pick(array, 0, step as i64)?));
            }
            carried = c.run(body, carried)?;
            gathered.take_from(&mut carried)?;
        }
        for (at, all) in gathered.stacked(c, body)?.iter().enumerate() {
            carried.push(all.with_array(ops::move_axis(
                &directed(all.array()?.clone(), 3, at)?,
                0,
                setting(2, at),
            )?));
        }
        Ok(carried)
    }))
}

fn map_sequences(c: &mut Call, body: usize) -> Result<Vec<Value>> {
    let (inputs, len) = (c.values(0)?, c.value(0).items()?.len());
    need!(
        inputs.iter().all(|input| !matches!(input, Value::Sequence(items) if items.len() != len)),
        "its sequences differ in length"
    );
    let mut gathered = Gathered::after(c, body, 0)?;
    for at in 0..len {
        let own =
            inputs.iter().map(|input| input.items().map_or(input, |items| &items[at]).clone()).collect();
        gathered.take_from(&mut c.run(body, own)?)?;
    }
    gathered.0.into_iter().map(sequences::flat).collect()
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "If" => {
            let (then, otherwise) = (b.body("then_branch")?, b.body("else_branch")?);
            general(move |c| c.run(if holds(c.value(0))? { then } else { otherwise }, Vec::new()))
        }
        "Loop" | "SequenceMap" => {
            let (body, run) = (b.body("body")?, if b.op() == "Loop" { repeat } else { map_sequences });
            general(move |c| run(c, body))
        }
        "Scan" => scan(b)?,
        _ => return Ok(None),
    }))
}
