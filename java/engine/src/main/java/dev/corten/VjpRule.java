package dev.corten;

/**
 * A derivative for {@link Transforms#customVjp}.
 *
 * @param <T> an array or a list
 */
@FunctionalInterface
public interface VjpRule<T> {

    /**
     * Returns the cotangent of the argument, or of each argument, where null means zero. Forward
     * mode works too if this is linear in the cotangent.
     */
    T apply(T argument, T result, T cotangent);
}
