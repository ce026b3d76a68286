//! Functions that are traced once for each signature, and then replayed.

use super::Function;
use crate::Tensor;
use crate::program::{self, Staged};
use corten_base::{Place, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

const MOST_PROGRAMS: usize = 128;

/// Of the constants that only the programs hold, such as a mask for each length.
const MOST_CONSTANT_BYTES: usize = 64 << 20;

/// The most recently used programs of one function.
#[derive(Default)]
pub struct Compiled(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// Each with the time of its last use.
    by_signature: HashMap<Signature, (u64, Arc<Staged>)>,
    clock: u64,
}

impl Cache {
    fn get(&mut self, signature: &Signature) -> Option<Arc<Staged>> {
        let (last_use, version) = self.by_signature.get_mut(signature)?;
        self.clock += 1;
        *last_use = self.clock;
        Some(version.clone())
    }

    /// Keeps the last two whatever they hold, so that an epoch's short last batch costs no tracing.
    fn insert(&mut self, signature: Signature, version: Arc<Staged>) {
        self.clock += 1;
        self.by_signature.insert(signature, (self.clock, version));
        let mut uses: Vec<_> = self
            .by_signature
            .values()
            .map(|(used, version)| (*used, version.traced.program.constant_bytes()))
            .collect();
        uses.sort_unstable_by(|a, b| b.cmp(a));
        let (most_bytes, mut bytes) = (MOST_CONSTANT_BYTES.min(crate::runtime::memory_limit() / 8), 0);
        let first_dropped = uses.iter().enumerate().find(|&(newer, (_, own))| {
            bytes += own;
            newer == MOST_PROGRAMS || newer >= 2 && bytes > most_bytes
        });
        if let Some((_, (time, _))) = first_dropped {
            self.by_signature.retain(|_, (used, _)| *used > *time);
        }
    }
}

/// The dtypes and shapes of the arguments, and the positions and places of those away from the CPU.
type Signature = (Vec<usize>, Vec<(usize, Place)>);

impl Compiled {
    /// Calls `function` only if no program is kept for arguments of these shapes, dtypes and places.
    pub fn call(&self, function: impl Function, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let staged = self.version(function, arguments)?;
        Ok(staged.finish(staged.traced.run(staged.inputs(arguments)?)?))
    }

    /// The program for such arguments as text. It is traced if need be, and not run.
    pub fn describe(&self, function: impl Function, arguments: &[Tensor]) -> Result<String> {
        Ok(self.version(function, arguments)?.to_string())
    }

    fn version(&self, function: impl Function, arguments: &[Tensor]) -> Result<Arc<Staged>> {
        let mut signature: Signature = (Vec::with_capacity(4 * arguments.len()), Vec::new());
        for (position, x) in arguments.iter().enumerate() {
            signature.0.extend([x.dtype() as usize, x.rank()].iter().chain(x.shape()));
            if !x.place().is_cpu() {
                signature.1.push((position, x.place().clone()));
            }
        }
        let known = self.0.lock().get(&signature);
        if let Some(staged) = known.filter(|staged| staged.is_current()) {
            return Ok(staged);
        }
        let staged = Arc::new(program::stage(function, arguments)?);
        if staged.is_reusable() {
            self.0.lock().insert(signature, staged.clone());
        }
        Ok(staged)
    }
}
