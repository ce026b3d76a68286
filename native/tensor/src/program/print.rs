//! A program as text, with one line for each step.

use super::{Action, Kernel, Program, Source, Staged, Step};
use corten_base::shape::Tuple;
use corten_base::{Epilogue, Finish, Primitive, Ramp, Term, ViewOp};
use std::fmt::{Display, Formatter, Result};

impl Display for Staged {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let program = self.traced.optimized();
        let describe = |source: &Source| match source {
            Source::Argument(position) => format!("argument {position}"),
            Source::Captured(_) => "a traced array from outside".into(),
            Source::Shared(shared) => shared.describe(),
            Source::Keys(_) => "random keys".into(),
        };
        let printer = Printer::new(program, 0);
        printer.write(f, self.sources.iter().map(describe))?;
        let (own, updates) = program.results.split_at(program.results.len() - self.written.len());
        for (variable, &value) in self.written.iter().zip(updates) {
            writeln!(f, "set {} to {}", variable.describe(), printer.names[value])?;
        }
        writeln!(f, "return {}", printer.list(own))?;
        program
            .history
            .iter()
            .try_for_each(|(pass, change)| writeln!(f, "// {pass}: {change:+} of the steps"))
    }
}

struct Printer<'a> {
    program: &'a Program,
    /// A single constant number is its own name.
    names: Vec<String>,
    indent: usize,
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, indent: usize) -> Self {
        let mut names = vec![String::new(); program.types.len()];
        for (value, x) in program.constants.iter().filter(|(_, x)| x.size() == 1 && x.is_dense()) {
            names[*value] = x.item().map_or_else(
                |_| String::new(),
                |number| match x.dtype().size() {
                    ..=4 if x.dtype().kind() == corten_base::Kind::Float => number.to::<f32>().to_string(),
                    _ => number.to_string(),
                },
            );
        }
        let constants = program.constants.iter().map(|(value, _)| value);
        let mut numbers = 0..;
        for &value in
            program.inputs.iter().chain(constants).chain(program.steps.iter().flat_map(|step| &step.results))
        {
            if names[value].is_empty() {
                names[value] = format!("%{}", numbers.next().unwrap_or_default());
            }
        }
        Printer { program, names, indent }
    }

    fn list(&self, values: &[usize]) -> String {
        values.iter().map(|&value| &*self.names[value]).collect::<Vec<_>>().join(", ")
    }

    fn line(&self, f: &mut Formatter, values: &[usize], text: &str) -> Result {
        let typed = |&value: &usize| format!("{}: {:?}", self.names[value], self.program.types[value]);
        writeln!(
            f,
            "{:indent$}{} = {text}",
            "",
            values.iter().map(typed).collect::<Vec<_>>().join(", "),
            indent = self.indent
        )
    }

    /// Everything but the results.
    fn write(&self, f: &mut Formatter, inputs: impl Iterator<Item = String>) -> Result {
        self.program
            .inputs
            .iter()
            .zip(inputs)
            .try_for_each(|(&value, text)| self.line(f, &[value], &text))?;
        for (value, _) in
            self.program.constants.iter().filter(|(value, _)| self.names[*value].starts_with('%'))
        {
            self.line(f, &[*value], "constant")?;
        }
        self.program.steps.iter().try_for_each(|step| self.step(f, step))
    }

    fn step(&self, f: &mut Formatter, Step { action, operands, results, .. }: &Step) -> Result {
        let control = match action {
            Action::Apply(primitive) => return self.line(f, results, &self.call(primitive, operands)),
            Action::Chain(kernel) => return self.line(f, results, &self.chain(kernel, operands)),
            Action::Attach(_) => {
                return self.line(f, results, &format!("customVjp({})", self.list(operands)));
            }
            Action::Control(control) => control,
        };
        self.line(f, results, &format!("{}({})", control.name(), self.list(operands)))?;
        for (role, body) in control.bodies() {
            let (inner, margin) =
                (Printer::new(body.optimized(), self.indent + 4), " ".repeat(self.indent + 2));
            writeln!(f, "{margin}{role}:")?;
            inner.write(f, (0..).map(|position| format!("input {position}")))?;
            writeln!(f, "{margin}  return {}", inner.list(&inner.program.results))?;
        }
        Ok(())
    }

    fn call(&self, primitive: &Primitive, operands: &[usize]) -> String {
        let (own, epilogue) = match primitive {
            Primitive::Linear(op) => (2 + usize::from(op.scales), &op.epilogue),
            Primitive::Convolution(op) => (2, &op.epilogue),
            _ => (operands.len(), &Epilogue::default()),
        };
        let finish = |(step, operands): (Finish, &[usize])| match step {
            Finish::Bias => format!(".bias({})", self.list(operands)),
            Finish::Scale => format!(".scale({})", self.list(operands)),
            Finish::Residual => format!(".residual({})", self.list(operands)),
            Finish::BatchNorm { .. } => format!(".batchNorm({})", self.list(operands)),
            Finish::Activation(op) => format!(".{}()", op.name()),
            Finish::WithNumber(op, number) if f64::from(number as f32) == number => {
                format!(".{}({})", op.name(), number as f32)
            }
            Finish::WithNumber(op, number) => format!(".{}({number})", op.name()),
        };
        let finishes: String = epilogue.with(&operands[own..]).map(finish).collect();
        format!("{}({}{}){finishes}", primitive.name(), self.list(&operands[..own]), settings(primitive))
    }

    fn chain(&self, Kernel { chain, reduction, .. }: &Kernel, operands: &[usize]) -> String {
        let name = |&value: &usize| {
            operands
                .get(value)
                .map_or_else(|| format!("t{}", value - chain.inputs), |&own| self.names[own].clone())
        };
        let names = |values: &[usize]| values.iter().map(name).collect::<Vec<_>>().join(", ");
        let links = chain
            .links
            .iter()
            .enumerate()
            .map(|(at, link)| format!("t{at} = {}({}); ", link.primitive.name(), names(&link.operands)));
        let results = match reduction {
            Some((op, axes)) => format!("{}({}, axes {})", op.name(), names(&chain.outputs), Tuple(axes)),
            None => names(&chain.outputs),
        };
        format!("fused {{ {}{results} }}", links.collect::<String>())
    }
}

/// What a primitive's name and the types of its values do not tell.
fn settings(primitive: &Primitive) -> String {
    use Primitive::*;
    match primitive {
        View(ViewOp::Permute(axes)) | Reduce { axes, .. } => format!(", axes {}", Tuple(axes)),
        View(ViewOp::Slice(spans)) | SliceUpdate(spans) => {
            format!(", from {}", Tuple(&spans.iter().map(|span| span.start).collect::<Vec<_>>()))
        }
        Concat { axis } | Gather { axis } | Scatter { axis, .. } => format!(", axis {axis}"),
        Scan { op, axis, .. } => format!(", running {} along axis {axis}", op.name()),
        Convolution(op) if op.wanted != Term::Output => {
            format!(", gradient of the {:?}", op.wanted).to_lowercase()
        }
        Iota { ramp: Ramp::Whole([first, step]), .. } if [*first, *step] != [0, 1] => {
            format!(", from {first} by {step}")
        }
        Iota { ramp: Ramp::Real([first, step]), .. } => format!(", from {first} by {step}"),
        Random { law, .. } => format!(", {law:?}").to_lowercase(),
        Softmax { log: true } => ", logarithm".into(),
        Unpool(_)
        | BatchNormGradients { .. }
        | NormalizeGradients { .. }
        | AttentionGradients(_)
        | RunningProductGradient
        | RecurrenceGradients(_) => ", gradient".into(),
        Moments => ", moments".into(),
        _ => String::new(),
    }
}
