package dev.corten.kotlin

import ai.djl.ndarray.NDArray
import ai.djl.ndarray.NDList
import ai.djl.ndarray.NDResource
import dev.corten.Compiled
import dev.corten.Pullback
import dev.corten.Scanned
import dev.corten.Transforms
import dev.corten.Transforms.OfList
import dev.corten.ValueAndDerivative

/** A function of one array. */
public typealias Unary = (NDArray) -> NDArray

/** A function of two arrays. */
public typealias Binary = (NDArray, NDArray) -> NDArray

/** A function of three arrays. */
public typealias Ternary = (NDArray, NDArray, NDArray) -> NDArray

/** A function's value, with its gradient or its tangent: `val (value, derivative) = ...`. */
public typealias Differentiated = ValueAndDerivative<NDArray, NDArray>

/** In place of an axis of [vmap]: an argument that every example gets whole. */
public const val UNMAPPED: Int = Transforms.UNMAPPED

/** The gradient of a function that gives one float. */
public fun grad(function: Unary): Unary = Transforms.grad(function)::apply

/** The gradient for the argument at [position]. */
public fun grad(position: Int = 0, function: Binary): Binary = binary(OfList.grad({ function(it) }, position)::apply)

/** The gradient for the argument at [position]. */
public fun grad(position: Int = 0, function: Ternary): Ternary = ternary(OfList.grad({ function(it) }, position)::apply)

/** Like [grad], with the function's value from the same pass. */
public fun valueAndGrad(function: Unary): (NDArray) -> Differentiated = Transforms.valueAndGrad(function)::apply

/** Like [grad], with the function's value from the same pass. */
public fun valueAndGrad(position: Int = 0, function: Binary): (NDArray, NDArray) -> Differentiated {
    val onList = OfList.valueAndGrad({ function(it) }, position)
    return { a, b -> onList.apply(NDList(a, b)).single() }
}

/** Like [grad], with the function's value from the same pass. */
public fun valueAndGrad(position: Int = 0, function: Ternary): (NDArray, NDArray, NDArray) -> Differentiated {
    val onList = OfList.valueAndGrad({ function(it) }, position)
    return { a, b, c -> onList.apply(NDList(a, b, c)).single() }
}

/** The function's value at [x], and its derivative along the [tangent]. */
public fun jvp(x: NDArray, tangent: NDArray, function: Unary): Differentiated = Transforms.jvp(function, x, tangent)

/** Calls the function, and keeps what it takes to multiply vectors by its Jacobian until the result is closed. */
public fun vjp(x: NDArray, function: Unary): Pullback<NDArray> = Transforms.vjp(function, x)

/** The Jacobian, shaped like the result and then the argument. It is best for small results. */
public fun jacobianReverse(function: Unary): Unary = Transforms.jacobianReverse(function)::apply

/** The same as [jacobianReverse], but best for small arguments. */
public fun jacobianForward(function: Unary): Unary = Transforms.jacobianForward(function)::apply

/** The second derivatives, shaped like the result and then twice the argument. */
public fun hessian(function: Unary): Unary = Transforms.hessian(function)::apply

/** Maps the function over an axis, in one call. */
public fun vmap(axis: Int = 0, outAxis: Int = 0, function: Unary): Unary =
    Transforms.vmap(function, axis, outAxis)::apply

/** Maps the function over an axis of each argument that is not [UNMAPPED]. */
public fun vmap(first: Int = 0, second: Int = 0, outAxis: Int = 0, function: Binary): Binary =
    binary(OfList.vmap({ NDList(function(it)) }, intArrayOf(first, second), intArrayOf(outAxis))::apply)

/** Maps the function over an axis of each argument that is not [UNMAPPED]. */
public fun vmap(first: Int = 0, second: Int = 0, third: Int = 0, outAxis: Int = 0, function: Ternary): Ternary =
    ternary(OfList.vmap({ NDList(function(it)) }, intArrayOf(first, second, third), intArrayOf(outAxis))::apply)

/** Saves memory: the function's intermediates are computed again for its derivative, instead of kept. */
public fun checkpoint(function: Unary): Unary = Transforms.checkpoint(function)::apply

/** Gives the function another derivative: the [rule] returns the cotangent of the argument. */
public fun customVjp(
    rule: (argument: NDArray, result: NDArray, cotangent: NDArray) -> NDArray,
    function: Unary,
): Unary = Transforms.customVjp(function, rule)::apply

/** Traces the function once for each shape and dtype, and replays it fused. */
public fun compile(function: Unary): CompiledUnary = CompiledUnary(Transforms.compile(function))

/** Traces the function once for each pair of shapes and dtypes, and replays it fused. */
public fun compile(function: Binary): CompiledBinary = CompiledBinary(OfList.compile { NDList(function(it)) })

/** Traces the function once for each triple of shapes and dtypes, and replays it fused. */
public fun compile(function: Ternary): CompiledTernary = CompiledTernary(OfList.compile { NDList(function(it)) })

/** Loops along the first axis of [scanned]: `val (last, outputs) = scan(initial, xs) { carry, x -> next to output }`. */
public fun scan(
    initial: NDArray,
    scanned: NDArray,
    body: (carry: NDArray, slice: NDArray) -> Pair<NDArray, NDArray>,
): Pair<NDArray, NDArray> {
    val all = Transforms.scan({ carry, x -> body(carry, x).run { Scanned(first, second) } }, initial, scanned)
    return all.carry to all.output
}

/** Applies one of two functions to [x], by a [condition] of one element. */
public fun cond(condition: NDArray, x: NDArray, ifTrue: Unary, ifFalse: Unary): NDArray =
    Transforms.cond(condition, ifTrue, ifFalse, x)

/** Applies the [body] as long as the [condition] holds. Both are traced once. */
public fun whileLoop(initial: NDArray, condition: Unary, body: Unary): NDArray =
    Transforms.whileLoop(condition, body, initial)

/** A compiled function. Its programs are held until it is closed or unreachable. */
public class CompiledUnary internal constructor(private val compiled: Compiled<NDArray>) :
    Unary by compiled::apply,
    AutoCloseable by compiled {
    /** The program that runs for such arguments, as text. */
    public fun describe(x: NDArray): String = compiled.describe(x)
}

/** A compiled function. Its programs are held until it is closed or unreachable. */
public class CompiledBinary internal constructor(private val compiled: Compiled<NDList>) :
    Binary by binary(compiled::apply),
    AutoCloseable by compiled {
    /** The program that runs for such arguments, as text. */
    public fun describe(a: NDArray, b: NDArray): String = compiled.describe(NDList(a, b))
}

/** A compiled function. Its programs are held until it is closed or unreachable. */
public class CompiledTernary internal constructor(private val compiled: Compiled<NDList>) :
    Ternary by ternary(compiled::apply),
    AutoCloseable by compiled {
    /** The program that runs for such arguments, as text. */
    public fun describe(a: NDArray, b: NDArray, c: NDArray): String = compiled.describe(NDList(a, b, c))
}

/** The gradient for a cotangent of the result. */
public operator fun <T> Pullback<T>.invoke(cotangent: T): T = apply(cotangent)

public operator fun <V : NDResource> ValueAndDerivative<V, *>.component1(): V = value

public operator fun <D : NDResource> ValueAndDerivative<*, D>.component2(): D = derivative

private fun ValueAndDerivative<NDArray, NDList>.single() = Differentiated(value, derivative.head())

private operator fun Binary.invoke(arguments: NDList) = this(arguments[0], arguments[1])

private operator fun Ternary.invoke(arguments: NDList) = this(arguments[0], arguments[1], arguments[2])

private fun binary(onList: (NDList) -> NDList): Binary = { a, b -> onList(NDList(a, b)).head() }

private fun ternary(onList: (NDList) -> NDList): Ternary = { a, b, c -> onList(NDList(a, b, c)).head() }
