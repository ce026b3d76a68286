//! Weights that stay in memory once: as plain rows, or as the panels that their linear layer reads.
//!
//! The layer's first product packs the weight and lets the rows go. Any other primitive but a lookup of rows or a
//! transpose brings them back, and lets the panels go. The values never change, so nothing else can tell.

use crate::apply::{Results, alone, apply_all_to, views};
use crate::{Tensor, profile};
use corten_base::{DType, LinearOp, Primitive, Result, Type, ViewOp};
use corten_cpu::{Output, PackedWeight};
use parking_lot::Mutex;
use std::sync::Arc;

/// Panels are padded to 16 rows, which would outweigh a thinner weight.
const FEWEST_ROWS: usize = 8;

/// A weight that is unpacked so often, each time within a run of products, keeps both forms until such a run passes.
const MOST_STRIKES: usize = 3;
const QUIET_RUN: usize = 8;

pub(crate) struct Frozen {
    state: Arc<Mutex<State>>,
    /// Whether this stands for the transpose of the rows. A weight of `(in, out)` is held so.
    is_turned: bool,
}

struct State {
    held: Held,
    /// Since the rows were last needed.
    products: usize,
    strikes: usize,
}

enum Held {
    Rows(Tensor),
    Panels(PackedWeight),
}

impl Tensor {
    /// The same values, as a parameter that is not expected to change. Only matrices on the CPU are affected.
    pub fn freeze(&self) -> Tensor {
        let can_pack = matches!(self.dtype(), DType::F32 | DType::F64 | DType::BF16 | DType::I8);
        let is_matrix = matches!(self.shape(), [(FEWEST_ROWS..), (2..)]) && self.is_dense();
        if !(can_pack
            && is_matrix
            && (self.layout().is_contiguous() || self.layout().select([1, 0]).is_contiguous()))
        {
            return self.clone();
        }
        let state = State { held: Held::Rows(self.clone()), products: 0, strikes: 0 };
        Tensor::from_frozen(
            self.dtype(),
            self.shape(),
            Frozen { state: Arc::new(Mutex::new(state)), is_turned: false },
        )
    }

    /// The rows of a frozen tensor, and any other as it is.
    pub(crate) fn thawed(&self) -> Result<Tensor> {
        match self.frozen() {
            None => Ok(self.clone()),
            Some(frozen) if frozen.is_turned => crate::ops::permuted(&frozen.turned(self).thawed()?, &[1, 0]),
            Some(frozen) => frozen.state.lock().rows(self),
        }
    }

    /// The number of rows, and the bytes in each.
    fn row_sizes(&self) -> [usize; 2] {
        [self.shape()[0], self.shape()[1] * self.dtype().size()]
    }
}

impl State {
    fn rows(&mut self, like: &Tensor) -> Result<Tensor> {
        let products = std::mem::take(&mut self.products);
        let rows = match &self.held {
            Held::Rows(rows) => return Ok(rows.clone()),
            Held::Panels(panels) => Tensor::written_by(like.dtype(), like.shape(), |bytes| {
                panels.read_rows(None, like.row_sizes(), bytes)
            })?,
        };
        self.strikes = if products < QUIET_RUN { self.strikes + 1 } else { 0 };
        self.held = Held::Rows(rows.clone());
        Ok(rows)
    }

    /// None if the layer reads the rows themselves.
    fn panels(&mut self, like: &Tensor, op: &LinearOp, input: DType) -> Result<Option<PackedWeight>> {
        self.products = self.products.saturating_add(1);
        let rows = match &self.held {
            Held::Panels(panels) if panels.serves(op, input) => return Ok(Some(panels.clone())),
            Held::Panels(_) => return Ok(None),
            Held::Rows(rows) => rows,
        };
        let Some(panels) = PackedWeight::of(op, input, rows.as_input())? else { return Ok(None) };
        if self.strikes < MOST_STRIKES || self.products >= QUIET_RUN {
            self.held = Held::Panels(panels.clone());
            corten_cpu::memory::release_one(like.size() * like.dtype().size());
        }
        Ok(Some(panels))
    }
}

impl Frozen {
    /// See [`Tensor::buffers`].
    pub fn buffers(&self) -> Vec<[usize; 2]> {
        match &self.state.lock().held {
            Held::Rows(rows) => rows.buffers(),
            Held::Panels(panels) => vec![[panels.bytes().as_ptr().addr(), panels.bytes().len()]],
        }
    }

    fn turned(&self, like: &Tensor) -> Tensor {
        let twin = Frozen { state: self.state.clone(), is_turned: !self.is_turned };
        Tensor::from_frozen(like.dtype(), &[like.shape()[1], like.shape()[0]], twin)
    }

    fn if_packed(&self) -> Option<PackedWeight> {
        if let (Held::Panels(panels), false) = (&self.state.lock().held, self.is_turned) {
            Some(panels.clone())
        } else {
            None
        }
    }
}

/// A primitive of which some input is frozen, and none is traced.
pub(crate) fn apply(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    let written = |kernel: &dyn Fn(&mut Output) -> Result<()>| {
        let Type { dtype, shape } = &primitive.infer(inputs)?[0];
        let write = |bytes: &mut [u8]| kernel(&mut Output { bytes, dtype: *dtype, shape });
        profile::timed(primitive.name(), inputs, || Tensor::written_by(*dtype, shape, write)).map(alone)
    };
    match (primitive, inputs) {
        (Primitive::StopGradient, [x]) => return Ok(alone((*x).clone())),
        (Primitive::View(ViewOp::Permute(order)), [x]) if order[..] == [1, 0] => {
            return Ok(alone(x.frozen().expect("it is the only input").turned(x)));
        }
        (Primitive::Linear(op), [x, weight, rest @ ..])
            if x.size() > 0
                && weight.frozen().is_some_and(|own| !own.is_turned)
                && rest.iter().chain([x]).all(|x| x.is_dense()) =>
        {
            let frozen = weight.frozen().expect("the other inputs are not frozen");
            let panels = frozen.state.lock().panels(weight, op, x.dtype())?;
            if let Some(panels) = panels {
                return written(&|output| panels.linear(op, x.as_input(), &views(rest), output));
            }
        }
        (Primitive::Gather { axis: 0 }, [table, indices]) if indices.is_dense() => {
            if let Some(panels) = table.frozen().and_then(Frozen::if_packed) {
                return written(&|output| {
                    panels.read_rows(Some(indices.as_input()), table.row_sizes(), output.bytes)
                });
            }
        }
        _ => {}
    }
    apply_all_to(primitive, &inputs.iter().map(|x| x.thawed()).collect::<Result<Results>>()?)
}
