package dev.corten.internal.arrays;

import ai.djl.ndarray.types.Shape;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Lays an array out as NumPy does.
 *
 * @param maxSize arrays with more elements show only the ends of their axes
 * @param maxDepth arrays of higher rank show no elements
 * @param maxRows how many items an abbreviated axis shows, except the last
 * @param maxColumns how many elements an abbreviated last axis shows
 */
record Printer(int maxSize, int maxDepth, int maxRows, int maxColumns) {

    static final Printer NUMPY = new Printer(1000, Integer.MAX_VALUE, 6, 6);

    private static final int LINE_WIDTH = 75;

    /**
     * Many short axes escape abbreviation, and can still multiply to more text than memory holds.
     */
    private static final long MAX_CELLS = 1 << 20;

    /** Never throws: debuggers and loggers print arrays that may be closing. */
    String print(PrintingMethods array, boolean withContent) {
        try {
            String name = array.getName() == null ? "ND" : array.getName();
            String format = array.isSparse() ? " " + array.getSparseFormat().getType() : "";
            String header =
                    name
                            + ": "
                            + array.getShape()
                            + ' '
                            + array.getDevice()
                            + ' '
                            + array.getDataType()
                            + format
                            + (array.hasGradient() ? " hasGradient" : "");
            return withContent ? header + '\n' + contentOrReason(array) : header;
        } catch (RuntimeException e) {
            return "ND: " + e.getMessage();
        }
    }

    /** A traced array has a shape, but no values to show. */
    private String contentOrReason(PrintingMethods array) {
        try {
            return content(array);
        } catch (IllegalStateException e) {
            return e.getMessage();
        }
    }

    private String content(PrintingMethods array) {
        long[] shape = array.getShape().getShape();
        long size = array.size();
        long[] shown =
                IntStream.range(0, shape.length)
                        .mapToLong(
                                axis ->
                                        size <= maxSize
                                                ? shape[axis]
                                                : Math.min(
                                                        shape[axis],
                                                        Math.max(
                                                                1,
                                                                axis == shape.length - 1
                                                                        ? maxColumns
                                                                        : maxRows)))
                        .toArray();
        if (size == 0) {
            return "[]";
        }
        if (shape.length > maxDepth || new Shape(shown).size() > MAX_CELLS) {
            return "[...]";
        }
        long[] positions = {0};
        for (int axis = 0; axis < shape.length; axis++) {
            long length = shape[axis];
            long count = shown[axis];
            positions =
                    Arrays.stream(positions)
                            .flatMap(
                                    outer ->
                                            LongStream.range(0, count)
                                                    .map(
                                                            item ->
                                                                    outer * length
                                                                            + (item < headOf(count)
                                                                                    ? item
                                                                                    : length - count
                                                                                            + item)))
                            .toArray();
        }
        return nest(List.of(array.cells(positions)).iterator(), shape, shown, 0);
    }

    private static long headOf(long shown) {
        return (shown + 1) / 2;
    }

    private static String nest(Iterator<String> cells, long[] shape, long[] shown, int axis) {
        if (axis == shape.length) {
            return cells.next();
        }
        List<String> items = new ArrayList<>();
        for (int item = 0; item < shown[axis]; item++) {
            items.add(nest(cells, shape, shown, axis + 1));
        }
        if (shown[axis] < shape[axis]) {
            items.add((int) headOf(shown[axis]), "...");
        }
        int inner = shape.length - 1 - axis;
        return '['
                + (inner == 0
                        ? wrap(items, axis + 1)
                        : String.join(',' + "\n".repeat(inner) + " ".repeat(axis + 1), items))
                + ']';
    }

    /** Leaves room on every line for the closing brackets. */
    private static String wrap(List<String> items, int indent) {
        StringBuilder text = new StringBuilder(items.get(0));
        int column = indent + text.length();
        for (String item : items.subList(1, items.size())) {
            boolean fits = column + 2 + item.length() <= LINE_WIDTH - indent;
            text.append(fits ? ", " : ",\n" + " ".repeat(indent)).append(item);
            column = (fits ? column + 2 : indent) + item.length();
        }
        return text.toString();
    }
}
