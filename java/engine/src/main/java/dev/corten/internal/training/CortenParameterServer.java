package dev.corten.internal.training;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterServer;
import ai.djl.training.optimizer.Optimizer;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.CortenNDArray;
import dev.corten.internal.bridge.Codes.DType;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;

import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Updates one copy of a parameter, and hands the result to the other devices. DJL's own server
 * updates each, which counts a step once for every device and lets the copies drift apart.
 *
 * <p>It does not copy a gradient, and it closes whatever an optimizer makes from one: Adagrad
 * leaves a sparse copy open at every step.
 */
public final class CortenParameterServer implements ParameterServer {

    private final Optimizer optimizer;

    /** The model's own array of each parameter. */
    private final Map<String, NDArray> originals = new ConcurrentHashMap<>();

    public CortenParameterServer(Optimizer optimizer) {
        this.optimizer = optimizer;
    }

    Optimizer optimizer() {
        return optimizer;
    }

    @Override
    public void init(String parameterId, NDArray[] values) {
        originals.put(parameterId, values[0]);
    }

    /** Whether the copies were made from the parameter's present array. */
    boolean serves(Parameter parameter) {
        return originals.get(parameter.getId()) == parameter.getArray();
    }

    /** After the model's arrays have changed in place. */
    void forgetCopies() {
        originals.clear();
    }

    /** The model's own array if that is among the copies, so that a write to it reaches all. */
    NDArray leading(String parameterId, NDArray[] copies) {
        NDArray original = originals.get(parameterId);
        for (NDArray copy : copies) {
            if (copy == original) {
                return copy;
            }
        }
        return copies[0];
    }

    @Override
    public void update(String parameterId, NDArray[] gradients, NDArray[] copies) {
        NDArray weight = leading(parameterId, copies);
        try (NDManager temporaries = weight.getManager().newSubManager()) {
            optimizer.update(
                    parameterId, weight, beside(weight, sum(gradients, temporaries), temporaries));
        }
        for (NDArray copy : copies) {
            if (copy != weight) {
                overwrite(copy, weight);
            }
        }
    }

    /** Like a step, this is not recorded, and clears the weight's gradient. */
    static void overwrite(NDArray weight, NDArray values) {
        Calls.update(h -> Native.overwriteWeight(h[0], h[1]), weight, values);
    }

    /** A value of its own, since the update clears the gradient that it came from. */
    private static NDArray sum(NDArray[] gradients, NDManager owner) {
        if (gradients.length == 1) {
            return Calls.array(owner, h -> Native.share(h[0]), gradients[0]);
        }
        DataType type = gradients[0].getDataType();
        DType wide = DataTypes.toNative(DataTypes.isNarrowFloat(type) ? DataType.FLOAT32 : type);
        NDArray total = Calls.array(owner, h -> Native.toType(h[0], wide), gradients[0]);
        Arrays.stream(gradients).skip(1).forEach(term -> total.addi(beside(total, term, owner)));
        return total;
    }

    private static NDArray beside(NDArray other, NDArray array, NDManager owner) {
        int device = Devices.code(other.getDevice());
        return device == Devices.code(array.getDevice())
                ? array
                : Calls.array(owner, h -> Native.toDevice(h[0], device), array);
    }

    /** A model that is done training needs no float32 copies. */
    @Override
    public void close() {
        for (NDArray original : originals.values()) {
            if (original instanceof CortenNDArray own) {
                own.setFloat32Copy(null);
            }
        }
    }
}
