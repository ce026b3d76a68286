package dev.corten.kotlin

import ai.djl.ndarray.types.Shape
import dev.corten.testing.Checks.assertValues
import org.junit.jupiter.api.Assertions.assertEquals
import org.junit.jupiter.api.Test

/** The samples of docs/kotlin.md. */
class SamplesTest : WithManager() {
    @Test
    fun arrays() {
        val a = manager.arange(20f).reshape(5, 4)
        a[0, all] = 1
        val scores = (a[1..3, all] matmul a[0]) * 2 + 1
        val (values, positions) = scores.topK(2)
        assertValues(values, 109.0, 77.0)
        assertValues(positions, 2.0, 1.0)
    }

    @Test
    fun scopes() {
        val x = floats(1f, 3f)
        val (mean, spread) = scoped {
            val mean = x.mean()
            mean to (x - mean).square().mean().sqrt()
        }
        assertEquals(3, manager.managedArrays.size)
        assertValues(mean, 2.0)
        assertValues(spread, 1.0)
    }

    @Test
    fun transforms() {
        val weights = floats(1f, 0f)
        val inputs = manager.ones(Shape(2, 2))
        val labels = floats(0f, 3f)
        val slope = grad { w, x, y -> (w.dot(x) - y).square() }
        val perExample = vmap(first = UNMAPPED, function = slope)
        val gradients = compile(perExample).use { it(weights, inputs, labels) }
        assertValues(gradients, 2.0, 2.0, -4.0, -4.0)
    }
}
