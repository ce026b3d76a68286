//! Runs a graph's nodes in order, and lets each value go after its last use.

use crate::graph::{ABSENT, Graph, Id, Node};
use crate::operators::{Call, Kernel};
use crate::{Port, Value};
use corten::{Device, Error, Result, Tensor, profile};
use std::collections::HashSet;
use std::sync::OnceLock;

pub(crate) struct Step {
    pub label: String,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
    pub bodies: Vec<(String, Plan)>,
    kernel: Kernel,
    last_uses: Vec<Id>,
}

pub(crate) struct Plan {
    pub inputs: Vec<Id>,
    outputs: Vec<Id>,
    pub output_ports: Vec<Port>,
    steps: Vec<Step>,
}

/// What runs with the same parameters share. Both lists are by value.
pub(crate) struct Shared {
    pub values: Vec<Value>,
    /// What a node made of its static inputs, under its first output.
    pub derived: Vec<OnceLock<Vec<Tensor>>>,
    /// Whether a transform follows any of the values.
    pub is_traced: bool,
}

/// One run's values.
pub(crate) struct Frame<'a> {
    pub shared: &'a Shared,
    own: Vec<Value>,
    pub device: Device,
}

impl Shared {
    pub fn new(values: Vec<Value>) -> Shared {
        Shared { derived: values.iter().map(|_| OnceLock::new()).collect(), values, is_traced: false }
    }
}

impl<'a> Frame<'a> {
    pub fn new(shared: &'a Shared, device: Device) -> Frame<'a> {
        Frame { shared, own: vec![Value::Absent; shared.values.len()], device }
    }

    pub fn is_static(&self, id: Id) -> bool {
        matches!(self.own[id], Value::Absent)
    }

    pub fn set(&mut self, id: Id, value: Value) {
        self.own[id] = value;
    }

    pub fn get(&self, id: Id) -> &Value {
        if self.is_static(id) { &self.shared.values[id] } else { &self.own[id] }
    }
}

impl Plan {
    /// Every node must have its kernel.
    pub fn new(graph: Graph) -> Plan {
        let mut unseen: HashSet<Id> = graph.defined().collect();
        graph.outputs.iter().for_each(|id| _ = unseen.remove(id));
        let step = |node: Node| Step {
            last_uses: node
                .uses()
                .into_iter()
                .chain(node.outputs.clone())
                .filter(|id| unseen.remove(id))
                .collect(),
            label: format!("{} '{}'", node.op, node.name),
            kernel: node.kernel.expect("the kernels are built first"),
            bodies: node.bodies.into_iter().map(|(name, body)| (name, Plan::new(body))).collect(),
            inputs: node.inputs,
            outputs: node.outputs,
        };
        let mut steps: Vec<Step> = graph.nodes.into_iter().rev().map(step).collect();
        steps.reverse();
        Plan { inputs: graph.inputs, outputs: graph.outputs, output_ports: graph.output_ports, steps }
    }

    pub fn run(&self, frame: &mut Frame, inputs: Vec<Value>) -> Result<Vec<Value>> {
        need!(
            inputs.len() == self.inputs.len(),
            "a body takes {} inputs, not {}",
            self.inputs.len(),
            inputs.len()
        );
        self.inputs.iter().zip(inputs).for_each(|(&id, value)| frame.own[id] = value);
        for step in &self.steps {
            let results =
                profile::labelled(&step.label, || step.run(frame)).map_err(|error| step.blamed(error))?;
            for (&id, value) in step.outputs.iter().zip(results).filter(|&(&id, _)| id != ABSENT) {
                frame.own[id] = value;
            }
            step.last_uses.iter().for_each(|&id| frame.own[id] = Value::Absent);
        }
        Ok(self.outputs.iter().map(|&id| frame.get(id).clone()).collect())
    }
}

impl Step {
    fn run(&self, frame: &mut Frame) -> Result<Vec<Value>> {
        let results = (self.kernel)(&mut Call::new(self, frame))?;
        let wanted = self.outputs.iter().rposition(|&id| id != ABSENT).map_or(0, |last| last + 1);
        need!(results.len() >= wanted, "gives {} results, not {wanted}", results.len());
        Ok(results)
    }

    fn blamed(&self, error: Error) -> Error {
        match error {
            Error::Broadcast { .. }
            | Error::Axis { .. }
            | Error::Index { .. }
            | Error::DType { .. }
            | Error::Invalid { .. } => {
                bad!("{}: {}", self.label, crate::reason(&error))
            }
            other => other,
        }
    }
}

/// Runs one node on constants.
pub(crate) fn evaluate(kernel: &Kernel, inputs: Vec<Value>) -> Result<Vec<Value>> {
    let id = |(at, value): (usize, &Value)| if matches!(value, Value::Absent) { ABSENT } else { at + 1 };
    let step = Step {
        label: String::new(),
        inputs: inputs.iter().enumerate().map(id).collect(),
        outputs: vec![inputs.len() + 1],
        bodies: Vec::new(),
        kernel: kernel.clone(),
        last_uses: Vec::new(),
    };
    let shared = Shared::new([vec![Value::Absent], inputs, vec![Value::Absent]].concat());
    step.run(&mut Frame::new(&shared, Device::Cpu))
}
