package dev.corten.internal.training;

import ai.djl.engine.EngineException;

import java.lang.reflect.Field;
import java.lang.reflect.InaccessibleObjectException;

/**
 * Reaches the state of training, for which DJL has no accessors. Its jar is an automatic module, so
 * it is open on the module path too.
 */
final class PrivateFields {

    private PrivateFields() {}

    static <T> T get(Object owner, Class<?> declarer, String name) {
        return get(owner, find(declarer, name));
    }

    @SuppressWarnings("unchecked")
    static <T> T get(Object owner, Field field) {
        try {
            field.setAccessible(true);
            return (T) field.get(owner);
        } catch (IllegalAccessException | InaccessibleObjectException e) {
            throw new EngineException("cannot read " + field + ": " + e.getMessage(), e);
        }
    }

    static void set(Object owner, Class<?> declarer, String name, Object value) {
        Field field = find(declarer, name);
        try {
            field.setAccessible(true);
            field.set(owner, value);
        } catch (IllegalAccessException | InaccessibleObjectException e) {
            throw new EngineException("cannot write " + field + ": " + e.getMessage(), e);
        }
    }

    private static Field find(Class<?> declarer, String name) {
        try {
            return declarer.getDeclaredField(name);
        } catch (NoSuchFieldException e) {
            throw new EngineException(
                    "this release of DJL is not supported: " + declarer + " has no " + name, e);
        }
    }
}
