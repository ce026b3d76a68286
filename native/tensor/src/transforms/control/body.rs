//! A function of a loop or a conditional, with what it captures made operands.

use crate::Tensor;
use crate::program::{self, Program, Traced};
use crate::transforms::Function;
use corten_base::Result;
use std::ops::Range;
use std::sync::Arc;

/// It is called on a list of its arguments, and then of all that the functions of its step have captured.
pub(super) struct Body {
    pub traced: Arc<Traced>,
    arguments: usize,
    /// Its own part of what is captured.
    captured: Range<usize>,
}

impl Body {
    /// The function draws no random numbers and updates no variables. What it captures is added to the list.
    pub fn trace(
        function: impl Function,
        arguments: &[Tensor],
        captured: &mut Vec<Tensor>,
        is_branch: bool,
    ) -> Result<Body> {
        let (staged, first) = (program::stage_branch(function, arguments, is_branch)?, captured.len());
        for source in &staged.sources[arguments.len()..] {
            captured.push(source.read(&[])?);
        }
        Ok(Body { traced: staged.traced, arguments: arguments.len(), captured: first..captured.len() })
    }

    pub fn program(&self) -> &Program {
        &self.traced.program
    }

    fn own<T>(&self, mut all: Vec<T>) -> Vec<T> {
        all.truncate(self.arguments + self.captured.end);
        all.drain(self.arguments..self.arguments + self.captured.start);
        all
    }

    pub fn run(&self, all: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.traced.run(self.own(all))
    }

    /// See [`Program::reached`].
    pub fn reached(&self, all: &[bool], pass: impl Fn(&Tensor) -> bool) -> Vec<bool> {
        self.program().reached(&self.own(all.to_vec()), pass)
    }
}
