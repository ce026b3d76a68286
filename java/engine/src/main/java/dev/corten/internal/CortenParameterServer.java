package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.training.ParameterServer;
import ai.djl.training.optimizer.Optimizer;

import java.util.Arrays;

/**
 * Unlike DJL's own server, this does not copy a gradient, and it closes whatever an optimizer makes
 * from one: Adagrad leaves a sparse copy open at every step.
 */
final class CortenParameterServer implements ParameterServer {

    private final Optimizer optimizer;

    CortenParameterServer(Optimizer optimizer) {
        this.optimizer = optimizer;
    }

    @Override
    public void init(String parameterId, NDArray[] values) {}

    @Override
    public void update(String parameterId, NDArray[] gradients, NDArray[] copies) {
        try (NDManager temporaries = copies[0].getManager().newSubManager()) {
            // A value of its own, since the first update clears the gradient that it came from.
            NDArray total = Calls.array(temporaries, h -> Native.share(h[0]), gradients[0]);
            Arrays.stream(gradients)
                    .skip(1)
                    .forEach(gradient -> total.addi(beside(total, gradient, temporaries)));
            for (NDArray weight : copies) {
                optimizer.update(parameterId, weight, beside(weight, total, temporaries));
            }
        }
    }

    private static NDArray beside(NDArray other, NDArray array, NDManager owner) {
        int device = Devices.code(other.getDevice());
        return device == Devices.code(array.getDevice())
                ? array
                : Calls.array(owner, h -> Native.toDevice(h[0], device), array);
    }

    @Override
    public void close() {}
}
