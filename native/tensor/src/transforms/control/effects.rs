//! Variables and random numbers inside a loop or a conditional. They become arguments and results like any other.

use crate::cell::Shared;
use crate::program::{Source, Staged};
use crate::transforms::frames;
use crate::{Tensor, ops};
use corten_base::Result;
use corten_base::shape::join;
use std::sync::Arc;

/// Of the functions of one step.
pub(super) struct Effects {
    /// Those that any of the functions updates.
    variables: Vec<Arc<Shared>>,
    /// The most keys that one call takes.
    pub keys: usize,
}

impl Effects {
    pub fn of(functions: &[&Staged]) -> Effects {
        let mut effects = Effects { variables: Vec::new(), keys: 0 };
        for function in functions {
            for variable in &function.written {
                if effects.position(variable).is_none() {
                    effects.variables.push(variable.clone());
                }
            }
            effects.keys = effects.keys.max(keys_of(function));
        }
        effects
    }

    fn position(&self, variable: &Arc<Shared>) -> Option<usize> {
        self.variables.iter().position(|known| Arc::ptr_eq(known, variable))
    }

    /// The variables' present values, and then some arguments.
    pub fn state_before(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let state = self.variables.iter().map(|variable| variable.read().settled().cloned());
        state.chain(arguments.iter().map(|x| x.settled().cloned())).collect()
    }

    /// Calls a function on the variables' values and its arguments, which `(count, 2)` keys follow if it takes any.
    /// Returns the variables' new values, and then its results.
    pub fn call(&self, function: &Staged, all: &[Tensor]) -> Result<Vec<Tensor>> {
        let ((state, arguments), mut used) = (all.split_at(self.variables.len()), 0);
        let input = |source: &Source| match source {
            Source::Shared(shared) => {
                self.position(shared).map_or_else(|| source.read(&[]), |at| Ok(state[at].clone()))
            }
            Source::Keys(shape) => {
                let (count, first) = (shape.iter().product(), used);
                used += count;
                ops::reshaped(&ops::narrowed(&all[all.len() - 1], 0, first, count)?, &join(&[shape, &[2]]))
            }
            _ => source.read(arguments),
        };
        let mut results =
            function.traced.program.run(function.sources.iter().map(input).collect::<Result<_>>()?)?;
        let (mut state, updates) =
            (state.to_vec(), results.split_off(results.len() - function.written.len()));
        for (variable, value) in function.written.iter().zip(updates) {
            state[self.position(variable).expect("every function's updates are listed")] = value;
        }
        Ok([state, results].concat())
    }

    /// Updates the variables from the first values, and returns the others.
    pub fn finish(&self, mut all: Vec<Tensor>) -> Vec<Tensor> {
        let results = all.split_off(self.variables.len());
        self.variables.iter().zip(all).for_each(|(variable, value)| frames::write(variable.clone(), value));
        results
    }
}

pub(super) fn keys_of(function: &Staged) -> usize {
    let count = |source: &Source| if let Source::Keys(shape) = source { shape.iter().product() } else { 0 };
    function.sources.iter().map(count).sum()
}

pub(super) fn draws(function: &Staged) -> bool {
    function.sources.iter().any(|source| matches!(source, Source::Keys(_)))
}
