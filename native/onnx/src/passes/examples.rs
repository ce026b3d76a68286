//! A convolutional network treats each example by itself. So its nodes become one, which can take a batch in pieces
//! that stay in the cache, each on a thread of its own.

use super::chains::ELEMENTWISE;
use super::editor::node;
use crate::graph::{ABSENT, Attribute, Graph, Id, Node, Values};
use std::collections::{HashMap, HashSet};

/// For each result, since joining the pieces copies it.
const FEWEST_CONVOLUTIONS: usize = 6;

/// What a node needs in order to keep the rank of its inputs, and their examples apart.
#[derive(Default)]
struct Terms {
    /// None of these may be the first.
    axes: Vec<i64>,
    /// These must not vary along the batch.
    broadcast: Vec<Id>,
}

/// From the attribute, or else the input at a position.
fn axes_of(own: &Node, values: &Values, at: usize) -> Option<Vec<i64>> {
    own.ints("axes").map(Vec::from).or_else(|| values.ints(own.input(at))).filter(|all| !all.is_empty())
}

fn terms(own: &Node, values: &Values) -> Option<Terms> {
    let listed = |at| axes_of(own, values, at);
    let (axes, first_operand) = match &*own.op {
        "corten.Conv" if own.int("takes_pads").is_some() => return None,
        "Conv" | "ConvTranspose" | "corten.Conv" | "corten.Affine" | "corten.GroupNorm" => (Vec::new(), 3),
        "MaxPool" | "AveragePool" | "GlobalAveragePool" if own.outputs.len() == 1 => (Vec::new(), 1),
        "Transpose" if own.ints("perm")?.first() == Some(&0) => (Vec::new(), 1),
        "LayerNormalization" | "corten.Normalize" => (vec![own.int("axis").unwrap_or(-1)], 1),
        "Split" => (vec![own.int("axis")?], 2),
        "Slice" => (listed(3)?, 5),
        "ReduceMean" if own.int("keepdims") != Some(0) => (listed(1)?, 2),
        "Resize" if own.input(3) == ABSENT && own.ints("axes").is_none() => {
            let scales = values.constant(own.input(2))?.to_vec::<f32>().ok()?;
            (scales.first() == Some(&1.0) && own.inputs.len() == 3).then_some((Vec::new(), 3))?
        }
        "Concat" if !own.inputs.iter().any(|&id| values.is_static(id)) => (vec![own.int("axis")?], 0),
        op if ELEMENTWISE.contains(&op) => (Vec::new(), 0),
        _ => return None,
    };
    let (settings, operands) = own.inputs.split_at(first_operand.min(own.inputs.len()));
    let is_sound =
        settings.iter().enumerate().all(|(at, &id)| values.is_static(id) == (at > 0)) && !axes.contains(&0);
    let broadcast = operands.iter().copied().filter(|&id| id != ABSENT && values.is_static(id)).collect();
    is_sound.then_some(Terms { axes, broadcast })
}

/// Nodes that depend on nothing but one input and static values.
#[derive(Default)]
struct Region {
    input: Id,
    convolutions: usize,
    terms: Terms,
    outputs: Vec<Id>,
    nodes: Vec<Node>,
}

/// The nodes that end a region on pooled images. Their weights are most of their work, so they take the whole batch.
fn head(nodes: &[Node], places: &[Option<usize>], values: &Values) -> Vec<usize> {
    let (mut pooled, mut needed, mut found) = (HashSet::new(), HashSet::<Id>::new(), Vec::new());
    let is_on_pooled = |own: &Node, pooled: &HashSet<Id>| {
        own.inputs.iter().all(|id| values.is_static(*id) || pooled.contains(id))
    };
    let placed = || nodes.iter().enumerate().filter(|&(at, _)| places[at].is_some());
    for (_, own) in placed() {
        let is_mean = own.op == "ReduceMean" && axes_of(own, values, 1).is_some_and(|axes| axes.len() > 1);
        if is_mean || own.op == "GlobalAveragePool" || is_on_pooled(own, &pooled) {
            pooled.extend(&own.outputs);
        }
    }
    for (at, own) in placed().rev() {
        if is_on_pooled(own, &pooled) && !own.outputs.iter().any(|id| needed.contains(id)) {
            found.push(at);
        } else {
            needed.extend(&own.inputs);
        }
    }
    found
}

/// After the static nodes have left the graph.
pub(crate) fn group_examples(graph: &mut Graph, values: &Values) {
    let (mut regions, mut homes) = (Vec::<Region>::new(), HashMap::<Id, usize>::new());
    let mut place = |own: &Node| {
        let terms = terms(own, values)?;
        let moving: Vec<Id> = own.inputs.iter().copied().filter(|&id| !values.is_static(id)).collect();
        let is_convolution = matches!(&*own.op, "Conv" | "corten.Conv");
        if let ([input], true) = (&moving[..], is_convolution) {
            homes.entry(*input).or_insert_with(|| {
                regions.push(Region { input: *input, ..Region::default() });
                regions.len() - 1
            });
        }
        let home =
            *homes.get(moving.first()?).filter(|home| moving.iter().all(|id| homes.get(id) == Some(home)))?;
        homes.extend(own.outputs.iter().map(|&id| (id, home)));
        regions[home].convolutions += usize::from(is_convolution);
        regions[home].terms.axes.extend(terms.axes);
        regions[home].terms.broadcast.extend(terms.broadcast);
        Some(home)
    };
    let mut places: Vec<Option<usize>> = graph.nodes.iter().map(&mut place).collect();
    for at in head(&graph.nodes, &places, values) {
        places[at] = None;
        graph.nodes[at].outputs.iter().for_each(|id| _ = homes.remove(id));
    }

    let uses = graph
        .nodes
        .iter()
        .zip(&places)
        .flat_map(|(own, &place)| own.uses().into_iter().map(move |id| (id, place)));
    let mut seen = HashSet::from([ABSENT]);
    for (id, user) in uses.chain(graph.outputs.iter().map(|&id| (id, None))) {
        if let Some(&home) =
            homes.get(&id).filter(|&&home| user != Some(home) && regions[home].input != id && seen.insert(id))
        {
            regions[home].outputs.push(id);
        }
    }

    // A region takes the place of its first node.
    let mut starts = Vec::new();
    for (own, place) in std::mem::take(&mut graph.nodes).into_iter().zip(places) {
        match place.filter(|&at| regions[at].convolutions >= FEWEST_CONVOLUTIONS * regions[at].outputs.len())
        {
            Some(at) => {
                if regions[at].nodes.is_empty() {
                    starts.push((graph.nodes.len(), at));
                    graph.nodes.push(Node::default());
                }
                regions[at].nodes.push(own);
            }
            None => graph.nodes.push(own),
        }
    }
    for (position, at) in starts {
        let Region { input, terms, outputs, nodes, .. } = std::mem::take(&mut regions[at]);
        let least_rank = terms.axes.iter().map(|axis| 1i64.saturating_sub(*axis)).fold(3, i64::max);
        let whole = node("corten.EachExample", [vec![input], terms.broadcast].concat())
            .with("least_rank", Attribute::Int(least_rank));
        let body = Graph { inputs: vec![input], outputs: outputs.clone(), nodes, ..Graph::default() };
        graph.nodes[position] = Node {
            name: values.0[input].name.clone(),
            outputs,
            bodies: vec![("body".into(), body)],
            ..whole
        };
    }
}
