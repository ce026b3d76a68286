//! One node's inputs in one run.

use crate::Value;
use crate::graph::ABSENT;
use crate::plan::{Frame, Plan, Step};
use corten::{Device, Result, Scalar, Tensor, ops};

pub(crate) struct Call<'a, 'shared> {
    step: &'a Step,
    frame: &'a mut Frame<'shared>,
    /// The model's, once an input is there. Until then work stays on the host, as arithmetic on shapes should.
    device: Device,
}

impl<'a, 'shared> Call<'a, 'shared> {
    pub fn new(step: &'a Step, frame: &'a mut Frame<'shared>) -> Self {
        let is_away = |&id: &usize| matches!(frame.get(id), Value::Tensor(x) if x.device() != Device::Cpu);
        let is_there = frame.device != Device::Cpu && step.inputs.iter().any(is_away);
        Call { step, device: if is_there { frame.device } else { Device::Cpu }, frame }
    }

    pub(super) fn len(&self) -> usize {
        self.step.inputs.len()
    }

    fn id(&self, at: usize) -> usize {
        self.step.inputs.get(at).copied().unwrap_or(ABSENT)
    }

    pub(super) fn value(&self, at: usize) -> &Value {
        self.frame.get(self.id(at))
    }

    pub(super) fn values(&self, from: usize) -> Result<Vec<Value>> {
        let placed = |at| match self.value(at) {
            Value::Tensor(x) => self.placed(x).map(Value::Tensor),
            other => Ok(other.clone()),
        };
        (from..self.len()).map(placed).collect()
    }

    pub(super) fn has(&self, at: usize) -> bool {
        !matches!(self.value(at), Value::Absent)
    }

    pub(super) fn gives(&self, at: usize) -> bool {
        self.step.outputs.get(at).is_some_and(|&id| id != ABSENT)
    }

    pub(super) fn placed(&self, x: &Tensor) -> Result<Tensor> {
        if x.device() == self.device { Ok(x.clone()) } else { ops::to_device(x, self.device) }
    }

    /// For what does not come from an input, and so may be anywhere.
    pub(super) fn on_model_device(&self, x: &Tensor) -> Result<Tensor> {
        ops::to_device(x, self.frame.device)
    }

    fn unplaced(&self, at: usize) -> Result<&Tensor> {
        need!(self.has(at), "lacks its input {at}");
        self.value(at).tensor()
    }

    pub(super) fn input(&self, at: usize) -> Result<Tensor> {
        self.placed(self.unplaced(at)?)
    }

    pub(super) fn inputs<const N: usize>(&self) -> Result<[Tensor; N]> {
        Ok((0..N).map(|at| self.input(at)).collect::<Result<Vec<_>>>()?.try_into().expect("there are N"))
    }

    pub(super) fn optional(&self, at: usize) -> Result<Option<Tensor>> {
        self.has(at).then(|| self.input(at)).transpose()
    }

    pub(super) fn ints(&self, at: usize) -> Result<Vec<i64>> {
        self.unplaced(at)?.to_vec()
    }

    /// Empty if it is left out.
    pub(super) fn floats(&self, at: usize) -> Result<Vec<f64>> {
        if self.has(at) { self.unplaced(at)?.to_vec() } else { Ok(Vec::new()) }
    }

    pub(super) fn scalar(&self, at: usize) -> Result<Scalar> {
        self.unplaced(at)?.item()
    }

    pub(super) fn int(&self, at: usize) -> Result<i64> {
        Ok(self.scalar(at)?.to())
    }

    pub(super) fn scalar_or(&self, at: usize, default: impl Into<Scalar>) -> Result<Scalar> {
        if self.has(at) { self.scalar(at) } else { Ok(default.into()) }
    }

    /// `0..len`, where the inputs are.
    pub(super) fn iota(&self, len: usize) -> Result<Tensor> {
        self.placed(&ops::iota(len)?)
    }

    pub(super) fn full(&self, shape: &[usize], value: impl Into<Scalar>, like: &Tensor) -> Result<Tensor> {
        ops::broadcast_to(&self.placed(&Tensor::scalar(value, like.dtype())?)?, shape)
    }

    /// Makes something of these inputs, and keeps it for later runs if they are static. A node can keep one thing.
    pub(super) fn derived(
        &self,
        from: &[usize],
        make: impl FnOnce() -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let key = self.step.outputs.iter().find(|&&id| id != ABSENT);
        let Some(&key) = key.filter(|_| from.iter().all(|&at| self.frame.is_static(self.id(at)))) else {
            return make();
        };
        let kept = &self.frame.shared.derived[key];
        if let Some(found) = kept.get() {
            return found.iter().map(|x| self.placed(x)).collect();
        }
        let made = make()?;
        if !made.iter().any(Tensor::is_traced) {
            let _ = kept.set(made.clone());
        }
        Ok(made)
    }

    pub(super) fn frame(&self) -> &Frame<'shared> {
        self.frame
    }

    pub(super) fn body(&self, at: usize) -> &'a Plan {
        &self.step.bodies[at].1
    }

    pub(super) fn run(&mut self, body: usize, inputs: Vec<Value>) -> Result<Vec<Value>> {
        self.body(body).run(self.frame, inputs)
    }
}
