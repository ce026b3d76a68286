//! Exporters build a shape from a dozen nodes that pick, wrap and join sizes. They become one list, made on the host.

use super::editor::node;
use crate::graph::{Attribute, Graph, Id, Node, Values};
use crate::operators::LITERAL;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy)]
enum Item {
    Literal(i64),
    /// An element of a Shape node's result.
    Of(Id, i64),
}

#[derive(Clone)]
struct Sizes {
    items: Vec<Item>,
    is_scalar: bool,
}

struct Known<'a> {
    values: &'a Values,
    shapes: HashSet<Id>,
    lists: HashMap<Id, Sizes>,
}

impl Known<'_> {
    fn list(&self, id: Id) -> Option<Sizes> {
        let constant = || {
            let rank = self.values.constant(id)?.rank();
            Some(Sizes {
                items: self.values.ints(id).filter(|_| rank < 2)?.into_iter().map(Item::Literal).collect(),
                is_scalar: rank == 0,
            })
        };
        self.lists.get(&id).cloned().or_else(constant)
    }

    fn item(&self, id: Id, at: i64) -> Option<Item> {
        if self.shapes.contains(&id) {
            return Some(Item::Of(id, at));
        }
        let items = self.list(id).filter(|own| !own.is_scalar)?.items;
        Some(items[corten::shape::index(crate::OP, at, items.len()).ok()?])
    }

    fn result(&self, own: &Node) -> Option<Sizes> {
        let setting =
            |name: &str, at: usize| own.ints(name).map(Vec::from).or_else(|| self.values.ints(own.input(at)));
        let is_first_axis = |axis: i64| axis == 0 || axis == -1;
        let single = |is_scalar| {
            Some(Sizes { is_scalar, ..self.list(own.input(0)).filter(|list| list.items.len() == 1)? })
        };
        match &*own.op {
            "Gather" if is_first_axis(own.int("axis").unwrap_or(0)) => {
                let index = self.values.constant(own.input(1)).filter(|index| index.rank() < 2)?;
                let items = self
                    .values
                    .ints(own.input(1))?
                    .into_iter()
                    .map(|at| self.item(own.input(0), at))
                    .collect::<Option<_>>()?;
                Some(Sizes { items, is_scalar: index.rank() == 0 })
            }
            "Unsqueeze"
                if matches!(setting("axes", 1)?[..], [0 | -1]) && self.list(own.input(0))?.is_scalar =>
            {
                single(false)
            }
            "Squeeze" => single(true),
            "Reshape" if matches!(setting("shape", 1)?[..], [1 | -1]) => single(false),
            "Concat" if is_first_axis(own.int("axis")?) => {
                let parts = own
                    .inputs
                    .iter()
                    .map(|&id| self.list(id).filter(|list| !list.is_scalar))
                    .collect::<Option<Vec<_>>>()?;
                let items: Vec<Item> = parts.into_iter().flat_map(|part| part.items).collect();
                (items.len() <= corten::shape::MAX_RANK).then_some(Sizes { items, is_scalar: false })
            }
            _ => None,
        }
    }
}

fn listing(sizes: &Sizes) -> Node {
    let mut inputs = Vec::new();
    let mut place = |item: &Item| match *item {
        Item::Literal(value) => (LITERAL, value),
        Item::Of(shape, at) => {
            let source = inputs.iter().position(|&id| id == shape).unwrap_or(inputs.len());
            inputs.extend((source == inputs.len()).then_some(shape));
            (source as i64, at)
        }
    };
    let (sources, items) = sizes.items.iter().map(&mut place).unzip();
    let listing = node("corten.Sizes", inputs)
        .with("sources", Attribute::Ints(sources))
        .with("items", Attribute::Ints(items));
    if sizes.is_scalar { listing.with("scalar", Attribute::Int(1)) } else { listing }
}

pub(super) fn gather(graph: &mut Graph, values: &Values) {
    let mut known = Known { values, shapes: HashSet::new(), lists: HashMap::new() };
    for own in &mut graph.nodes {
        own.bodies.iter_mut().for_each(|(_, body)| gather(body, values));
        if own.op == "Shape" {
            known.shapes.insert(own.output());
            // The newer exporter asks for one size at a time.
            if let (start @ 0.., Some(end)) = (own.int("start").unwrap_or(0), own.int("end"))
                && end.checked_sub(start) == Some(1)
            {
                known
                    .lists
                    .insert(own.output(), Sizes { items: vec![Item::Of(own.output(), 0)], is_scalar: false });
            }
        } else if let Some(sizes) = known.result(own).filter(|_| own.outputs.len() == 1) {
            *own =
                Node { name: std::mem::take(&mut own.name), outputs: vec![own.output()], ..listing(&sizes) };
            known.lists.insert(own.output(), sizes);
        }
    }
}
