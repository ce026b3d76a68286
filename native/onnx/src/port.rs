//! What a graph declares about an input or an output.

use crate::{Element, Value};
use corten::Result;
use corten::shape::Tuple;
use std::fmt;

#[derive(Clone)]
pub enum Size {
    Fixed(usize),
    /// The name may be empty.
    Free(String),
}

#[derive(Clone, Default)]
pub struct Port {
    pub name: String,
    pub element: Option<Element>,
    pub shape: Option<Vec<Size>>,
    pub is_sequence: bool,
    pub is_optional: bool,
    pub(crate) is_map: bool,
    /// Why its type cannot be served.
    pub(crate) refusal: Option<String>,
}

impl Port {
    pub(crate) fn check(&self, given: &Value) -> Result<()> {
        let fits = match given {
            Value::Absent => self.is_optional,
            // Exporters give a sequence the shape of its first item, if any.
            Value::Sequence(items) => self.is_sequence && items.iter().all(|item| self.has_element(item)),
            _ => !self.is_sequence && self.has_element(given) && self.has_shape(given.array()?.shape()),
        };
        need!(fits, "the input '{}' wants {self}, but got {given}", self.name);
        Ok(())
    }

    fn has_element(&self, given: &Value) -> bool {
        self.element.is_none() || self.element == given.element()
    }

    fn has_shape(&self, given: &[usize]) -> bool {
        let fits = |(size, len): (&Size, &usize)| !matches!(size, Size::Fixed(own) if own != len);
        self.shape.as_ref().is_none_or(|own| own.len() == given.len() && own.iter().zip(given).all(fits))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Size::Fixed(len) => len.fmt(out),
            Size::Free(name) => out.write_str(if name.is_empty() { "?" } else { name }),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.is_sequence && !self.is_map { "a sequence of " } else { "" })?;
        match self.element {
            Some(element) => element.fmt(out)?,
            None => out.write_str("any type")?,
        }
        self.shape.as_ref().map_or(Ok(()), |shape| write!(out, " {}", Tuple(shape)))
    }
}
