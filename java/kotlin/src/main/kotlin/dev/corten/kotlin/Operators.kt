package dev.corten.kotlin

import ai.djl.ndarray.NDArray
import ai.djl.ndarray.NDArrays
import ai.djl.ndarray.NDList

// NDArray's own div is an operator already. There is no plusAssign, so that `a[i] += 1` reads and then writes:
// updating the view that `a[i]` gives would not reach `a`.

public operator fun NDArray.plus(other: NDArray): NDArray = add(other)

public operator fun NDArray.plus(other: Number): NDArray = add(other)

public operator fun Number.plus(other: NDArray): NDArray = NDArrays.add(this, other)

public operator fun NDArray.minus(other: NDArray): NDArray = sub(other)

public operator fun NDArray.minus(other: Number): NDArray = sub(other)

public operator fun Number.minus(other: NDArray): NDArray = NDArrays.sub(this, other)

public operator fun NDArray.times(other: NDArray): NDArray = mul(other)

public operator fun NDArray.times(other: Number): NDArray = mul(other)

public operator fun Number.times(other: NDArray): NDArray = NDArrays.mul(this, other)

public operator fun Number.div(other: NDArray): NDArray = NDArrays.div(this, other)

/** The remainder has the divisor's sign, as in NumPy. */
public operator fun NDArray.rem(other: NDArray): NDArray = mod(other)

/** The remainder has the divisor's sign, as in NumPy. */
public operator fun NDArray.rem(other: Number): NDArray = mod(other)

/** The remainder has the divisor's sign, as in NumPy. */
public operator fun Number.rem(other: NDArray): NDArray = NDArrays.mod(this, other)

public operator fun NDArray.unaryMinus(): NDArray = neg()

public operator fun NDArray.not(): NDArray = logicalNot()

/** The matrix product. Like every infix function, it binds less tightly than `+`: write `(x matmul w) + b`. */
public infix fun NDArray.matmul(other: NDArray): NDArray = matMul(other)

/** The best [k] values along an axis and their positions, best first: `val (values, positions) = x.topK(3)`. */
public fun NDArray.topK(k: Int, axis: Int = -1, largest: Boolean = true): NDList = topK(k, axis, largest, true)
