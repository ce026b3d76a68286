//! Nodes over numbered values. A body shares the numbers of the graphs around it.

use crate::operators::Kernel;
use crate::{Port, Role, Value};
use corten::Tensor;
use std::collections::HashSet;
use std::sync::Arc;

pub(crate) type Id = usize;

/// Stands for an input or an output that is left out.
pub(crate) const ABSENT: Id = 0;

#[derive(Clone)]
pub(crate) enum Attribute {
    Int(i64),
    Float(f64),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    /// Shared, since a forest has one for each of its nodes.
    Texts(Arc<Vec<String>>),
    Value(Value),
    /// A kind that no operator reads.
    Other,
}

#[derive(Default)]
pub(crate) struct Node {
    /// With its domain in front, unless that is the standard one.
    pub op: String,
    /// Of its domain's operator set.
    pub version: i64,
    pub name: String,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
    pub attributes: Vec<(String, Attribute)>,
    pub bodies: Vec<(String, Graph)>,
    /// None until it is built, and again once the attributes change.
    pub kernel: Option<Kernel>,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
    pub output_ports: Vec<Port>,
    /// Each comes after those whose results it uses.
    pub nodes: Vec<Node>,
}

impl Node {
    pub fn input(&self, at: usize) -> Id {
        self.inputs.get(at).copied().unwrap_or(ABSENT)
    }

    pub fn output(&self) -> Id {
        self.outputs.first().copied().unwrap_or(ABSENT)
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Some(Attribute::Int(value)) = self.attribute(name) { Some(*value) } else { None }
    }

    pub fn float(&self, name: &str) -> Option<f64> {
        if let Some(Attribute::Float(value)) = self.attribute(name) { Some(*value) } else { None }
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Some(Attribute::Ints(values)) = self.attribute(name) { Some(values) } else { None }
    }

    pub fn with(mut self, name: &str, value: Attribute) -> Node {
        self.attributes.push((name.into(), value));
        self.kernel = None;
        self
    }

    /// Its inputs, and what its bodies take from outside.
    pub fn uses(&self) -> Vec<Id> {
        let captured = self.bodies.iter().flat_map(|(_, body)| body.captured());
        self.inputs.iter().copied().chain(captured).filter(|&id| id != ABSENT).collect()
    }

    /// Whether two runs on the same inputs may differ.
    pub fn is_random(&self) -> bool {
        self.op.starts_with("Random") || matches!(&*self.op, "Bernoulli" | "Multinomial" | "Dropout")
    }

    pub fn rename_uses(&mut self, rename: &impl Fn(Id) -> Id) {
        self.inputs.iter_mut().for_each(|id| *id = rename(*id));
        self.bodies.iter_mut().for_each(|(_, body)| body.rename_uses(rename));
    }
}

impl Graph {
    pub fn defined(&self) -> impl Iterator<Item = Id> {
        self.inputs.iter().chain(self.nodes.iter().flat_map(|node| &node.outputs)).copied()
    }

    pub fn captured(&self) -> Vec<Id> {
        let mut seen: HashSet<Id> = self.defined().collect();
        let used = self.nodes.iter().flat_map(Node::uses).chain(self.outputs.iter().copied());
        used.filter(|&id| seen.insert(id)).collect()
    }

    pub fn rename_uses(&mut self, rename: &impl Fn(Id) -> Id) {
        self.nodes.iter_mut().for_each(|node| node.rename_uses(rename));
        self.outputs.iter_mut().for_each(|id| *id = rename(*id));
    }

    /// Those of its bodies too.
    pub fn each_node(&self, visit: &mut dyn FnMut(&Node)) {
        for node in &self.nodes {
            visit(node);
            node.bodies.iter().for_each(|(_, body)| body.each_node(visit));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Run,
    Constant,
    /// Each run brings its value. The stored one tells the shape and the dtype.
    Parameter(Role),
    /// Computed from constants and parameters alone.
    Derived,
}

pub(crate) struct Entry {
    pub name: String,
    pub source: Source,
    pub stored: Value,
    /// Stored in fewer bits than its dtype has.
    pub is_widened: bool,
}

/// What is known of each value before a run.
pub(crate) struct Values(pub Vec<Entry>);

impl Values {
    pub fn new() -> Values {
        let mut values = Values(Vec::new());
        values.add_constant("", Value::Absent);
        values
    }

    pub fn add(&mut self, name: &str) -> Id {
        self.0.push(Entry {
            name: name.into(),
            source: Source::Run,
            stored: Value::Absent,
            is_widened: false,
        });
        self.0.len() - 1
    }

    pub fn add_constant(&mut self, name: &str, value: Value) -> Id {
        let id = self.add(name);
        self.set_constant(id, value);
        id
    }

    pub fn set_constant(&mut self, id: Id, value: Value) {
        (self.0[id].source, self.0[id].stored) = (Source::Constant, value);
    }

    pub fn is_static(&self, id: Id) -> bool {
        self.0[id].source != Source::Run
    }

    /// Of a constant or a parameter.
    pub fn stored(&self, id: Id) -> Option<&Tensor> {
        if let Value::Tensor(tensor) = &self.0[id].stored { Some(tensor) } else { None }
    }

    pub fn constant(&self, id: Id) -> Option<&Tensor> {
        self.stored(id).filter(|_| self.0[id].source == Source::Constant)
    }

    /// A constant that cannot add axes to a matrix that it meets.
    pub fn number(&self, id: Id) -> Option<f64> {
        Some(self.constant(id).filter(|x| x.size() == 1 && x.rank() < 2)?.item().ok()?.to())
    }

    pub fn ints(&self, id: Id) -> Option<Vec<i64>> {
        self.constant(id).filter(|x| x.dtype() == corten::DType::I64 && x.size() <= 64)?.to_vec().ok()
    }
}
