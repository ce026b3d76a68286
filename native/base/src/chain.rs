//! Elementwise primitives that a back end runs as one kernel.

use crate::{DType, Dims, Primitive};

/// Values are numbered: first the inputs, which broadcast to the chain's shape, then each link's result.
#[derive(Clone, Debug)]
pub struct Chain {
    pub inputs: usize,
    pub links: Vec<Link>,
    /// Distinct results of links.
    pub outputs: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Link {
    /// An elementwise one, whose operands all have a result.
    pub primitive: Primitive,
    pub operands: Dims,
    pub dtype: DType,
}

impl Primitive {
    /// Whether this is elementwise and has a result for every value.
    pub fn is_chainable(&self) -> bool {
        use crate::BinaryOp::{FloorDivide, Mod, Pow};
        match self {
            Primitive::Binary(FloorDivide | Mod | Pow, dtype) => dtype.is_inexact(),
            _ => self.is_elementwise(),
        }
    }

    pub fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Primitive::Cast(_) | Primitive::Unary(..) | Primitive::Binary(..) | Primitive::Select(_)
        )
    }
}
