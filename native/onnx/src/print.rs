//! A graph as text, one node to a line.

use crate::graph::{ABSENT, Attribute, Graph, Id, Node, Source, Values};
use corten::shape::Tuple;

const LONGEST_LIST: usize = 12;

fn listed<T: std::fmt::Display>(all: &[T]) -> String {
    if all.len() <= LONGEST_LIST { Tuple(all).to_string() } else { format!("({} values)", all.len()) }
}

fn attribute(value: &Attribute) -> String {
    match value {
        Attribute::Int(value) => value.to_string(),
        Attribute::Float(value) => (*value as f32).to_string(),
        Attribute::Text(text) => text.clone(),
        Attribute::Ints(all) => listed(all),
        Attribute::Floats(all) => listed(&all.iter().map(|&value| value as f32).collect::<Vec<_>>()),
        Attribute::Texts(all) => listed(all),
        Attribute::Value(value) => value.to_string(),
        Attribute::Other => "?".into(),
    }
}

fn names(ids: &[Id], values: &Values) -> String {
    let name = |&id: &Id| match (values.number(id), values.ints(id), &values.0[id]) {
        _ if id == ABSENT => "_".into(),
        (_, Some(ints), _) if values.constant(id).is_some_and(|x| x.rank() == 1) => listed(&ints),
        (Some(number), ..) => (number as f32).to_string(),
        (.., entry) if matches!(entry.source, Source::Constant | Source::Parameter(_)) => {
            format!("{}: {}", entry.name, entry.stored)
        }
        (.., entry) => entry.name.clone(),
    };
    ids.iter().map(name).collect::<Vec<_>>().join(", ")
}

fn node(own: &Node, values: &Values, indent: &str) -> String {
    let mut text =
        format!("{indent}{} = {}({})", names(&own.outputs, values), own.op, names(&own.inputs, values));
    text.extend(own.attributes.iter().map(|(name, value)| format!(" {name}={}", attribute(value))));
    text.push('\n');
    text.extend(own.bodies.iter().map(|(name, body)| graph(name, body, values, &format!("{indent}  "))));
    text
}

pub(crate) fn graph(title: &str, own: &Graph, values: &Values, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let nodes: String = own.nodes.iter().map(|each| node(each, values, &inner)).collect();
    format!(
        "{indent}{title}({})\n{nodes}{inner}return {}\n",
        names(&own.inputs, values),
        names(&own.outputs, values)
    )
}
