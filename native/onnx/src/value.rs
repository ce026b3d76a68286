//! What flows between nodes.

use corten::shape::Tuple;
use corten::{DType, Result, Tensor, ops};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Default)]
pub enum Value {
    /// An input that is left out, or an empty optional.
    #[default]
    Absent,
    Tensor(Tensor),
    Text(Text),
    Sequence(Arc<Vec<Value>>),
}

/// An array of strings. Operators that only move elements work on the positions.
#[derive(Clone)]
pub struct Text {
    pub positions: Tensor,
    pub words: Arc<Vec<String>>,
}

impl Text {
    pub fn new(words: Vec<String>, shape: &[usize]) -> Result<Text> {
        let positions: Vec<i64> = (0..words.len() as i64).collect();
        Ok(Text { positions: Tensor::from_slice(&positions, shape)?, words: Arc::new(words) })
    }

    /// In row-major order.
    pub fn strings(&self) -> Result<Vec<&str>> {
        Ok(self.positions.to_vec::<i64>()?.into_iter().map(|at| &*self.words[at as usize]).collect())
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Value {
        Value::Tensor(tensor)
    }
}

impl Value {
    pub(crate) fn sequence(items: Vec<Value>) -> Value {
        Value::Sequence(Arc::new(items))
    }

    pub(crate) fn of_strings(words: Vec<String>, shape: &[usize]) -> Result<Value> {
        Text::new(words, shape).map(Value::Text)
    }

    pub(crate) fn tensor(&self) -> Result<&Tensor> {
        if let Value::Tensor(tensor) = self { Ok(tensor) } else { Err(bad!("needs numbers, not {self}")) }
    }

    pub(crate) fn text(&self) -> Result<&Text> {
        if let Value::Text(text) = self { Ok(text) } else { Err(bad!("needs strings, not {self}")) }
    }

    pub(crate) fn items(&self) -> Result<&[Value]> {
        if let Value::Sequence(items) = self { Ok(items) } else { Err(bad!("needs a sequence, not {self}")) }
    }

    /// The numbers, or the positions of the strings.
    pub(crate) fn array(&self) -> Result<&Tensor> {
        if let Value::Text(text) = self { Ok(&text.positions) } else { self.tensor() }
    }

    /// This kind of value, from a rearranged [`Value::array`].
    pub(crate) fn with_array(&self, moved: Tensor) -> Value {
        match self {
            Value::Text(text) => Value::Text(Text { positions: moved, words: text.words.clone() }),
            _ => Value::Tensor(moved),
        }
    }

    /// Moves the elements of several arrays into one.
    pub(crate) fn merged(all: &[Value], merge: impl FnOnce(&[Tensor]) -> Result<Tensor>) -> Result<Value> {
        if !matches!(all.first(), Some(Value::Text(_))) {
            return Ok(
                merge(&all.iter().map(|each| each.tensor().cloned()).collect::<Result<Vec<_>>>()?)?.into()
            );
        }
        let (mut words, mut arrays) = (Vec::new(), Vec::new());
        for each in all {
            let text = each.text()?;
            arrays.push(ops::add(&text.positions, words.len() as i64)?);
            words.extend(text.words.iter().cloned());
        }
        Ok(Value::Text(Text { positions: merge(&arrays)?, words: Arc::new(words) }))
    }

    pub(crate) fn element(&self) -> Option<Element> {
        match self {
            Value::Tensor(tensor) => Some(Element::Number(tensor.dtype())),
            Value::Text(_) => Some(Element::Text),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Tensor(x) => write!(out, "{} {}", x.dtype(), Tuple(x.shape())),
            Value::Text(text) => write!(out, "string {}", Tuple(text.positions.shape())),
            Value::Sequence(items) => write!(out, "a sequence of {}", items.len()),
            Value::Absent => out.write_str("nothing"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Number(DType),
    Text,
}

impl Element {
    /// In the order of their codes in the format, from 1.
    const ALL: [std::result::Result<Element, &'static str>; 26] = {
        use {DType::*, Element::Number};
        [
            Ok(Number(F32)),
            Ok(Number(U8)),
            Ok(Number(I8)),
            Ok(Number(U16)),
            Ok(Number(I16)),
            Ok(Number(I32)),
            Ok(Number(I64)),
            Ok(Element::Text),
            Ok(Number(Bool)),
            Ok(Number(F16)),
            Ok(Number(F64)),
            Ok(Number(U32)),
            Ok(Number(U64)),
            Ok(Number(C64)),
            Err("complex128"),
            Ok(Number(BF16)),
            Err("float8e4m3fn"),
            Err("float8e4m3fnuz"),
            Err("float8e5m2"),
            Err("float8e5m2fnuz"),
            Err("uint4"),
            Err("int4"),
            Err("float4e2m1"),
            Err("float8e8m0"),
            Err("uint2"),
            Err("int2"),
        ]
    };

    pub(crate) fn of(code: i64) -> Result<Element> {
        match Element::ALL.get(code.wrapping_sub(1) as usize) {
            Some(Ok(element)) => Ok(*element),
            Some(Err(name)) => Err(bad!("the element type {name} is not supported")),
            None => Err(bad!("the element type {code} is not supported")),
        }
    }

    pub(crate) fn code(self) -> i64 {
        Element::ALL.iter().position(|each| *each == Ok(self)).map_or(0, |at| at as i64 + 1)
    }

    pub(crate) fn dtype(self) -> Result<DType> {
        if let Element::Number(dtype) = self {
            Ok(dtype)
        } else {
            Err(bad!("needs a type of numbers, not strings"))
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if let Element::Number(dtype) = self { dtype.name() } else { "string" })
    }
}
