package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.training.GradientCollector;

/** Records the thread that opened it, until it is closed or unreachable. */
final class CortenGradientCollector implements GradientCollector {

    private final NativeObject collector =
            new NativeObject("the gradient collector", Native.openCollector());

    @Override
    public void backward(NDArray target) {
        collector.use(own -> Calls.update(h -> Native.backward(own, h[0]), target));
    }

    @Override
    public void zeroGradients() {
        Native.zeroGradients();
    }

    @Override
    public void close() {
        collector.close();
    }
}
