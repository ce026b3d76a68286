package dev.corten.table;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.ndarray.types.Shape;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;

import dev.corten.IndexedUpdate;
import dev.corten.Ops;

import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.Supplier;

/** Calls a method by name, with arguments from the table. */
final class Call {

    /** Thrown while trying an overload whose parameters the arguments do not fit. */
    private static final IllegalStateException MISFIT = new IllegalStateException("misfit");

    private final NDManager manager;
    private final Function<JsonObject, NDArray> arrays;

    Call(NDManager manager, Function<JsonObject, NDArray> arrays) {
        this.manager = manager;
        this.arrays = arrays;
    }

    Object invoke(JsonArray row) throws ReflectiveOperationException {
        List<JsonElement> arguments = row.get(1).getAsJsonArray().asList();
        String[] parts = row.get(0).getAsString().split("\\.");
        String name = parts[1];
        List<JsonElement> rest = arguments.subList(1, arguments.size());
        return switch (parts[0]) {
            case "Ops" -> invoke(Ops.class, null, name, arguments);
            case "NDArrays" -> invoke(NDArrays.class, null, name, arguments);
            case "NDManager" -> invoke(NDManager.class, manager, name, rest);
            case "NDArray" -> {
                NDArray receiver = array(arguments.get(0));
                // The class, since the interface lacks toString, and roll until a later release.
                yield Objects.requireNonNullElse(
                        invoke(receiver.getClass(), receiver, name, rest), receiver);
            }
            case "NDArrayEx" -> {
                // A layer takes its input again, as an argument.
                boolean isLayer =
                        Arrays.stream(NDArrayEx.class.getMethods())
                                .anyMatch(
                                        method ->
                                                method.getName().equals(name)
                                                        && method.getReturnType() == NDList.class);
                yield invoke(
                        NDArrayEx.class,
                        array(arguments.get(0)).getNDArrayInternal(),
                        name,
                        isLayer ? arguments : rest);
            }
            default ->
                    invoke(
                            IndexedUpdate.class,
                            invoke(Ops.class, null, "at", arguments.subList(0, 2)),
                            name,
                            arguments.subList(2, 3));
        };
    }

    private Object invoke(Class<?> type, Object receiver, String name, List<JsonElement> arguments)
            throws ReflectiveOperationException {
        // In a fixed order, which has int before float and long[] before Shape.
        List<Method> overloads =
                Arrays.stream(type.getMethods())
                        .filter(
                                method ->
                                        method.getName().equals(name)
                                                && method.getParameterCount() == arguments.size())
                        .sorted(
                                Comparator.comparing(
                                                (Method method) ->
                                                        Arrays.stream(method.getParameterTypes())
                                                                .map(Class::getSimpleName)
                                                                .toList()
                                                                .toString())
                                        .reversed())
                        .toList();
        for (Method method : overloads) {
            Object[] values = new Object[arguments.size()];
            try {
                for (int i = 0; i < values.length; i++) {
                    values[i] = convert(arguments.get(i), method.getParameterTypes()[i]);
                }
            } catch (IllegalStateException misfit) {
                if (String.valueOf(misfit.getMessage()).contains("is closed")) {
                    throw misfit;
                }
                continue;
            }
            method.setAccessible(true);
            return method.invoke(receiver, values);
        }
        throw new NoSuchMethodException(name);
    }

    private Object convert(JsonElement value, Class<?> type) throws ReflectiveOperationException {
        if (value.isJsonNull() && !type.isPrimitive()) {
            return null;
        } else if (type == NDManager.class) {
            return manager;
        } else if (type == NDArray.class) {
            return array(value);
        } else if (type == NDList.class) {
            return new NDList((NDArray[]) convert(value, NDArray[].class));
        } else if (type == Shape.class) {
            return new Shape((long[]) convert(value, long[].class));
        } else if (type.isArray()) {
            JsonArray items = value.getAsJsonArray();
            Object array = Array.newInstance(type.getComponentType(), items.size());
            for (int i = 0; i < items.size(); i++) {
                Array.set(array, i, convert(items.get(i), type.getComponentType()));
            }
            return array;
        } else if (type == NDIndex.class && has(value, "index")) {
            JsonObject index = value.getAsJsonObject();
            return new NDIndex(
                    index.get("index").getAsString(),
                    (Object[]) convert(index.get("arrays"), NDArray[].class));
        } else if (has(value, "options")) {
            Object options = type.getField("DEFAULT").get(null);
            for (Map.Entry<String, JsonElement> step :
                    value.getAsJsonObject().getAsJsonObject("options").entrySet()) {
                options =
                        invoke(
                                type,
                                options,
                                step.getKey(),
                                step.getValue().getAsJsonArray().asList());
            }
            return options;
        }
        return scalar(value.getAsJsonPrimitive(), MethodType.methodType(type).wrap().returnType());
    }

    private static Object scalar(JsonPrimitive value, Class<?> type) {
        if (value.isString() && type.isEnum()) {
            return constant(type, value.getAsString());
        }
        boolean whole = value.getAsString().matches("-?\\d+");
        Map<Class<?>, Supplier<Object>> fitting =
                value.isString()
                        ? Map.of(String.class, value::getAsString)
                        : value.isBoolean()
                                ? Map.of(Boolean.class, value::getAsBoolean)
                                : whole
                                        ? Map.of(
                                                Integer.class,
                                                value::getAsInt,
                                                Long.class,
                                                value::getAsLong,
                                                Number.class,
                                                value::getAsLong)
                                        : Map.of(
                                                Float.class,
                                                value::getAsFloat,
                                                Double.class,
                                                value::getAsDouble,
                                                Number.class,
                                                value::getAsDouble);
        if (!fitting.containsKey(type)) {
            throw MISFIT;
        }
        return fitting.get(type).get();
    }

    static <T> T constant(Class<T> type, String name) {
        return Arrays.stream(type.getEnumConstants())
                .filter(
                        each ->
                                ((Enum<?>) each)
                                        .name()
                                        .equalsIgnoreCase(name.equals("bool") ? "boolean" : name))
                .findFirst()
                .orElseThrow();
    }

    static boolean has(JsonElement value, String key) {
        return value.isJsonObject() && value.getAsJsonObject().has(key);
    }

    private NDArray array(JsonElement value) {
        if (!has(value, "array")) {
            throw MISFIT;
        }
        return arrays.apply(value.getAsJsonObject());
    }
}
