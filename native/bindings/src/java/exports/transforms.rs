//! Function transforms and variables.

use crate::java::codes::UNMAPPED;
use crate::java::convert::Axes;
use crate::java::lambda::{KeptLambda, Lambda};
use crate::registry::Handle;
use corten::transforms::{self, Compiled, Pullback};
use corten::{Cell, Result, Tensor, invalid};

/// No positions stand for all of them.
fn chosen(positions: &[i64], arguments: &[Tensor]) -> Result<Vec<usize>> {
    if positions.is_empty() {
        return Ok((0..arguments.len()).collect());
    }
    let resolve =
        |&at: &i64| usize::try_from(at).map_err(|_| invalid!("transform", "there is no argument {at}"));
    positions.iter().map(resolve).collect()
}

fn mapped(axes: &[i64]) -> Vec<Option<i64>> {
    axes.iter().map(|&axis| (axis != i64::from(UNMAPPED)).then_some(axis)).collect()
}

natives! {
    fn share(x: Tensor) -> Tensor { Ok(x) }
    fn isTraced(array: Handle) -> bool { Ok(array.peek().is_ok_and(|x| x.is_transformed())) }
    fn newVariable(name: String, initial: Tensor) -> Handle { Handle::of_cell(Cell::variable(name, &initial)?) }
    fn newCompiled() -> Handle { Handle::of_object(Compiled::default()) }
    fn pull(pullback: Handle, cotangents: Vec<Option<Tensor>>) -> Vec<Tensor> { pullback.object::<Pullback>()?.apply(&cotangents) }
    fn checkpoint[env](function: Lambda, arguments: Vec<Tensor>) -> Vec<Tensor> { transforms::checkpoint(function.on(env), &arguments) }

    fn callCompiled[env](function: Lambda, arguments: Vec<Tensor>, compiled: Handle) -> Vec<Tensor> {
        compiled.object::<Compiled>()?.call(function.on(env), &arguments)
    }

    fn describeCompiled[env](function: Lambda, arguments: Vec<Tensor>, compiled: Handle) -> String {
        compiled.object::<Compiled>()?.describe(function.on(env), &arguments)
    }

    /// The first arguments are carried, and the others scanned. A negative length stands for theirs.
    fn scanLoop[env](body: Lambda, arguments: Vec<Tensor>, carried: i32, length: i64) -> Vec<Tensor> {
        let (initial, sliced) = arguments.split_at_checked(carried as usize).ok_or_else(|| invalid!("scan", "cannot carry {carried} arrays"))?;
        transforms::scan(body.on(env), initial, sliced, usize::try_from(length).ok())
    }

    /// The condition is the first of the arguments.
    fn cond[env](if_true: Lambda, if_false: Lambda, arguments: Vec<Tensor>) -> Vec<Tensor> {
        let (condition, arguments) = arguments.split_first().ok_or_else(|| invalid!("cond", "needs a condition"))?;
        transforms::cond(condition, if_true.on(env), if_false.on(env), arguments)
    }

    fn whileLoop[env](test: Lambda, body: Lambda, initial: Vec<Tensor>) -> Vec<Tensor> {
        transforms::while_loop(test.on(env), body.on(env), &initial)
    }

    fn shareAll(arrays: Vec<Option<Tensor>>) -> Vec<Handle> {
        Handle::all(arrays.into_iter().map(|x| x.map_or(Ok(Handle(0)), Handle::new)))
    }

    fn valueAndGrad[env](function: Lambda, arguments: Vec<Tensor>, positions: Axes) -> Vec<Tensor> {
        let function = function.on(env);
        let only = |arguments| function(arguments)?.pop().ok_or_else(|| invalid!("grad", "the function returned nothing"));
        let (value, gradients) = transforms::value_and_grad(only, &arguments, &chosen(&positions, &arguments)?)?;
        Ok([vec![value], gradients].concat())
    }

    /// The results, and then the pullback.
    fn vjp[env](function: Lambda, arguments: Vec<Tensor>, positions: Axes) -> Vec<Handle> {
        let (results, pullback) = transforms::vjp(function.on(env), &arguments, &chosen(&positions, &arguments)?)?;
        Handle::all(results.into_iter().map(Handle::new).chain(std::iter::once(pullback).map(Handle::of_object)))
    }

    fn jvp[env](function: Lambda, arguments: Vec<Tensor>, tangents: Vec<Option<Tensor>>) -> Vec<Tensor> {
        transforms::jvp(function.on(env), &arguments, &tangents).map(|(values, tangents)| [values, tangents].concat())
    }

    fn jacobianReverse[env](function: Lambda, arguments: Vec<Tensor>, positions: Axes) -> Vec<Tensor> {
        transforms::jacobian_reverse(function.on(env), &arguments, &chosen(&positions, &arguments)?)
    }

    fn jacobianForward[env](function: Lambda, arguments: Vec<Tensor>, positions: Axes) -> Vec<Tensor> {
        transforms::jacobian_forward(function.on(env), &arguments, &chosen(&positions, &arguments)?)
    }

    fn hessian[env](function: Lambda, arguments: Vec<Tensor>, positions: Axes) -> Vec<Tensor> {
        transforms::hessian(function.on(env), &arguments, &chosen(&positions, &arguments)?)
    }

    fn vmap[env](function: Lambda, arguments: Vec<Tensor>, in_axes: Axes, out_axes: Axes) -> Vec<Tensor> {
        transforms::vmap(function.on(env), &arguments, &mapped(&in_axes), &mapped(&out_axes))
    }

    fn customVjp[env](function: Lambda, arguments: Vec<Tensor>, rule: KeptLambda) -> Vec<Tensor> {
        let backward = move |inputs: &[Tensor], outputs: &[Tensor], cotangents: &[Tensor]| rule.call([inputs, outputs, cotangents].concat());
        transforms::custom_vjp(function.on(env), backward, &arguments)
    }
}
