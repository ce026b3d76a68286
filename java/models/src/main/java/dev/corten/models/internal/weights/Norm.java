package dev.corten.models.internal.weights;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.Ops;

/**
 * A layer norm or an RMS norm of the last axis.
 *
 * @param shift null for none
 * @param addsOne whether the weight is the scale less one, as Gemma's is
 */
public record Norm(Weight scale, Weight shift, boolean centres, boolean addsOne, double epsilon) {

    /** May leave a temporary with the owner. */
    public NDArray factors(Pass pass, NDManager owner) {
        NDArray own = scale.value(pass);
        return addsOne ? owner.create(1f).add(own) : own;
    }

    public NDArray apply(Pass pass, NDArray x) {
        return centres
                ? Ops.layerNorm(
                        x,
                        factors(pass, x.getManager()),
                        shift == null ? null : shift.value(pass),
                        epsilon)
                : Ops.rmsNorm(x, factors(pass, x.getManager()), epsilon);
    }
}
