package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.index.dim.NDIndexAll;
import ai.djl.ndarray.index.dim.NDIndexBooleans;
import ai.djl.ndarray.index.dim.NDIndexElement;
import ai.djl.ndarray.index.dim.NDIndexFixed;
import ai.djl.ndarray.index.dim.NDIndexNull;
import ai.djl.ndarray.index.dim.NDIndexPick;
import ai.djl.ndarray.index.dim.NDIndexSlice;
import ai.djl.ndarray.index.dim.NDIndexTake;

import dev.corten.internal.bridge.Codes;
import dev.corten.internal.bridge.Codes.IndexKind;
import dev.corten.internal.bridge.Codes.ReduceOp;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Numbers;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;

/**
 * An {@link NDIndex} as the natives take it: a few numbers per item, of which the first is its
 * kind.
 */
public final class EncodedIndex {

    /** The array being indexed and the values being written come before the index's own arrays. */
    private static final int FIRST_INDEX_OPERAND = 2;

    private static final int MOST_KEPT = 256;
    private static final int LONGEST_KEPT = 64;
    private static final Map<String, EncodedIndex> KEPT = new ConcurrentHashMap<>();

    private final long[] items;
    private final List<NDArray> arrays = new ArrayList<>();

    public EncodedIndex(NDIndex index) {
        List<long[]> encoded = new ArrayList<>();
        for (NDIndexElement element : index.getIndices()) {
            encoded.add(encode(element));
        }
        if (index.getEllipsisIndex() >= 0) {
            encoded.add(index.getEllipsisIndex(), new long[] {IndexKind.ELLIPSIS.ordinal()});
        }
        items = new long[Codes.INDEX_ITEM_LEN * encoded.size()];
        for (int i = 0; i < encoded.size(); i++) {
            System.arraycopy(
                    encoded.get(i), 0, items, Codes.INDEX_ITEM_LEN * i, encoded.get(i).length);
        }
    }

    /**
     * DJL takes several times as long to parse a text as the view does, so constant ones are kept.
     */
    static EncodedIndex parsed(String text, Object... arguments) {
        if (arguments.length > 0 || text.length() > LONGEST_KEPT) {
            return new EncodedIndex(new NDIndex(text, arguments));
        }
        EncodedIndex known = KEPT.get(text);
        if (known == null) {
            known = new EncodedIndex(new NDIndex(text));
            if (KEPT.size() >= MOST_KEPT) {
                KEPT.clear();
            }
            KEPT.put(text, known);
        }
        return known;
    }

    private long[] encode(NDIndexElement element) {
        if (element instanceof NDIndexFixed fixed) {
            return new long[] {IndexKind.AT.ordinal(), fixed.getIndex()};
        } else if (element instanceof NDIndexAll) {
            return slice(null, null, 1);
        } else if (element instanceof NDIndexSlice slice) {
            return slice(
                    slice.getMin(),
                    slice.getMax(),
                    Objects.requireNonNullElse(slice.getStep(), 1L));
        } else if (element instanceof NDIndexNull) {
            return new long[] {IndexKind.NEW_AXIS.ordinal()};
        } else if (element instanceof NDIndexBooleans mask) {
            return array(IndexKind.ARRAY, mask.getIndex());
        } else if (element instanceof NDIndexTake take) {
            return array(IndexKind.ARRAY, take.getIndex());
        } else if (element instanceof NDIndexPick pick) {
            return array(IndexKind.PICK, pick.getIndex());
        }
        throw new IllegalArgumentException(
                "unknown kind of index: " + element.getClass().getName());
    }

    /** A missing bound is one that lies beyond the end, since bounds are clamped. */
    private static long[] slice(Long start, Long stop, long step) {
        long first = step > 0 ? Long.MIN_VALUE : Long.MAX_VALUE;
        return new long[] {
            IndexKind.SLICE.ordinal(),
            start == null ? first : start,
            stop == null ? ~first : stop,
            step
        };
    }

    private long[] array(IndexKind kind, NDArray array) {
        arrays.add(array);
        return new long[] {kind.ordinal(), FIRST_INDEX_OPERAND + arrays.size() - 1};
    }

    public NDArray get(NDManager manager, NDArray source) {
        return Calls.moved(manager, h -> Native.get(h[0], withHandles(h)), operands(source, null));
    }

    /** Writes the values, or folds them in unless the fold is null. */
    public void set(NDArray target, NDArray values, ReduceOp fold) {
        Calls.update(
                h -> Native.set(h[0], withHandles(h), h[1], false, 0, fold),
                operands(target, Calls.required(values)));
    }

    public void set(NDArray target, Number value, ReduceOp fold) {
        Calls.update(
                h ->
                        Native.set(
                                h[0],
                                withHandles(h),
                                0,
                                Numbers.isDouble(value),
                                Numbers.bits(value),
                                fold),
                operands(target, null));
    }

    /** Returns a copy with the values written, or folded in unless the fold is null. */
    public NDArray updated(NDArray source, NDArray values, ReduceOp fold) {
        return Calls.array(
                h -> Native.updatedAt(h[0], withHandles(h), h[1], false, 0, fold),
                operands(source, Calls.required(values)));
    }

    public NDArray updated(NDArray source, Number value, ReduceOp fold) {
        return Calls.array(
                h ->
                        Native.updatedAt(
                                h[0],
                                withHandles(h),
                                0,
                                Numbers.isDouble(value),
                                Numbers.bits(value),
                                fold),
                operands(source, null));
    }

    public NDArray divided(NDArray source, NDArray divisors) {
        return Calls.array(
                h -> Native.dividedAt(h[0], withHandles(h), h[1], false, 0),
                operands(source, Calls.required(divisors)));
    }

    public NDArray divided(NDArray source, Number divisor) {
        return Calls.array(
                h ->
                        Native.dividedAt(
                                h[0],
                                withHandles(h),
                                0,
                                Numbers.isDouble(divisor),
                                Numbers.bits(divisor)),
                operands(source, null));
    }

    private NDArray[] operands(NDArray array, NDArray values) {
        NDArray[] operands =
                Arrays.copyOf(new NDArray[] {array, values}, FIRST_INDEX_OPERAND + arrays.size());
        for (int at = 0; at < arrays.size(); at++) {
            operands[FIRST_INDEX_OPERAND + at] = arrays.get(at);
        }
        return operands;
    }

    private long[] withHandles(long[] handles) {
        long[] resolved = items.clone();
        for (int i = 0; i < items.length; i += Codes.INDEX_ITEM_LEN) {
            if (items[i] == IndexKind.ARRAY.ordinal() || items[i] == IndexKind.PICK.ordinal()) {
                resolved[i + 1] = handles[(int) items[i + 1]];
            }
        }
        return resolved;
    }
}
