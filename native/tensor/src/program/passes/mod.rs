//! The rewrites of a program. Each leaves it with the same inputs and the same results.

mod chains;
mod constants;
mod products;

use super::{Action, Program, Step};
use corten_base::{Dims, Primitive};
use smallvec::SmallVec;
use std::collections::HashMap;

pub(super) struct Pass(&'static str, fn(&mut Program));

const COMMON_SUBEXPRESSIONS: Pass = Pass("common subexpressions", common_subexpressions);
const DEAD_CODE: Pass = Pass("dead code", dead_code);
const BUFFERS: Pass = Pass("buffers", buffers);

/// These leave every step one that a transform can follow.
pub(super) const FOR_ANY_INPUTS: &[Pass] = &[DEAD_CODE, COMMON_SUBEXPRESSIONS, BUFFERS];

pub(super) const FOR_PLAIN_INPUTS: &[Pass] = &[
    Pass("derivative marks", derivative_marks),
    Pass("constants", constants::fold),
    COMMON_SUBEXPRESSIONS,
    DEAD_CODE,
    Pass("products with epilogues", products::fuse),
    Pass("elementwise chains", chains::fuse),
    DEAD_CODE,
    BUFFERS,
];

pub(super) fn apply(passes: &[Pass], program: &mut Program) {
    for Pass(name, rewrite) in passes {
        let before = program.steps.len();
        rewrite(program);
        let change = program.steps.len() as isize - before as isize;
        program.history.extend((change != 0).then_some((*name, change)));
    }
}

/// Leaves out each step for which `replace` gives other values that equal its results. It sees the steps that stay.
fn substitute(program: &mut Program, mut replace: impl FnMut(&mut Program, &Step) -> Option<Dims>) {
    let mut same_as: Vec<usize> = (0..program.types.len()).collect();
    for mut step in std::mem::take(&mut program.steps) {
        step.operands.iter_mut().for_each(|operand| *operand = same_as[*operand]);
        match replace(program, &step) {
            Some(values) => {
                step.results.iter().zip(values).for_each(|(&result, value)| same_as[result] = value)
            }
            None => program.steps.push(step),
        }
    }
    program.results.iter_mut().for_each(|result| *result = same_as[*result]);
}

/// For each value, the steps that read it. The program's results are read by one past the last.
fn readers(program: &Program) -> Vec<SmallVec<[usize; 2]>> {
    let mut readers = vec![SmallVec::new(); program.types.len()];
    for (position, step) in program.steps.iter().enumerate() {
        step.operands.iter().for_each(|&operand| readers[operand].push(position));
    }
    program.results.iter().for_each(|&result| readers[result].push(program.steps.len()));
    readers
}

/// Drops the steps and constants that no result needs.
fn dead_code(program: &mut Program) {
    let needed = program.values_reaching(&vec![true; program.results.len()], |_| true);
    program.steps.retain(|step| step.results.iter().any(|&result| needed[result]));
    program.constants.retain(|(value, _)| needed[*value]);
}

/// Computes a repeated primitive once.
fn common_subexpressions(program: &mut Program) {
    // Primitives hold floats, so their text stands for them. Only steps that share their operands pay for it.
    let (mut firsts, mut known) = (HashMap::<Dims, usize>::new(), HashMap::<(Dims, String), Dims>::new());
    substitute(program, |program, step| {
        let key = |step: &Step| Some((step.operands.clone(), format!("{:?}", step.primitive()?)));
        step.primitive()?;
        let first = *firsts.entry(step.operands.clone()).or_insert(program.steps.len());
        let first = program.steps.get(first)?;
        known.entry(key(first)?).or_insert_with(|| first.results.clone());
        Some(known.entry(key(step)?).or_insert_with(|| step.results.clone()).clone())
            .filter(|earlier| *earlier != step.results)
    });
}

/// Drops the steps that only concern derivatives, since they would keep others apart.
fn derivative_marks(program: &mut Program) {
    substitute(program, |_, step| {
        let is_mark = matches!(step.action, Action::Attach(_) | Action::Apply(Primitive::StopGradient));
        is_mark.then(|| step.operands[step.operands.len() - step.results.len()..].into())
    });
}

/// Frees each value at its last use, so that a result can take its buffer or get it from the pool.
fn buffers(program: &mut Program) {
    let mut is_read_later = program.marks(&program.results, &vec![true; program.results.len()]);
    for step in program.steps.iter_mut().rev() {
        let values = step.results.iter().chain(&step.operands).copied();
        step.frees = values.filter(|&value| !std::mem::replace(&mut is_read_later[value], true)).collect();
    }
}
