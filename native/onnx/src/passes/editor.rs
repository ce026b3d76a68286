//! Shows a rule each node in turn, with the nodes before it.

use crate::graph::{ABSENT, Graph, Id, Node, Values};
use std::collections::HashMap;

/// Gives the node that takes this one's place and its outputs. The nodes that it absorbs become dead code.
pub(super) type Rule = fn(&mut Editor, &Node) -> Option<Node>;

pub(super) struct Editor<'a> {
    pub values: &'a mut Values,
    done: Vec<Node>,
    makers: HashMap<Id, usize>,
    uses: HashMap<Id, usize>,
}

pub(super) fn apply(graph: &mut Graph, values: &mut Values, rule: Rule) {
    let mut editor = Editor { values, done: Vec::new(), makers: HashMap::new(), uses: HashMap::new() };
    for id in graph.nodes.iter().flat_map(Node::uses).chain(graph.outputs.iter().copied()) {
        *editor.uses.entry(id).or_default() += 1;
    }
    for mut node in std::mem::take(&mut graph.nodes) {
        node.bodies.iter_mut().for_each(|(_, body)| apply(body, editor.values, rule));
        let is_single = node.output() != ABSENT && node.outputs[1..].iter().all(|&id| id == ABSENT);
        if let Some(new) = is_single.then(|| rule(&mut editor, &node)).flatten() {
            node = Node {
                outputs: vec![node.output()],
                name: if new.name.is_empty() { node.name } else { new.name },
                ..new
            };
        }
        editor.push(node);
    }
    graph.nodes = editor.done;
}

pub(super) fn node(op: &str, inputs: Vec<Id>) -> Node {
    Node { op: op.into(), version: 23, inputs, ..Node::default() }
}

/// To be changed.
pub(super) fn copy(old: &Node) -> Node {
    Node {
        version: old.version,
        name: old.name.clone(),
        attributes: old.attributes.clone(),
        ..node(&old.op, old.inputs.clone())
    }
}

/// The two inputs of an operator for which their order does not matter, both ways round.
pub(super) fn either(node: &Node) -> impl Iterator<Item = [Id; 2]> + use<> {
    let both = <[Id; 2]>::try_from(&node.inputs[..]).ok();
    both.into_iter().flat_map(|[a, b]| [[a, b], [b, a]])
}

impl Editor<'_> {
    pub fn push(&mut self, node: Node) {
        self.makers.extend(node.outputs.first().filter(|&&id| id != ABSENT).map(|&id| (id, self.done.len())));
        self.done.push(node);
    }

    /// Adds a step of what takes a node's place, and returns its result.
    pub fn computed(&mut self, replaced: &Node, step: Node) -> Id {
        let id = self.values.add(&format!("{}.{}", replaced.name, self.values.0.len()));
        self.push(Node { name: replaced.name.clone(), outputs: vec![id], ..step });
        id
    }

    /// The node whose first output this is.
    pub fn maker(&self, id: Id) -> Option<&Node> {
        self.makers.get(&id).map(|&at| &self.done[at])
    }

    pub fn made_by(&self, id: Id, op: &str) -> Option<&Node> {
        self.maker(id).filter(|node| node.op == op)
    }

    pub fn is_used_once(&self, id: Id) -> bool {
        self.uses.get(&id) == Some(&1)
    }

    /// Where nothing else needs the value, so that absorbing its node repeats no work.
    pub fn only_from(&self, id: Id, op: &str) -> Option<&Node> {
        self.made_by(id, op).filter(|_| self.is_used_once(id))
    }

    /// Within the rounding of the constant's own dtype, or of a few printed digits.
    pub fn is_number(&self, id: Id, wanted: f64) -> bool {
        let slack = if self.values.constant(id).is_some_and(|x| x.dtype().size() == 2) { 4e-3 } else { 1e-6 };
        self.values.number(id).is_some_and(|own| (own - wanted).abs() <= slack * wanted.abs())
    }

    /// The other operand of an addition or a multiplication that has this number.
    pub fn beside(&self, id: Id, op: &str, number: f64) -> Option<Id> {
        either(self.made_by(id, op)?).find(|&[_, own]| self.is_number(own, number)).map(|[other, _]| other)
    }

    pub fn stored_shape(&self, id: Id) -> Option<Vec<usize>> {
        if let Some(x) = self.values.stored(id) {
            return Some(x.shape().into());
        }
        let maker = self.maker(id)?;
        let mut shape = self.values.stored(maker.input(0))?.shape().to_vec();
        match &*maker.op {
            "Cast" | "DequantizeLinear" | "corten.FoldNorm" | "corten.FoldScale" => {}
            "Transpose" if shape.len() == 2 && maker.ints("perm").is_none_or(|order| order == [1, 0]) => {
                shape.reverse()
            }
            _ => return None,
        }
        Some(shape)
    }
}
