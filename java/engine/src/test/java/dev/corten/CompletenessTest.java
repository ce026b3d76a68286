package dev.corten;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDArrayIndexer;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.lang.reflect.Array;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Calls every method of DJL's interfaces, in whichever release is on the class path, and of {@link
 * Ops}. The arguments are plausible or absurd, so most calls are refused, but none may be
 * unsupported or hit an internal error.
 */
class CompletenessTest {

    private static final long[] NUMBERS = {1, 2, 0, -1, 3, -7, Long.MAX_VALUE, Long.MIN_VALUE};
    private static final long[][] SHAPES = {
        {2, 2}, {2}, {}, {0}, {2, 0}, {1, 2, 2}, {2, 2, 3}, {1, 2, 2, 2}, {0, 2, 2}, {1, 1}
    };
    private static final DataType[] TYPES = {
        DataType.FLOAT32,
        DataType.FLOAT32,
        DataType.INT64,
        DataType.BOOLEAN,
        DataType.COMPLEX64,
        DataType.BFLOAT16,
        DataType.UINT8,
        DataType.STRING
    };
    private static final int ROUNDS = 150;

    private final Random random = new Random(1);

    @ParameterizedTest
    @ValueSource(
            classes = {
                NDArray.class,
                NDArrayEx.class,
                NDManager.class,
                NDArrayIndexer.class,
                Ops.class
            })
    void noMethodIsUnsupported(Class<?> type) throws IllegalAccessException {
        Map<String, String> faults = new TreeMap<>();
        List<Method> methods =
                Arrays.stream(type.getMethods())
                        .filter(
                                method ->
                                        method.getDeclaringClass() != Object.class
                                                && Modifier.isStatic(method.getModifiers())
                                                        == (type == Ops.class))
                        .sorted(Comparator.comparing(Method::toString))
                        .toList();
        for (Method method : methods) {
            for (int round = 0; round < ROUNDS; round++) {
                try (NDManager manager = NDManager.newBaseManager()) {
                    Object[] arguments =
                            Arrays.stream(method.getParameterTypes())
                                    .map(each -> sample(each, manager))
                                    .toArray();
                    method.invoke(sample(type, manager), arguments);
                } catch (InvocationTargetException e) {
                    Throwable cause = e.getCause();
                    if (cause instanceof UnsupportedOperationException
                            || cause instanceof LinkageError
                            || String.valueOf(cause.getMessage()).contains("internal error")) {
                        faults.put(method.getName(), cause.toString());
                    }
                }
            }
        }
        assertEquals(Map.of(), faults);
    }

    private long number() {
        return NUMBERS[Math.min(random.nextInt(NUMBERS.length), random.nextInt(NUMBERS.length))];
    }

    private <T> T pick(T[] choices) {
        return choices[Math.min(random.nextInt(choices.length), random.nextInt(choices.length))];
    }

    private NDArray array(NDManager manager) {
        Shape shape = new Shape(pick(SHAPES));
        DataType type = pick(TYPES);
        if (type == DataType.STRING) {
            return manager.create(
                    Collections.nCopies((int) shape.size(), "text").toArray(String[]::new), shape);
        }
        NDArray array =
                manager.create(
                                LongStream.generate(this::number)
                                        .limit(shape.size())
                                        .map(n -> n % 8)
                                        .toArray(),
                                shape)
                        .toType(type, false);
        return shape.isScalar() || random.nextInt(5) > 0
                ? array
                : array.toSparse(random.nextBoolean() ? SparseFormat.COO : SparseFormat.ROW_SPARSE);
    }

    /** Null for the types that only DJL itself passes. */
    private Object sample(Class<?> type, NDManager manager) {
        if (type.isEnum()) {
            return type.getEnumConstants()[random.nextInt(type.getEnumConstants().length)];
        }
        if (type.isArray()) {
            Object items = Array.newInstance(type.getComponentType(), random.nextInt(4));
            IntStream.range(0, Array.getLength(items))
                    .forEach(i -> Array.set(items, i, sample(type.getComponentType(), manager)));
            return items;
        }
        return switch (type.getSimpleName()) {
            case "NDArray" -> array(manager);
            case "NDArrayEx" -> array(manager).getNDArrayInternal();
            case "NDArrayIndexer" -> array(manager).getNDArrayInternal().getIndexer(manager);
            case "NDList" -> new NDList((NDArray[]) sample(NDArray[].class, manager));
            case "NDManager" -> manager;
            case "NDIndex" ->
                    new NDIndex(
                            pick(new String[] {"{}", "..., {}", "0, null, {}"}),
                            manager.ones(
                                    new Shape(pick(SHAPES)),
                                    random.nextBoolean() ? DataType.INT64 : DataType.BOOLEAN));
            case "Shape" -> new Shape(pick(SHAPES));
            case "boolean" -> random.nextBoolean();
            case "byte" -> (byte) number();
            case "int", "Integer" -> (int) number();
            case "long", "Number", "Object" -> number();
            case "float" -> random.nextInt(9) == 0 ? Float.NaN : number() / 2f;
            case "double" -> random.nextInt(9) == 0 ? Double.NaN : number() / 2.0;
            case "String" -> pick(new String[] {"ij,jk", "...", "ii->i", "0"});
            case "List" -> List.of(0.5f, 1f);
            case "Buffer" -> FloatBuffer.allocate(4);
            case "Charset" -> StandardCharsets.UTF_8;
            case "Device" -> Device.cpu();
            case "AttentionOptions" -> AttentionOptions.DEFAULT.withCausal(random.nextBoolean());
            case "ConvolutionOptions" ->
                    ConvolutionOptions.DEFAULT.withPadding(number()).withStride(number());
            default -> null;
        };
    }
}
