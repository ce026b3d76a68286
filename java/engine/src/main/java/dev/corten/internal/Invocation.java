package dev.corten.internal;

import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDResource;
import ai.djl.util.PairList;

import dev.corten.Ops;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;

/**
 * {@link NDManager#invoke}: a method of {@link Ops} by name. The arrays come first, then the
 * parameters' values in order.
 */
final class Invocation {

    private Invocation() {}

    static NDList call(String name, List<NDArray> arrays, PairList<String, ?> params) {
        List<Object> arguments = new ArrayList<>(arrays);
        if (params != null) {
            arguments.addAll(params.values());
        }
        for (Method method : Ops.class.getMethods()) {
            if (method.getName().equals(name)
                    && NDResource.class.isAssignableFrom(method.getReturnType())) {
                Object result = tryCall(method, arguments.toArray());
                if (result != null) {
                    return new NDList(((NDResource) result).getResourceNDArrays());
                }
            }
        }
        throw new IllegalArgumentException(
                "invoke: Ops has no "
                        + name
                        + " that takes "
                        + arrays.size()
                        + " arrays and then "
                        + arguments.subList(arrays.size(), arguments.size()));
    }

    /** Returns null if the arguments do not fit. */
    private static Object tryCall(Method method, Object[] arguments) {
        try {
            return method.invoke(null, arguments);
        } catch (InvocationTargetException e) {
            throw e.getCause() instanceof RuntimeException cause
                    ? cause
                    : new EngineException(e.getCause());
        } catch (IllegalAccessException | IllegalArgumentException doesNotFit) {
            return null;
        }
    }
}
