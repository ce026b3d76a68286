//! Functions that are traced once for each signature, and then replayed.

use super::program::Program;
use super::staging::{self, Staged};
use super::{Function, fusion};
use crate::Tensor;
use corten_base::{Place, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

/// The programs of one function.
#[derive(Default)]
pub struct Compiled {
    by_signature: Mutex<HashMap<Signature, Arc<Version>>>,
}

/// The dtypes and shapes of the arguments, and the positions and places of those away from the CPU.
type Signature = (Vec<usize>, Vec<(usize, Place)>);

struct Version {
    staged: Staged,
    fused: Program,
}

impl Compiled {
    /// Calls `function` only if no earlier call had arguments of these shapes, dtypes and places.
    pub fn call(&self, function: impl Function, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut signature: Signature = (Vec::with_capacity(4 * arguments.len()), Vec::new());
        for (position, x) in arguments.iter().enumerate() {
            signature.0.extend([x.dtype() as usize, x.rank()].iter().chain(x.shape()));
            if !x.place().is_cpu() {
                signature.1.push((position, x.place().clone()));
            }
        }
        let known = self.by_signature.lock().get(&signature).cloned();
        let version = match known.filter(|version| version.staged.is_current()) {
            Some(version) => version,
            None => {
                let staged = staging::stage(function, arguments)?;
                let version = Arc::new(Version { fused: fusion::fuse(&staged.program), staged });
                if version.staged.is_reusable() {
                    self.by_signature.lock().insert(signature, version.clone());
                }
                version
            }
        };
        let inputs = version.staged.inputs(arguments)?;
        // An outer transform must see each primitive.
        let program =
            if inputs.iter().all(Tensor::is_plain) { &version.fused } else { &*version.staged.program };
        Ok(version.staged.finish(program.run(inputs)?))
    }
}
