package dev.corten.kotlin

import ai.djl.ndarray.types.DataType
import dev.corten.Ops
import dev.corten.testing.Checks.assertValues
import org.junit.jupiter.api.Assertions.assertEquals
import org.junit.jupiter.api.Test

class OperatorsTest : WithManager() {
    private val a = floats(2f, -8f)
    private val b = floats(4f, 5f)

    @Test
    fun betweenArrays() {
        assertValues(a + b, 6.0, -3.0)
        assertValues(a - b, -2.0, -13.0)
        assertValues(a * b, 8.0, -40.0)
        assertValues(b / a, 2.0, -0.625)
        assertValues(a % b, 2.0, 2.0)
        assertValues(-a, -2.0, 8.0)
        assertValues(!a.gt(0), 0.0, 1.0)
    }

    @Test
    fun withANumberOnEitherSide() {
        assertValues(a + 1, 3.0, -7.0)
        assertValues(1L + a, 3.0, -7.0)
        assertValues(a - 0.5, 1.5, -8.5)
        assertValues(1 - a, -1.0, 9.0)
        assertValues(a * 2f, 4.0, -16.0)
        assertValues(0.5 * a, 1.0, -4.0)
        assertValues(a / 2, 1.0, -4.0)
        assertValues(2 / a, 1.0, -0.25)
        assertValues(a % 3, 2.0, 1.0)
        assertValues(7 % b, 3.0, 2.0)
        assertEquals(DataType.FLOAT32, (0.5 * a).dataType)
    }

    @Test
    fun compoundAssignmentLeavesTheOldArrayAlone() {
        var sum = a
        sum += b
        assertValues(sum, 6.0, -3.0)
        assertValues(a, 2.0, -8.0)
    }

    @Test
    fun theMatrixProduct() {
        val m = floats(1f, 2f, 3f, 4f).reshape(2, 2)
        assertValues(m matmul m, 7.0, 10.0, 15.0, 22.0)
        assertValues(m matmul m matmul b, 78.0, 170.0)
    }

    @Test
    fun topKDestructures() {
        val x = floats(1f, 9f, 5f, 7f, 3f, 8f).reshape(2, 3)
        val (values, positions) = x.topK(2)
        assertValues(values, 9.0, 5.0, 8.0, 7.0)
        assertValues(positions, 1.0, 2.0, 2.0, 0.0)
        val (least, rows) = x.topK(1, axis = 0, largest = false)
        assertValues(least, 1.0, 3.0, 5.0)
        assertValues(rows, 0.0, 1.0, 0.0)
        val (_, nearest) = Ops.matMulTopK(x, x.transpose(), 1, true)
        assertValues(nearest, 0.0, 1.0)
    }
}
