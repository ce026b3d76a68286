package dev.corten.kotlin

import ai.djl.ndarray.NDArray
import dev.corten.testing.Checks.assertRefused
import dev.corten.testing.Checks.assertValues
import org.junit.jupiter.api.Assertions.assertEquals
import org.junit.jupiter.api.Test

class TransformsTest : WithManager() {
    private val x = floats(1f, 2f)
    private val y = floats(3f, 5f)
    private val rows = floats(1f, 2f, 3f, 4f).reshape(2, 2)

    private fun loss(w: NDArray, input: NDArray, label: NDArray) = ((w * input).sum() - label).square()

    @Test
    fun gradientsOfOneTwoAndThreeArguments() {
        assertValues(grad { (it * it).sum() }(x), 2.0, 4.0)
        assertValues(grad { a, b -> (a * b).sum() }(x, y), 3.0, 5.0)
        assertValues(grad(1) { a, b -> (a * b).sum() }(x, y), 1.0, 2.0)
        assertValues(grad(function = ::loss)(x, y, manager.create(12f)), 6.0, 10.0)
        assertRefused(IllegalArgumentException::class.java, { grad(2) { a, b -> (a * b).sum() }(x, y) }, "2")
    }

    @Test
    fun valuesAndDerivativesDestructure() {
        val (value, gradient) = valueAndGrad { (it * it).sum() }(x)
        assertValues(value, 5.0)
        assertValues(gradient, 2.0, 4.0)
        assertValues(valueAndGrad(1) { a, b -> (a * b).sum() }(x, y).derivative, 1.0, 2.0)
        assertValues(valueAndGrad(2, ::loss)(x, y, manager.create(12f)).derivative, -2.0)
        val (square, tangent) = jvp(x, y) { it * it }
        assertValues(square, 1.0, 4.0)
        assertValues(tangent, 6.0, 20.0)
        vjp(x) { it * it }.use { pullback -> assertValues(pullback(y), 6.0, 20.0) }
    }

    @Test
    fun jacobiansAndHessians() {
        assertValues(jacobianReverse { rows matmul it }(x), 1.0, 2.0, 3.0, 4.0)
        assertValues(jacobianForward { rows matmul it }(x), 1.0, 2.0, 3.0, 4.0)
        assertValues(hessian { (it * it * it).sum() }(x), 6.0, 0.0, 0.0, 12.0)
    }

    @Test
    fun vmapTakesAnAxisForEachArgument() {
        assertValues(vmap { it.sum() }(rows), 3.0, 7.0)
        assertValues(vmap(axis = 1) { it.sum() }(rows), 4.0, 6.0)
        assertValues(vmap(UNMAPPED, 0, outAxis = 1) { a, row -> a * row }(x, rows), 1.0, 3.0, 4.0, 8.0)
        val perExample = vmap(UNMAPPED, 0, 0, function = grad(function = ::loss))
        assertValues(perExample(x, rows, y), 4.0, 8.0, 36.0, 48.0)
    }

    @Test
    fun checkpointsAndCustomRules() {
        assertValues(grad(checkpoint { (it * it).sum() })(x), 2.0, 4.0)
        val straightThrough = customVjp({ _, _, cotangent -> cotangent }) { it.round() }
        assertValues(grad { (straightThrough(it) * y).sum() }(x), 3.0, 5.0)
    }

    @Test
    fun loopsAndConditionals() {
        val (last, sums) = scan(x, rows) { total, row -> (total + row) to total.sum() }
        assertValues(last, 5.0, 8.0)
        assertValues(sums, 3.0, 6.0)
        assertValues(vmap { v -> cond(v.gt(1), v, { it * 10 }, { -it }) }(x), -1.0, 20.0)
        assertValues(whileLoop(x, { it.sum().lt(20) }) { it * 2 }, 8.0, 16.0)
        compile { a, b -> a - b }.use { assertEquals(1, it.describe(x, y).lines().count { line -> "sub(" in line }) }
    }

    @Test
    fun compiledFunctionsTraceOnceAndClose() {
        var traces = 0
        val twice = compile { (it * 2).also { traces++ } }
        assertValues(twice(twice(x)), 4.0, 8.0)
        assertEquals(1, traces)
        twice.close()
        assertRefused(IllegalStateException::class.java, { twice(x) }, "closed")
        compile { a, b -> a - b }.use { assertValues(it(x, y), -2.0, -3.0) }
        compile(grad(function = ::loss)).use { assertValues(it(x, y, manager.create(12f)), 6.0, 10.0) }
    }
}
