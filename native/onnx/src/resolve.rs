//! Turns names into numbers, writes out the calls of functions, and puts the nodes in order.

use crate::file::{DEEPEST, FileAttribute, FileGraph, FileModel, FileNode, Function, MOST_NODES, Versions};
use crate::graph::{ABSENT, Attribute, Graph, Id, Node, Values};
use corten::Result;
use std::collections::HashMap;

/// Calls of functions copy attributes, and can multiply them.
const MOST_COPIED: usize = 1 << 23;

/// The names that a graph or a function defines.
struct Scope<'a> {
    names: HashMap<&'a str, Id>,
    outer: Option<&'a Scope<'a>>,
    versions: &'a Versions,
    /// The attributes of the function that it lies in.
    arguments: &'a [Argument<'a>],
}

#[derive(Clone, Copy)]
struct Argument<'a> {
    name: &'a str,
    value: &'a FileAttribute,
    /// Where a body among them looks up its names.
    scope: &'a Scope<'a>,
}

impl<'a> Scope<'a> {
    fn find(&self, name: &str) -> Result<Id> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(ABSENT),
            (Some(&id), _) => Ok(id),
            (None, Some(outer)) => outer.find(name),
            (None, None) => Err(bad!("nothing defines the value '{name}'")),
        }
    }

    fn define(&mut self, name: &'a str, id: Id) -> Result<()> {
        need!(
            name.is_empty() || self.names.insert(name, id).is_none(),
            "the value '{name}' is defined twice"
        );
        Ok(())
    }

    /// Leaves out those that refer to what the caller did not give.
    fn attributes(&'a self, all: &'a [(String, FileAttribute)]) -> impl Iterator<Item = Argument<'a>> {
        all.iter().filter_map(move |(name, value)| match value {
            FileAttribute::Reference(own) => {
                self.arguments.iter().find(|each| each.name == own).map(|found| Argument { name, ..*found })
            }
            _ => Some(Argument { name, value, scope: self }),
        })
    }
}

struct Resolver<'a> {
    model: &'a FileModel,
    values: Values,
    nodes: usize,
    copied: usize,
}

pub(crate) fn resolve(model: &FileModel) -> Result<(Graph, Values)> {
    let mut resolver = Resolver { model, values: Values::new(), nodes: 0, copied: 0 };
    let top = Scope { names: HashMap::new(), outer: None, versions: &model.versions, arguments: &[] };
    Ok((resolver.graph(&model.graph, &top, 0)?, resolver.values))
}

impl Resolver<'_> {
    fn graph(&mut self, file: &FileGraph, outer: &Scope, depth: usize) -> Result<Graph> {
        let mut scope = Scope { names: HashMap::new(), outer: Some(outer), ..*outer };
        let mut graph = Graph { output_ports: file.outputs.clone(), ..Graph::default() };
        self.count_copies(file.stored.len() + file.inputs.len() + file.outputs.len())?;
        for stored in &file.stored {
            let id = self.values.add_constant(&stored.name, stored.value.clone());
            self.values.0[id].is_widened = stored.is_widened;
            scope.define(&stored.name, id)?;
        }
        // Old files list their initializers among the inputs.
        for port in &file.inputs {
            if !scope.names.get(&*port.name).is_some_and(|&id| self.values.is_static(id)) {
                let id = self.values.add(&port.name);
                scope.define(&port.name, id)?;
                graph.inputs.push(id);
            }
        }
        self.define_outputs(&file.nodes, &mut scope)?;
        self.nodes(&file.nodes, &scope, depth, &mut graph.nodes)?;
        graph.outputs = file.outputs.iter().map(|port| scope.find(&port.name)).collect::<Result<_>>()?;
        graph.nodes = in_order(graph.nodes)?;
        Ok(graph)
    }

    fn count_copies(&mut self, count: usize) -> Result<()> {
        self.copied += count;
        need!(
            self.copied <= MOST_COPIED,
            "it has more than {MOST_COPIED} names, with its functions written out"
        );
        Ok(())
    }

    fn define_outputs<'a>(&mut self, nodes: &'a [FileNode], scope: &mut Scope<'a>) -> Result<()> {
        for name in nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty()) {
            self.count_copies(1 + name.len() / 64)?;
            scope.define(name, self.values.add(name))?;
        }
        Ok(())
    }

    fn nodes(&mut self, file: &[FileNode], scope: &Scope, depth: usize, into: &mut Vec<Node>) -> Result<()> {
        need!(depth <= DEEPEST, "its graphs and functions are nested more than {DEEPEST} deep");
        for each in file {
            self.nodes += 1;
            need!(
                self.nodes <= MOST_NODES,
                "it has more than {MOST_NODES} nodes, with its functions written out"
            );
            self.count_copies(each.inputs.len() + (each.name.len() + each.callee.op.len()) / 64)?;
            let ids =
                |names: &[String]| names.iter().map(|name| scope.find(name)).collect::<Result<Vec<_>>>();
            let (domain, op) = (&each.callee.domain, &each.callee.op);
            let mut node = Node {
                op: if domain.is_empty() { op.clone() } else { format!("{domain}.{op}") },
                version: scope.versions.get(domain).or(self.model.versions.get(domain)).copied().unwrap_or(0),
                name: [&each.name]
                    .into_iter()
                    .chain(&each.outputs)
                    .find(|name| !name.is_empty())
                    .cloned()
                    .unwrap_or_default(),
                inputs: ids(&each.inputs)?,
                outputs: ids(&each.outputs)?,
                ..Node::default()
            };
            if let Some(function) = self.model.functions.get(&each.callee) {
                let given = scope.attributes(&each.attributes).chain(scope.attributes(&function.defaults));
                self.call(function, &node, &given.collect::<Vec<_>>(), depth + 1, into)?;
                continue;
            }
            for Argument { name, value, scope: own } in scope.attributes(&each.attributes) {
                match value {
                    FileAttribute::Body(body) => {
                        node.bodies.push((name.into(), self.graph(body, own, depth + 1)?))
                    }
                    FileAttribute::Plain(plain) => {
                        self.count_copies(if depth == 0 { 0 } else { length(plain) })?;
                        node.attributes.push((name.into(), plain.clone()));
                    }
                    FileAttribute::Reference(_) => {}
                }
            }
            into.push(node);
        }
        Ok(())
    }

    fn call(
        &mut self,
        function: &Function,
        caller: &Node,
        arguments: &[Argument],
        depth: usize,
        into: &mut Vec<Node>,
    ) -> Result<()> {
        let fits =
            caller.inputs.len() <= function.inputs.len() && caller.outputs.len() <= function.outputs.len();
        need!(fits, "the node '{}' has more inputs or outputs than the function {}", caller.name, caller.op);
        self.count_copies(function.inputs.len() + caller.outputs.len())?;
        let mut scope = Scope { names: HashMap::new(), outer: None, versions: &function.versions, arguments };
        for (at, name) in function.inputs.iter().enumerate() {
            scope.define(name, caller.input(at))?;
        }
        self.define_outputs(&function.nodes, &mut scope)?;
        self.nodes(&function.nodes, &scope, depth, into)?;
        for (name, &output) in function.outputs.iter().zip(&caller.outputs).filter(|&(_, &id)| id != ABSENT) {
            let (op, inputs) = ("Identity".into(), vec![scope.find(name)?]);
            into.push(Node { op, version: 16, inputs, outputs: vec![output], ..Node::default() });
        }
        Ok(())
    }
}

fn length(attribute: &Attribute) -> usize {
    1 + match attribute {
        Attribute::Text(text) => text.len() / 8,
        Attribute::Ints(all) => all.len(),
        Attribute::Floats(all) => all.len(),
        Attribute::Texts(all) => all.iter().map(|text| 1 + text.len() / 8).sum(),
        _ => 0,
    }
}

/// Keeps the file's order where that is sound.
fn in_order(nodes: Vec<Node>) -> Result<Vec<Node>> {
    let makers: HashMap<Id, usize> = nodes
        .iter()
        .enumerate()
        .flat_map(|(at, node)| node.outputs.iter().map(move |&id| (id, at)))
        .collect();
    let needs = |node: &Node| node.uses().iter().filter_map(|id| makers.get(id).copied()).collect::<Vec<_>>();
    let mut waiting: Vec<_> = nodes.iter().map(needs).collect();
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    let (mut ordered, mut is_open) = (Vec::new(), vec![false; nodes.len()]);
    for first in 0..nodes.len() {
        let mut path = vec![first];
        while let Some(&at) = path.last() {
            is_open[at] = true;
            match waiting[at].pop().map(|next| (next, &nodes[next])) {
                Some((next, Some(node))) => {
                    need!(!is_open[next], "its graph has a cycle through the node '{}'", node.name);
                    path.push(next);
                }
                Some(_) => {}
                None => {
                    ordered.extend(nodes[at].take());
                    path.pop();
                }
            }
        }
    }
    Ok(ordered)
}
