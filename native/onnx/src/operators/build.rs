//! A node's attributes. One that its operator does not read, or that is of another kind, makes the model refused.

use super::Call;
use crate::graph::{ABSENT, Attribute, Id, Node, Values};
use crate::{Element, Value};
use corten::{DType, Result};
use std::cell::RefCell;
use std::sync::Arc;

pub(super) struct Build<'a> {
    node: &'a Node,
    values: &'a Values,
    read: RefCell<Vec<&'a str>>,
}

/// A list that is an attribute in old versions and an input in new ones.
pub(super) struct Listed(Option<Vec<i64>>, usize);

impl Listed {
    pub fn get(&self, c: &Call) -> Result<Option<Vec<i64>>> {
        if c.has(self.1) { c.ints(self.1).map(Some) } else { Ok(self.0.clone()) }
    }

    pub fn needed(&self, c: &Call) -> Result<Vec<i64>> {
        self.get(c)?.ok_or_else(|| bad!("lacks its input {}", self.1))
    }
}

macro_rules! readers {
    ($($name:ident: $kind:ident -> $type:ty;)*) => {$(
        pub fn $name(&self, name: &str) -> Option<$type> {
            let Attribute::$kind(value) = self.node.attribute(name)? else { return None };
            self.ignore(&[name]);
            Some(value.clone())
        }
    )*};
}

impl<'a> Build<'a> {
    pub fn new(node: &'a Node, values: &'a Values) -> Build<'a> {
        Build { node, values, read: RefCell::default() }
    }

    pub fn op(&self) -> &'a str {
        &self.node.op
    }

    pub fn version(&self) -> i64 {
        self.node.version
    }

    pub fn has_input(&self, at: usize) -> bool {
        self.node.input(at) != ABSENT
    }

    /// Whether the file has it in 4 bits.
    pub fn is_widened(&self, at: usize) -> bool {
        self.values.0[self.node.input(at)].is_widened
    }

    /// An input that is a constant.
    pub fn number(&self, at: usize) -> Option<f64> {
        self.values.number(self.node.input(at))
    }

    pub fn inputs(&self) -> usize {
        self.node.inputs.len()
    }

    pub fn input_ids(&self) -> Vec<Id> {
        self.node.inputs.clone()
    }

    pub fn outputs(&self) -> usize {
        self.node.outputs.len()
    }

    pub fn gives(&self, at: usize) -> bool {
        self.node.outputs.get(at).is_some_and(|&id| id != ABSENT)
    }

    /// For attributes that cannot change a result.
    pub fn ignore(&self, names: &[&str]) {
        self.read.borrow_mut().extend(self.names().filter(|own| names.contains(own)));
    }

    fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.node
            .attributes
            .iter()
            .map(|(name, _)| &**name)
            .chain(self.node.bodies.iter().map(|(name, _)| &**name))
    }

    pub fn unread(&self) -> Vec<&'a str> {
        self.names().filter(|name| !self.read.borrow().contains(name)).collect()
    }

    readers! {
        maybe_int: Int -> i64;
        maybe_float: Float -> f64;
        text: Text -> String;
        ints: Ints -> Vec<i64>;
        floats: Floats -> Vec<f64>;
        shared_texts: Texts -> Arc<Vec<String>>;
        value: Value -> Value;
    }

    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        self.shared_texts(name).map(|all| all.to_vec())
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.maybe_int(name).unwrap_or(default)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    /// The format's floats are float32, and so are their defaults.
    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.maybe_float(name).unwrap_or(default.into())
    }

    pub fn needed<T>(&self, name: &str, read: impl FnOnce(&Self, &str) -> Option<T>) -> Result<T> {
        read(self, name).ok_or_else(|| bad!("it lacks the attribute {name}"))
    }

    pub fn positive(&self, name: &str) -> Result<usize> {
        super::positive(self.needed(name, Self::maybe_int)?, name)
    }

    /// The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(given) = self.text(name) else { return Ok(choices[0].1) };
        let found = choices.iter().find(|(own, _)| *own == given);
        found.map(|(_, value)| *value).ok_or_else(|| bad!("{name}={given} is not supported"))
    }

    /// Refuses any other value.
    pub fn only(&self, name: &str, supported: i64) -> Result<()> {
        let given = self.int(name, supported);
        need!(given == supported, "{name}={given} is not supported");
        Ok(())
    }

    pub fn without_inputs(&self, from: usize, what: &str) -> Result<()> {
        need!(!(from..self.inputs()).any(|at| self.has_input(at)), "{what} is not supported");
        Ok(())
    }

    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.maybe_int(name).filter(|&code| code != 0).map(|code| Element::of(code)?.dtype()).transpose()
    }

    pub fn listed(&self, name: &str, input: usize) -> Listed {
        Listed(self.ints(name), input)
    }

    /// Returns its position among the node's bodies.
    pub fn body(&self, name: &str) -> Result<usize> {
        self.ignore(&[name]);
        self.node
            .bodies
            .iter()
            .position(|(own, _)| own == name)
            .ok_or_else(|| bad!("it lacks the graph {name}"))
    }
}
