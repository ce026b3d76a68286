package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;

/** The debug strings of {@link NDArray}. DJL's own fail on some data types. */
interface PrintingMethods extends NDArray {

    /** The text of the elements at rising row-major positions. */
    String[] cells(long[] positions);

    @Override
    default String toDebugString() {
        return Printer.NUMPY.print(this, true);
    }

    @Override
    default String toDebugString(boolean withContent) {
        return Printer.NUMPY.print(this, withContent);
    }

    @Override
    default String toDebugString(
            int maxSize, int maxDepth, int maxRows, int maxColumns, boolean withContent) {
        return new Printer(maxSize, maxDepth, maxRows, maxColumns).print(this, withContent);
    }
}
