//! RNN, GRU and LSTM. The usual settings run Corten's own layers, and the others go step by step.

use super::*;
use corten::ops::{Cell, Epilogue, add, binary, linear, mul, unary};
use corten::{BinaryOp, UnaryOp};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Simple,
    Gru,
    Lstm,
}

type Activation = Box<dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync>;

struct Layer {
    kind: Kind,
    /// Whether each direction runs backwards.
    directions: &'static [bool],
    /// Those of each direction in turn.
    activations: Vec<Activation>,
    is_usual: bool,
    clip: Option<f64>,
    is_batch_first: bool,
    resets_after_product: bool,
    couples_gates: bool,
}

/// Each activation that has settings takes the next of each list.
fn activations(names: &[String], alphas: Vec<f64>, betas: Vec<f64>) -> Result<Vec<Activation>> {
    let (mut alphas, mut betas) = (alphas.into_iter(), betas.into_iter());
    let activation = |name: &String| -> Result<Activation> {
        let name = name.to_lowercase();
        let (alpha, beta) = match &*name {
            "affine" | "scaledtanh" => {
                (alphas.next().unwrap_or(1.0), betas.next().unwrap_or(f64::from(name != "affine")))
            }
            "hardsigmoid" => (alphas.next().unwrap_or(0.2), betas.next().unwrap_or(0.5)),
            "leakyrelu" => (alphas.next().unwrap_or(0.01), 0.0),
            "elu" | "thresholdedrelu" => (alphas.next().unwrap_or(1.0), 0.0),
            _ => (0.0, 0.0),
        };
        Ok(match &*name {
            "sigmoid" => Box::new(|x| unary(UnaryOp::Sigmoid, x)),
            "tanh" => Box::new(|x| unary(UnaryOp::Tanh, x)),
            "relu" => Box::new(|x| unary(UnaryOp::Relu, x)),
            "softplus" => Box::new(|x| unary(UnaryOp::Softplus, x)),
            "softsign" => Box::new(ops::soft_sign),
            "affine" => Box::new(move |x| add(&mul(x, alpha)?, beta)),
            "scaledtanh" => Box::new(move |x| mul(&unary(UnaryOp::Tanh, &mul(x, beta)?)?, alpha)),
            "hardsigmoid" => Box::new(move |x| elementwise::hard_sigmoid(x, alpha, beta)),
            "leakyrelu" => Box::new(move |x| ops::leaky_relu(x, alpha)),
            "elu" => Box::new(move |x| ops::elu(x, alpha, 1.0)),
            "thresholdedrelu" => Box::new(move |x| elementwise::above(x, alpha)),
            _ => return Err(bad!("the activation {name} is not supported")),
        })
    };
    names.iter().map(activation).collect()
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let (kind, usual): (_, &[&str]) = match b.op() {
        "RNN" => (Kind::Simple, &["Tanh"]),
        "GRU" => (Kind::Gru, &["Sigmoid", "Tanh"]),
        "LSTM" | "com.microsoft.DynamicQuantizeLSTM" => (Kind::Lstm, &["Sigmoid", "Tanh", "Tanh"]),
        _ => return Ok(None),
    };
    // The weights say the same.
    b.ignore(&["hidden_size"]);
    let directions = b.choice::<&[bool]>(
        "direction",
        &[("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])],
    )?;
    let usual: Vec<String> = usual.repeat(directions.len()).into_iter().map(String::from).collect();
    let names = b.texts("activations").unwrap_or(usual.clone());
    need!(names.len() >= usual.len(), "it needs {} activations", usual.len());
    let (clip, resets_after_product, couples_gates) =
        (b.maybe_float("clip"), b.flag("linear_before_reset"), b.flag("input_forget"));
    let layer = Layer {
        activations: activations(
            &names[..usual.len()],
            b.floats("activation_alpha").unwrap_or_default(),
            b.floats("activation_beta").unwrap_or_default(),
        )?,
        is_usual: names.starts_with(&usual)
            && clip.is_none()
            && !couples_gates
            && !b.has_input(7)
            && (kind != Kind::Gru || resets_after_product),
        is_batch_first: b.flag("layout"),
        kind,
        directions,
        clip,
        resets_after_product,
        couples_gates,
    };
    Ok(Some(many(move |c| layer.run(c))))
}

impl Layer {
    /// For each direction: the weights of the input and of the state, and their biases, with PyTorch's order of gates.
    fn parameters(&self, c: &Call) -> Result<Vec<Tensor>> {
        let order: &[usize] = match self.kind {
            Kind::Simple => &[0],
            Kind::Gru => &[1, 0, 2],
            Kind::Lstm => &[0, 2, 3, 1],
        };
        // Quantized weights lie the other way round. The inputs and the states are left in floats.
        let weight = |at: usize| {
            if !c.has(8) {
                return c.input(at);
            }
            let setting = |at| ops::reshape(&c.input(at)?, &[self.directions.len() as i64, -1, 1]);
            let levels = ops::cast(&ops::swap_axes(&c.input(at)?, 1, 2)?, corten::DType::F32)?;
            mul(&ops::sub(&levels, &setting(7 + 2 * at)?)?, &setting(6 + 2 * at)?)
        };
        let (entry, recurrence) = (weight(1)?, weight(2)?);
        let [directions, width, _] = sizes(&entry)?;
        need!(
            directions == self.directions.len(),
            "a weight of {} does not fit its direction",
            Tuple(entry.shape())
        );
        let biases =
            ops::split(&c.optional(3)?.map_or(c.full(&[directions, 2 * width], 0, &entry), Ok)?, 2, 1)?;
        let reordered = |x: &Tensor, direction: usize| {
            let gates = ops::split(&pick(x, 0, direction as i64)?, order.len() as i64, 0)?;
            ops::concat(&order.iter().map(|&gate| gates[gate].clone()).collect::<Vec<_>>(), 0)
        };
        (0..directions)
            .flat_map(|direction| {
                [&entry, &recurrence, &biases[0], &biases[1]].map(|x| reordered(x, direction))
            })
            .collect()
    }

    fn run(&self, c: &Call) -> Result<Vec<Tensor>> {
        let time_major = |x: Tensor| if self.is_batch_first { ops::swap_axes(&x, 0, 1) } else { Ok(x) };
        let (x, parameters) =
            (time_major(c.input(0)?)?, c.derived(&[1, 2, 3, 8, 9, 10, 11], || self.parameters(c))?);
        let ([steps, batch, _], [_, hidden]) = (sizes(&x)?, sizes(&parameters[1])?);
        let is_ragged =
            c.has(4) && (c.input(4)?.is_traced() || c.ints(4)?.iter().any(|&len| len != steps as i64));
        let lengths = is_ragged.then(|| c.input(4)).transpose()?;
        let mut results = vec![Vec::new(); if self.kind == Kind::Lstm { 3 } else { 2 }];
        let count = self.directions.len();
        let initial = |at| c.optional(at)?.map_or(c.full(&[count, batch, hidden], 0, &x), time_major);
        let states = (5..4 + results.len()).map(initial).collect::<Result<Vec<_>>>()?;
        if self.is_usual && !is_ragged && steps > 0 {
            let how = self.usual(count == 2);
            let directed =
                |x: &Tensor| if self.directions == [true] { ops::flip(x, &[0]) } else { Ok(x.clone()) };
            // The weights of every direction come before the biases.
            let kinds =
                [0..2, 2..4].map(|kind| parameters.chunks(4).flat_map(move |own| own[kind.clone()].to_vec()));
            let mut given =
                ops::recurrent(&directed(&x)?, &states, &Vec::from_iter(kinds.into_iter().flatten()), how)?;
            let outputs = shaped(&directed(&given.remove(0))?, &[steps, batch, count, hidden])?;
            let outputs = ops::transpose(
                &outputs,
                Some(if self.is_batch_first { &[1, 0, 2, 3] } else { &[0, 2, 1, 3] }),
            );
            return [outputs].into_iter().chain(given.into_iter().map(time_major)).collect();
        }
        for (direction, (&is_backward, own)) in self.directions.iter().zip(parameters.chunks(4)).enumerate() {
            let directed = |x: &Tensor| match &lengths {
                _ if !is_backward => Ok(x.clone()),
                Some(lengths) => indexing::reversed(c, x, lengths),
                None => ops::flip(x, &[0]),
            };
            let states =
                states.iter().map(|all| part(all, 0, direction, direction + 1)).collect::<Result<_>>()?;
            let mut given = self.in_steps(c, &directed(&x)?, states, (own, direction), lengths.as_ref())?;
            given[0] = ops::expand_dims(&directed(&given[0])?, &[0])?;
            results.iter_mut().zip(given).for_each(|(all, result)| all.push(result));
        }
        let mut results = results.iter().map(|all| ops::concat(all, 0)).collect::<Result<Vec<_>>>()?;
        let outputs = ops::transpose(
            &results.remove(0),
            Some(if self.is_batch_first { &[2, 1, 0, 3] } else { &[1, 0, 2, 3] }),
        );
        [outputs].into_iter().chain(results.into_iter().map(time_major)).collect()
    }

    fn usual(&self, bidirectional: bool) -> ops::Recurrent {
        let cell = [Cell::Simple(UnaryOp::Tanh), Cell::Gru, Cell::Lstm][self.kind as usize];
        ops::Recurrent { cell, biases: true, layers: 1, dropout: 0.0, bidirectional, batch_first: false }
    }

    /// The usual layer takes all the steps up to the next at which a sequence ends.
    fn in_steps(
        &self,
        c: &Call,
        x: &Tensor,
        mut states: Vec<Tensor>,
        (own, direction): (&[Tensor], usize),
        lengths: Option<&Tensor>,
    ) -> Result<Vec<Tensor>> {
        let steps = x.shape()[0];
        let known =
            lengths.filter(|own| self.is_usual && !own.is_traced()).map(Tensor::to_vec::<i64>).transpose()?;
        let is_stepwise = known.is_none();
        // Each step leaves an array behind, even if the batch is empty.
        corten::runtime::check_room(if is_stepwise { 256 * steps as u128 } else { 0 })?;
        let mut ends = known
            .map_or_else(|| Vec::from_iter(0..steps), |all| all.iter().map(|&len| len as usize).collect());
        ends.retain(|&end| end < steps);
        ends.extend([0, steps]);
        ends.sort_unstable();
        ends.dedup();
        let projected = if is_stepwise { &linear(x, &own[0], Epilogue::default().bias(&own[2]))? } else { x };
        let peepholes =
            c.optional(7)?.map(|all| ops::split(&pick(&all, 0, direction as i64)?, 3, 0)).transpose()?;
        let (mut outputs, mut watch) = (vec![part(&states[0], 0, 0, 0)?], corten::transforms::Watch::start());
        for (&step, &end) in ends.iter().zip(&ends[1..]) {
            watch.check(crate::OP)?;
            let given = part(projected, 0, step, end)?;
            let (output, next) = if is_stepwise {
                let next = self.step(&given, &states, (own, direction), peepholes.as_deref())?;
                (next[0].clone(), next)
            } else {
                let mut next = ops::recurrent(&given, &states, own, self.usual(false))?;
                (next.remove(0), next)
            };
            let Some(lengths) = lengths else {
                outputs.push(output);
                states = next;
                continue;
            };
            let goes_on = along(&binary(BinaryOp::Gt, lengths, step as i64)?, 1, 3)?;
            outputs.push(ops::select(&goes_on, &output, 0)?);
            states = next
                .iter()
                .zip(&states)
                .map(|(new, old)| ops::select(&goes_on, new, old))
                .collect::<Result<_>>()?;
        }
        if let Some(lengths) = lengths {
            let has_steps = along(&binary(BinaryOp::Gt, lengths, 0)?, 1, 3)?;
            states = states.iter().map(|state| ops::select(&has_steps, state, 0)).collect::<Result<_>>()?;
        }
        Ok([vec![ops::concat(&outputs, 0)?], states].concat())
    }

    fn step(
        &self,
        given: &Tensor,
        states: &[Tensor],
        (own, direction): (&[Tensor], usize),
        peepholes: Option<&[Tensor]>,
    ) -> Result<Vec<Tensor>> {
        let functions = &self.activations[direction * self.activations.len() / self.directions.len()..];
        let apply = |at: usize, x: &Tensor| {
            functions[at](
                &self
                    .clip
                    .map_or(Ok(x.clone()), |bound| ops::clip(x, Some((-bound).into()), Some(bound.into())))?,
            )
        };
        let recurred = |x: &Tensor| linear(x, &own[1], Epilogue::default().bias(&own[3]));
        let (previous, old) = (&states[0], recurred(&states[0])?);
        let sums = ops::split(&add(given, &old)?, [1, 3, 4][self.kind as usize], 2)?;
        match self.kind {
            Kind::Simple => Ok(vec![apply(0, &sums[0])?]),
            Kind::Gru => {
                let (reset, update, last) = (apply(0, &sums[0])?, apply(0, &sums[1])?, |x: &Tensor| {
                    Ok::<_, corten::Error>(ops::split(x, 3, 2)?.remove(2))
                });
                let kept = if self.resets_after_product {
                    mul(&reset, &last(&old)?)?
                } else {
                    last(&recurred(&mul(&reset, previous)?)?)?
                };
                let candidate = apply(1, &add(&last(given)?, &kept)?)?;
                Ok(vec![add(&candidate, &mul(&update, &ops::sub(previous, &candidate)?)?)?])
            }
            Kind::Lstm => {
                let gate = |sum: usize, hole: usize, memory: &Tensor| {
                    apply(
                        0,
                        &peepholes.map_or(Ok(sums[sum].clone()), |all| {
                            add(&sums[sum], &mul(&all[hole], memory)?)
                        })?,
                    )
                };
                let input = gate(0, 0, &states[1])?;
                let forget = if self.couples_gates {
                    ops::binary_reversed(BinaryOp::Sub, &input, 1)?
                } else {
                    gate(1, 2, &states[1])?
                };
                let memory = add(&mul(&forget, &states[1])?, &mul(&input, &apply(1, &sums[2])?)?)?;
                Ok(vec![mul(&gate(3, 1, &memory)?, &functions[2](&memory)?)?, memory])
            }
        }
    }
}
