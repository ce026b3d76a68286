package dev.corten.kotlin

import ai.djl.ndarray.NDArray
import dev.corten.testing.Checks.assertRefused
import dev.corten.testing.Checks.assertValues
import org.junit.jupiter.api.Assertions.assertEquals
import org.junit.jupiter.api.Test

class IndexingTest : WithManager() {
    private val a = manager.arange(60f).reshape(5, 4, 3)

    private fun assertReads(numPy: String, actual: NDArray) = assertEquals(a.get(numPy), actual, numPy)

    @Test
    fun readsAsNumPy() {
        val one = 1
        assertReads("1:4, :", a[1..3, all])
        assertReads("1:3", a[1..<3])
        assertReads("1, -1", a[one, -1L])
        assertReads("-2:", a[-2..-1])
        assertReads("::2, 3:0:-1", a[0L..4L step 2, 3 downTo 1])
        assertReads("..., 0", a[ellipsis, 0])
        assertReads("0, ..., null", a[0, ellipsis, newAxis])
        assertReads("1:, :-1, ::-1", a[slice(1), slice(stop = -1), slice(step = -1)])
        assertReads("2:", a[2..Long.MAX_VALUE])
    }

    @Test
    fun everyProgressionSelectsWhatKotlinCounts() {
        val line = manager.arange(6)
        for (ends in listOf(0..5, -6..-1)) {
            for (first in ends) {
                for (last in ends) {
                    for (step in listOf(-3, -2, -1, 1, 2, 3)) {
                        val positions = IntProgression.fromClosedRange(first, last, step)
                        assertEquals(positions.map { it.mod(6) }, line[positions].toIntArray().toList(), "$positions")
                    }
                }
            }
        }
        assertEquals(0, line[0..<0].size())
    }

    @Test
    fun arraysIndexByPositionOrByMask() {
        val rows = manager.create(longArrayOf(4, 0))
        assertValues(a[rows, 0, 1..2], 49.0, 50.0, 1.0, 2.0)
        assertValues(a[0, all, floats(0f, 1f, 0f).gt(0)], 1.0, 4.0, 7.0, 10.0)
    }

    @Test
    fun writesReachTheArray() {
        val m = manager.arange(6f).reshape(3, 2)
        m[1..2, all] = floats(7f, 8f)
        m[0, 1] = -1
        m[all, 0] += 10
        m[2] /= 2
        m[m.eq(8)] = 0
        assertValues(m, 10.0, -1.0, 17.0, 0.0, 8.5, 4.0)
        m[manager.create(intArrayOf(0, 2))] = floats(1f, 2f)
        assertValues(m, 1.0, 2.0, 17.0, 0.0, 1.0, 2.0)
    }

    @Test
    fun badItemsAreNamed() {
        val bad = IllegalArgumentException::class.java
        assertRefused(bad, { a[1.5, all] }, "1.5", "Double")
        assertRefused(bad, { a[-1..1] }, "-1 to 1", "both ends")
        assertRefused(bad, { a[ellipsis, ellipsis] }, "one ellipsis")
        assertRefused(bad, { a[slice(step = 0)] }, "step")
        assertRefused(bad, { a[5, all] }, "5")
    }
}
