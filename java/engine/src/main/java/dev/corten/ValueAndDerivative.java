package dev.corten;

import ai.djl.ndarray.NDResource;

/**
 * What a function returned, with a derivative of it. Closing this closes both.
 *
 * @param <V> an array or a list
 * @param <D> an array or a list
 * @param value the function's result
 * @param derivative the gradient from {@code valueAndGrad}, or the tangent from {@code jvp}
 */
public record ValueAndDerivative<V extends NDResource, D extends NDResource>(V value, D derivative)
        implements AutoCloseable {

    @Override
    public void close() {
        value.close();
        derivative.close();
    }
}
