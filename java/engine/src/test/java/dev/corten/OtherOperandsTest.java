package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.translate.Batchifier;
import ai.djl.util.PairList;
import ai.djl.util.passthrough.PassthroughNDArray;

import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.Test;

import java.nio.ByteBuffer;
import java.util.Map;

/** Strings, and arrays of other engines. */
class OtherOperandsTest extends WithManager {

    @Test
    void stringsMoveLikeNumbers() {
        NDArray words = manager.create(new String[] {"a", "b", "c", "é"}, new Shape(2, 2));
        assertArrayEquals(
                new String[] {"a", "c", "b", "é"}, words.transpose().flatten().toStringArray());
        assertEquals(manager.create("é"), words.get(-1, 1));
        assertArrayEquals(
                new String[] {"c", "é"},
                words.get(manager.create(new boolean[] {false, true})).toStringArray());
        NDList[] batch = {new NDList(words), new NDList(words.flip(0))};
        assertArrayEquals(batch, Batchifier.STACK.unbatchify(Batchifier.STACK.batchify(batch)));
        assertEquals(
                "ND: (2, 2) cpu() string\n[[\"a\", \"b\"],\n [\"c\", \"é\"]]", words.toString());
    }

    @Test
    void stringsRefuseArithmeticAndCloseLikeOtherArrays() {
        NDArray words = manager.create(new String[] {"a"});
        assertRefused(IllegalArgumentException.class, () -> words.add(1), "string");
        assertRefused(
                IllegalArgumentException.class,
                () -> words.concat(manager.arange(1)),
                "only with strings");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.create(new String[2], new Shape(3)),
                "2 strings");
        manager.close();
        assertRefused(IllegalStateException.class, words::toStringArray, "closed");
    }

    @Test
    void anotherEnginesArrayServesAsAnyOperand() {
        ByteBuffer bytes = ByteBuffer.allocate(16).putLong(1).putLong(0).flip();
        NDArray foreign = new PassthroughNDArray(manager, bytes, new Shape(2), DataType.INT64);
        NDArray own = manager.create(new float[] {10, 20});
        long before = Native.liveArrays();
        assertValues(own.add(foreign), 11, 20);
        assertValues(own.get(foreign), 20, 10);
        assertValues(own.concat(foreign), 10, 20, 1, 0);
        assertValues(own.muli(foreign), 10, 0);
        assertEquals(manager.create(new long[] {1, 0}), manager.from(foreign));
        assertEquals(before + 5, Native.liveArrays());
    }

    @Test
    void invokeRunsAMethodOfOps() {
        NDArray matrix = manager.ones(new Shape(2, 2));
        PairList<String, Object> offset = new PairList<>(Map.of("offset", 0));
        assertValues(manager.invoke("tril", new NDList(matrix), offset).head(), 1, 0, 1, 1);
        manager.invoke("triu", new NDArray[] {matrix}, new NDArray[] {matrix}, offset);
        assertValues(matrix, 1, 1, 0, 1);
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.invoke("_npi_fly", new NDList(), null),
                "_npi_fly");
    }
}
