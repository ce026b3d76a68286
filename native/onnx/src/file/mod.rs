//! The messages of a model's file, with values still known by their names. Field numbers are those of `onnx.proto`.

mod tensors;
mod wire;

use crate::graph::Attribute;
use crate::{Element, Port, Size};
use corten::Result;
use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
pub(crate) use tensors::Stored;
use tensors::Surroundings;
use wire::{Field, Packing, Reader, unreadable};

/// Of bodies and of calls of functions. Each level takes stack, here and in a run.
pub(crate) const DEEPEST: usize = 24;

pub(crate) const MOST_NODES: usize = 1 << 19;

pub(crate) enum FileAttribute {
    Plain(Attribute),
    Body(FileGraph),
    /// In a function: the caller's attribute of this name.
    Reference(String),
}

#[derive(Default)]
pub(crate) struct FileNode {
    pub name: String,
    pub callee: Callee,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, FileAttribute)>,
}

#[derive(Default, Hash, PartialEq, Eq)]
pub(crate) struct Callee {
    pub domain: String,
    pub op: String,
    overload: String,
}

#[derive(Default)]
pub(crate) struct FileGraph {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub stored: Vec<Stored>,
    pub nodes: Vec<FileNode>,
}

/// The version of each domain's operator set.
pub(crate) type Versions = HashMap<String, i64>;

#[derive(Default)]
pub(crate) struct Function {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub defaults: Vec<(String, FileAttribute)>,
    pub nodes: Vec<FileNode>,
    pub versions: Versions,
}

#[derive(Default)]
pub(crate) struct FileModel {
    pub graph: FileGraph,
    pub versions: Versions,
    pub functions: HashMap<Callee, Function>,
    pub metadata: Vec<(String, String)>,
    pub data_files: Vec<String>,
}

struct Parser {
    around: Option<Surroundings>,
    nodes: Cell<usize>,
    /// The elements of sparse tensors so far.
    spread: Cell<usize>,
}

pub(crate) fn read(path: &Path, has_folder: bool) -> Result<FileModel> {
    parse(path, has_folder.then(|| Surroundings::of(path)).transpose()?)
}

/// Where a model says that its external data lies, which need not be there yet.
pub fn data_files(path: &Path) -> Result<Vec<String>> {
    let listed = Surroundings::of(path).and_then(|mut around| {
        around.is_listing = true;
        parse(path, Some(around))
    });
    Ok(listed.map_err(|error| crate::of_file(path, error))?.data_files)
}

fn parse(path: &Path, around: Option<Surroundings>) -> Result<FileModel> {
    let file = File::open(path).map_err(unreadable)?;
    let whole = Field::Bytes(0..file.metadata().map_err(unreadable)?.len());
    let parser = Parser { around, nodes: Cell::new(0), spread: Cell::new(0) };
    let (mut model, mut graph) = (FileModel::default(), None);
    Reader::new(file).fields(&whole, &mut |reader, number, field| {
        match number {
            7 => graph = Some(parser.graph(reader, field, 0)?),
            8 => model.versions.extend([version(reader, field)?]),
            14 => model.metadata.push(reader.pair(field)?),
            25 => model.functions.extend([parser.function(reader, field)?]),
            _ => {}
        }
        Ok(())
    })?;
    model.data_files.extend(parser.around.into_iter().flat_map(|around| around.locations.into_inner()));
    Ok(FileModel { graph: graph.ok_or_else(|| bad!("it is no ONNX model: it has no graph"))?, ..model })
}

fn domain(reader: &mut Reader, field: &Field) -> Result<String> {
    reader.text(field).map(|name| if name == "ai.onnx" { String::new() } else { name })
}

fn version(reader: &mut Reader, message: &Field) -> Result<(String, i64)> {
    let mut pair = (String::new(), 0);
    reader.fields(message, &mut |reader, number, field| {
        match number {
            1 => pair.0 = domain(reader, field)?,
            2 => pair.1 = field.int()?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(pair)
}

impl Parser {
    fn graph(&self, reader: &mut Reader, message: &Field, depth: usize) -> Result<FileGraph> {
        need!(depth <= DEEPEST, "its graphs are nested more than {DEEPEST} deep");
        let mut graph = FileGraph::default();
        reader.fields(message, &mut |reader, number, field| {
            match number {
                1 => graph.nodes.push(self.node(reader, field, depth)?),
                5 => graph.stored.push(tensors::tensor(reader, field, self.around.as_ref())?),
                15 => graph.stored.push(tensors::sparse_tensor(
                    reader,
                    field,
                    self.around.as_ref(),
                    &self.spread,
                )?),
                11 => graph.inputs.push(port(reader, field)?),
                12 => graph.outputs.push(port(reader, field)?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(graph)
    }

    fn function(&self, reader: &mut Reader, message: &Field) -> Result<(Callee, Function)> {
        let (mut callee, mut function) = (Callee::default(), Function::default());
        reader.fields(message, &mut |reader, number, field| {
            match number {
                1 => callee.op = reader.text(field)?,
                10 => callee.domain = domain(reader, field)?,
                13 => callee.overload = reader.text(field)?,
                4 => function.inputs.push(reader.text(field)?),
                5 => function.outputs.push(reader.text(field)?),
                7 => function.nodes.push(self.node(reader, field, 0)?),
                9 => function.versions.extend([version(reader, field)?]),
                11 => function.defaults.push(self.attribute(reader, field, 0)?),
                _ => {}
            }
            Ok(())
        })?;
        Ok((callee, function))
    }

    fn node(&self, reader: &mut Reader, message: &Field, depth: usize) -> Result<FileNode> {
        self.nodes.set(self.nodes.get() + 1);
        need!(self.nodes.get() <= MOST_NODES, "it has more than {MOST_NODES} nodes");
        let mut node = FileNode::default();
        reader.fields(message, &mut |reader, number, field| {
            match number {
                1 => node.inputs.push(reader.text(field)?),
                2 => node.outputs.push(reader.text(field)?),
                3 => node.name = reader.text(field)?,
                4 => node.callee.op = reader.text(field)?,
                7 => node.callee.domain = domain(reader, field)?,
                8 => node.callee.overload = reader.text(field)?,
                5 => node.attributes.push(self.attribute(reader, field, depth)?),
                _ => {}
            }
            need!(node.attributes.len() <= 256, "a node has more than 256 attributes");
            Ok(())
        })?;
        Ok(node)
    }

    fn attribute(
        &self,
        reader: &mut Reader,
        message: &Field,
        depth: usize,
    ) -> Result<(String, FileAttribute)> {
        let (mut name, mut kind, mut whole) = (String::new(), 0, None);
        let (mut ints, mut floats, mut texts) = (Vec::new(), Vec::new(), Vec::new());
        let plain = |stored: Stored| {
            need!(!stored.is_widened, "a 4-bit tensor must be an initializer");
            Ok(Some(FileAttribute::Plain(Attribute::Value(stored.value))))
        };
        reader.fields(message, &mut |reader, number, field| {
            match number {
                1 => name = reader.text(field)?,
                20 => kind = field.int()?,
                2 | 7 => reader.numbers(field, Packing::Fixed(4), &mut |bits| {
                    floats.push(f32::from_bits(bits as u32).into())
                })?,
                3 | 8 => reader.numbers(field, Packing::Varint, &mut |bits| ints.push(bits as i64))?,
                4 | 9 => texts.push(reader.text(field)?),
                5 => whole = plain(tensors::tensor(reader, field, self.around.as_ref())?)?,
                22 => {
                    whole = plain(tensors::sparse_tensor(reader, field, self.around.as_ref(), &self.spread)?)?
                }
                6 => whole = Some(FileAttribute::Body(self.graph(reader, field, depth + 1)?)),
                21 if field.range().is_ok_and(|range| !range.is_empty()) => {
                    whole = Some(FileAttribute::Reference(reader.text(field)?))
                }
                _ => {}
            }
            Ok(())
        })?;
        let listed = match kind {
            1 => Attribute::Float(floats.pop().unwrap_or_default()),
            2 => Attribute::Int(ints.pop().unwrap_or_default()),
            3 => Attribute::Text(texts.pop().unwrap_or_default()),
            6 => Attribute::Floats(floats),
            7 => Attribute::Ints(ints),
            8 => Attribute::Texts(texts.into()),
            _ => Attribute::Other,
        };
        Ok((name, whole.unwrap_or(FileAttribute::Plain(listed))))
    }
}

fn port(reader: &mut Reader, message: &Field) -> Result<Port> {
    let mut port = Port::default();
    reader.fields(message, &mut |reader, number, field| match number {
        1 => reader.text(field).map(|name| port.name = name),
        2 => declared_type(reader, field, &mut port, 0),
        _ => Ok(()),
    })?;
    Ok(port)
}

fn declared_type(reader: &mut Reader, message: &Field, port: &mut Port, depth: usize) -> Result<()> {
    need!(depth <= DEEPEST, "a type is nested more than {DEEPEST} deep");
    reader.fields(message, &mut |reader, kind, inner| {
        port.is_sequence |= kind == 4;
        port.is_map |= kind == 5;
        port.is_optional |= kind == 9;
        if !matches!(kind, 1 | 4 | 5 | 8 | 9) {
            return Ok(());
        }
        reader.fields(inner, &mut |reader, number, field| {
            match (kind, number) {
                (1 | 8, 1) if field.int()? != 0 => match Element::of(field.int()?) {
                    Ok(element) => port.element = Some(element),
                    Err(error) => port.refusal = Some(crate::reason(&error)),
                },
                (1 | 8, 2) if !port.is_map => port.shape = Some(declared_shape(reader, field)?),
                (4 | 9, 1) | (5, 2) => declared_type(reader, field, port, depth + 1)?,
                _ => {}
            }
            Ok(())
        })
    })
}

fn declared_shape(reader: &mut Reader, message: &Field) -> Result<Vec<Size>> {
    let mut shape = Vec::new();
    reader.fields(message, &mut |reader, _, axis| {
        let mut size = Size::Free(String::new());
        reader.fields(axis, &mut |reader, number, field| {
            match number {
                1 if field.int()? >= 0 => size = Size::Fixed(field.int()? as usize),
                2 => size = Size::Free(reader.text(field)?),
                _ => {}
            }
            Ok(())
        })?;
        shape.push(size);
        Ok(())
    })?;
    Ok(shape)
}
