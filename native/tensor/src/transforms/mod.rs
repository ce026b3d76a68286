//! Function transforms, which nest in any order.
//!
//! A transform calls its function on tracers: tensors that carry a derivative, hide a batch axis, or stand for a
//! value still to come. `apply` hands a primitive to the innermost transform among its inputs, which unwraps
//! them and applies primitives again for the transforms around it.
//!
//! ```
//! use corten::ops::{self, Over};
//! use corten::{Tensor, transforms};
//!
//! let squares = |x: Vec<Tensor>| ops::sum(&ops::mul(&x[0], &x[0])?, Over::ALL);
//! let x = Tensor::from_slice(&[1f32, 2.0], &[2])?;
//! let (_, gradients) = transforms::value_and_grad(squares, &[x], &[0])?;
//! assert_eq!(gradients[0].to_vec::<f32>()?, [2.0, 4.0]);
//! # Ok::<(), corten::Error>(())
//! ```

mod at_once;
mod batching;
mod compile;
pub(crate) mod control;
pub(crate) mod custom;
mod derivatives;
mod forward;
pub(crate) mod frames;

pub(crate) mod graph;
mod jacobians;

mod reverse;

pub(crate) mod tracer;
mod vmap;

pub(crate) use at_once::{Transpose, with_pullback};
pub use at_once::{at_once, map_at_once};
pub use compile::Compiled;
pub use control::{Watch, cond, scan, set_interrupt_check, while_loop};
pub(crate) use custom::without_derivative;
pub use custom::{checkpoint, custom_vjp};
pub(crate) use derivatives::twins;
pub use forward::jvp;
pub use jacobians::{hessian, jacobian_forward, jacobian_reverse};
pub use reverse::{Pullback, value_and_grad, vjp};
pub use vmap::vmap;

use crate::Tensor;
use corten_base::Result;

/// A function that a transform calls once.
pub trait Function: FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>> {}

impl<F: FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>>> Function for F {}
