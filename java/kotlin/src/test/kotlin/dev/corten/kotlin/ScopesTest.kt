package dev.corten.kotlin

import ai.djl.engine.Engine
import ai.djl.ndarray.NDArray
import ai.djl.ndarray.NDList
import ai.djl.ndarray.NDManager
import ai.djl.ndarray.NDScope
import ai.djl.ndarray.types.DataType
import ai.djl.ndarray.types.Shape
import ai.djl.nn.core.Linear
import ai.djl.training.ParameterStore
import ai.djl.training.optimizer.Optimizer
import ai.djl.training.tracker.Tracker
import dev.corten.Variable
import dev.corten.testing.Checks.assertRefused
import dev.corten.testing.Checks.assertValues
import dev.corten.testing.Checks.usage
import org.junit.jupiter.api.Assertions.assertEquals
import org.junit.jupiter.api.Assertions.assertTrue
import org.junit.jupiter.api.Test
import org.junit.jupiter.api.assertThrows
import java.util.Optional

class ScopesTest : WithManager() {
    private val x = floats(1f, 2f)

    private data class Layer(val weights: NDArray, val rest: Any?)

    private fun <T> leaving(arrays: Long, block: () -> T): T {
        val before = usage()[0]
        return block().also { assertEquals(arrays, usage()[0] - before) }
    }

    @Test
    fun onlyTheResultIsLeft() {
        assertValues(leaving(1) { scoped { (x + 1) * (x - 1) } }, 0.0, 3.0)
        assertEquals(6f, leaving(0) { scoped { (x * 2).sum().getFloat() } })
        leaving(0) { scoped { (x * 2).name = "named" } }
    }

    @Test
    fun theResultMayHoldArraysAtAnyDepth() {
        val layer = leaving(7) {
            scoped {
                val loop = mutableListOf<Any>(-x + 1).also { it.add(it) }
                Layer(x + x + x, Triple(mapOf("a" to NDList(-x)), arrayOf(-x, -x to loop), jvp(x, x) { it * it }))
            }
        }
        assertValues(layer.weights, 3.0, 6.0)
        leaving(0) { scoped { vjp(x) { it * it } }.use { it.value().also { y -> assertValues(y, 1.0, 4.0) }.close() } }
    }

    @Test
    fun anObjectKeepsItsPrivateArraysAndALambdaThoseItCaptures() {
        class Scaler(private val factor: NDArray, val home: NDManager) {
            private val offset = Optional.of(factor + 1)

            fun apply(y: NDArray) = y * factor + offset.get()
        }
        assertValues(leaving(2) { scoped { Scaler(x * 2 + 1, manager) } }.apply(x), 7.0, 16.0)
        assertValues(leaving(1) { scoped { (x + x + x).let { thrice -> { -thrice } } } }(), -3.0, -6.0)
    }

    @Test
    fun aScopedReadLetsAWriteHappenInPlace() {
        val long = manager.zeros(Shape(100_000))
        val before = usage()[1]
        for (i in 1..<100) long[i] = scoped { long[i - 1] + 1 }
        assertEquals(before, usage()[1])
        assertEquals(99f, long.getFloat(99))
    }

    @Test
    fun aBlockKeepsItsParameters() {
        val layer = Linear.builder().setUnits(3).build()
        leaving(2) { scoped { layer.apply { initialize(manager, DataType.FLOAT32, Shape(1, 2)) } } }
        val store = ParameterStore(manager, false)
        assertEquals(3, leaving(1) { scoped { layer.forward(store, NDList(x * 2), false) } }.head().size())
    }

    @Test
    fun anOuterScopeFreesAnInnerResultButNotAnOlderArray() {
        leaving(0) { scoped { assertValues(scoped { x * 2 } + scoped { x }, 3.0, 6.0) } }
        leaving(0) { NDScope().use { scoped { x * 2 to x } } }
        assertValues(x, 1.0, 2.0)
    }

    @Test
    fun aFailureFreesEverything() {
        leaving(0) { assertThrows<IllegalArgumentException> { scoped { x * 2 + floats(1f, 2f, 3f) } } }
    }

    @Test
    fun anEscapedArraySaysWhatClosedIt() {
        lateinit var escaped: NDArray
        scoped { escaped = x * 2 }
        assertRefused(IllegalStateException::class.java, { escaped.sum() }, "scoped block ended")
    }

    @Test
    fun scopesWorkInsideTransforms() {
        assertValues(leaving(1) { grad { y -> scoped { y * y * y }.sum() }(x) }, 3.0, 12.0)
    }

    @Test
    fun stateOutlivesTheStepsThatUpdateIt() {
        val steps = leaving(1) { scoped { Variable("steps", floats(1f) - 1) } }
        val adam = Optimizer.adam().optLearningRateTracker(Tracker.fixed(0.1f)).build()
        x.setRequiresGradient(true)
        val step = {
            scoped {
                Engine.getInstance().newGradientCollector().use { it.backward((x * x).sum()) }
                adam.update("x", x, x.gradient)
                steps.update { it + 1 }
            }
        }
        step()
        leaving(0) { repeat(9) { step() } }
        assertValues(steps.get(), 10.0)
        assertTrue(x.getFloat(0) < 0.2f, "$x")
    }
}
