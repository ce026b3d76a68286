package dev.corten.internal.arrays;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.internal.NDArrayEx;

/** Every operation of {@link NDArray}, by family. */
interface ArrayMethods
        extends ElementwiseMethods,
                FourierMethods,
                IndexingMethods,
                OrderMethods,
                PrintingMethods,
                ProductMethods,
                ReductionMethods,
                ShapeMethods,
                TransferMethods {

    @Override
    default Device getDevice() {
        return Device.cpu();
    }

    @Override
    default NDArrayEx getNDArrayInternal() {
        return new CortenNDArrayEx(this);
    }
}
