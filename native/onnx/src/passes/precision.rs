//! How the weights of linear layers are stored. Each is frozen the way round that its layer reads it, so that packing
//! it frees the rows.

use crate::graph::{Attribute, Graph, Id, Node, Source, Values};
use corten::{DType, Result, Tensor, ops};
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// As the file has them.
    Stored,
    Bfloat16,
    Float16,
    Int8,
    Q8,
    Q4,
}

impl Precision {
    pub fn named(name: &str) -> Result<Precision> {
        use Precision::*;
        let all = [
            ("float32", Stored),
            ("bfloat16", Bfloat16),
            ("float16", Float16),
            ("int8", Int8),
            ("q8", Q8),
            ("q4", Q4),
        ];
        let found =
            all.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, precision)| precision);
        found.ok_or_else(|| {
            corten::invalid!(
                "precision",
                "'{name}' is unknown: Corten has {}",
                all.map(|own| own.0).join(", ")
            )
        })
    }

    /// The group and the bits, where rows of this length can be so quantized.
    fn groups(self, depth: usize) -> Option<[i64; 2]> {
        let own = match self {
            Precision::Q8 => Some([if depth.is_multiple_of(64) { 64 } else { 32 }, 8]),
            Precision::Q4 => Some([32, 4]),
            _ => None,
        };
        own.filter(|_| depth.is_multiple_of(32))
    }
}

struct Storer<'a> {
    values: &'a mut Values,
    precision: Precision,
    /// How many nodes are still to use each value as it is.
    uses: HashMap<Id, usize>,
    layer_uses: HashMap<Id, usize>,
    quantized: HashMap<(Id, bool), Vec<Id>>,
}

pub(super) fn store(graph: &mut Graph, values: &mut Values, precision: Precision) -> Result<()> {
    let mut storer = Storer {
        values,
        precision,
        uses: HashMap::new(),
        layer_uses: HashMap::new(),
        quantized: HashMap::new(),
    };
    let mut count = |ids: &[Id]| ids.iter().for_each(|&id| *storer.uses.entry(id).or_default() += 1);
    count(&graph.outputs);
    graph.each_node(&mut |node| {
        count(&node.inputs);
        node.bodies.iter().for_each(|(_, body)| count(&body.outputs));
        *storer.layer_uses.entry(node.input(1)).or_default() += usize::from(node.op == "corten.Linear");
    });
    storer.graph(graph)
}

impl Storer<'_> {
    fn graph(&mut self, graph: &mut Graph) -> Result<()> {
        for node in &mut graph.nodes {
            node.bodies.iter_mut().try_for_each(|(_, body)| self.graph(body))?;
            if let Some(weight) = self.values.stored(node.input(1)).filter(|_| node.op == "corten.Linear") {
                self.layer(node, &weight.clone())?;
            }
        }
        Ok(())
    }

    fn layer(&mut self, node: &mut Node, weight: &Tensor) -> Result<()> {
        let (id, is_turned) = (node.input(1), node.int("turned") == Some(1));
        let turn = |x: &Tensor| if is_turned { ops::transpose(x, None) } else { Ok(x.clone()) };
        let (rows, is_float32) = (turn(weight)?, weight.dtype() == DType::F32);
        let groups = self.precision.groups(rows.shape()[1]);
        if !(weight.dtype().compute() == DType::F32
            && rows.size() > 0
            && (groups.is_some() || self.precision == Precision::Int8 && rows.shape()[1] <= 1 << 16))
        {
            // A table that is also looked up must keep the dtype that the graph expects.
            let dtype = match self.precision {
                Precision::Bfloat16 if is_float32 && self.uses[&id] == self.layer_uses[&id] => DType::BF16,
                Precision::Float16 if is_float32 && self.uses[&id] == self.layer_uses[&id] => DType::F16,
                _ => weight.dtype(),
            };
            self.values.0[id].stored = turn(&ops::cast(&rows, dtype)?.freeze())?.into();
            return Ok(());
        }
        if !self.quantized.contains_key(&(id, is_turned)) {
            let rows = ops::cast(&rows, DType::F32)?;
            let parts: Vec<Tensor> = match groups {
                Some([group, bits]) => ops::quantize(&rows, group, bits)?.into(),
                None => ops::quantize_rows(&rows).map(|[levels, scales]| vec![levels.freeze(), scales])?,
            };
            let name = self.values.0[id].name.clone();
            let ids = parts.into_iter().zip(["codes", "scales", "biases"]).map(|(part, own)| {
                let id = self.values.add_constant(&format!("{name}.{own}"), part.into());
                self.values.0[id].source = Source::Parameter(crate::Role::Fixed);
                id
            });
            self.quantized.insert((id, is_turned), ids.collect());
        }
        node.inputs.splice(1..2, self.quantized[&(id, is_turned)].iter().copied());
        node.attributes.retain(|(name, _)| name != "turned");
        node.op = if groups.is_some() { "corten.QuantizedLinear" } else { "corten.Int8Linear" }.into();
        node.attributes.extend(
            ["group", "bits"]
                .into_iter()
                .zip(groups.into_iter().flatten())
                .map(|(name, own)| (name.into(), Attribute::Int(own))),
        );
        // The floats go with their last layer, so that the peak stays near the file's size.
        let left = self.uses.entry(id).and_modify(|count| *count -= 1).or_default();
        if *left == 0 {
            (self.values.0[id].source, self.values.0[id].stored) = (Source::Run, crate::Value::Absent);
        }
        Ok(())
    }
}
