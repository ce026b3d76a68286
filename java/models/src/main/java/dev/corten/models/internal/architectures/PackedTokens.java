package dev.corten.models.internal.architectures;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;

/**
 * The real tokens of a padded batch, end to end.
 *
 * @param padded the shape of the batch
 * @param places each token's row-major index in the batch
 * @param lengths the number of real tokens in each sequence
 */
record PackedTokens(
        Shape padded, long[] ids, long[] types, long[] positions, long[] places, int[] lengths) {

    private static final List<String> INPUT_NAMES = TokenModel.INPUT_NAMES;

    private static final List<String> ROLES = List.of("token ids", "attention mask", "token types");

    static PackedTokens from(NDList given, TokenLimits limits) {
        if (given.isEmpty() || given.size() > INPUT_NAMES.size()) {
            throw new IllegalArgumentException(
                    "the model takes token ids, then an attention mask and token types, but got "
                            + given.size()
                            + " arrays");
        }
        NDList inputs = inOrder(given);
        Shape shape = inputs.head().getShape();
        if (shape.dimension() < 1 || shape.dimension() > 2) {
            throw new IllegalArgumentException(
                    "token ids must be (batch, tokens) or (tokens), not " + shape);
        }
        long[][] values = read(inputs);
        long[] allIds = values[0];
        long[] mask = values[1];
        long[] allTypes = values[2];
        long[] places = realPlaces(allIds.length, mask);
        long[] allPositions = limits.number(allIds, shape.tail());
        int count = places.length;
        int[] lengths = new int[shape.dimension() == 1 ? 1 : (int) shape.head()];
        PackedTokens tokens =
                new PackedTokens(
                        shape, new long[count], new long[count], new long[count], places, lengths);
        int width = (int) shape.tail();
        for (int i = 0; i < count; i++) {
            int place = (int) places[i];
            tokens.ids[i] = limits.id(allIds[place]);
            tokens.types[i] = allTypes == null ? 0 : limits.type(allTypes[place]);
            tokens.positions[i] = limits.position(allPositions[place]);
            lengths[place / width]++;
        }
        return tokens;
    }

    private static long[] realPlaces(int size, long[] mask) {
        long[] places = new long[size];
        int count = 0;
        for (int place = 0; place < size; place++) {
            if (mask == null || mask[place] != 0) {
                places[count++] = place;
            }
        }
        return Arrays.copyOf(places, count);
    }

    /** Inputs that all carry Hugging Face's names go by them, and any others by position. */
    private static NDList inOrder(NDList given) {
        if (!given.stream()
                .map(NDArray::getName)
                .allMatch(name -> name != null && INPUT_NAMES.contains(name))) {
            return given;
        }
        NDList ordered = new NDList(INPUT_NAMES.stream().map(given::get).toList());
        if (ordered.head() == null
                || ordered.stream().filter(Objects::nonNull).count() < given.size()) {
            throw new IllegalArgumentException(
                    "the model needs input_ids and no name twice, but got "
                            + given.stream().map(NDArray::getName).toList());
        }
        return ordered;
    }

    /** Gives null for an input that was left out. */
    private static long[][] read(NDList inputs) {
        Shape shape = inputs.head().getShape();
        long[][] values = new long[ROLES.size()][];
        for (int at = 0; at < inputs.size(); at++) {
            NDArray input = inputs.get(at);
            if (input == null) {
                continue;
            }
            if (!input.getShape().equals(shape)) {
                throw new IllegalArgumentException(
                        "the shape of the "
                                + ROLES.get(at)
                                + " is "
                                + input.getShape()
                                + ", but that of the token ids is "
                                + shape);
            }
            if (input.getDataType() == DataType.INT64 && input.getDevice().equals(Device.cpu())) {
                values[at] = input.toLongArray();
            }
        }
        int[] others =
                IntStream.range(0, inputs.size())
                        .filter(at -> inputs.get(at) != null && values[at] == null)
                        .toArray();
        if (others.length > 0) {
            readTogether(inputs, others, values);
        }
        return values;
    }

    /** Converts the given inputs and reads them at once, since each read waits for a GPU. */
    private static void readTogether(NDList inputs, int[] given, long[][] values) {
        NDArray ids = inputs.head();
        long[] joined;
        try (NDManager temporaries = ids.getManager().newSubManager()) {
            NDList rows = new NDList();
            NDList faults = new NDList();
            for (int at : given) {
                NDArray flat = inputs.get(at).flatten();
                flat.attach(temporaries);
                flat = flat.toDevice(ids.getDevice(), false);
                NDArray longs = flat.toType(DataType.INT64, false);
                rows.add(longs);
                faults.add(
                        longs == flat
                                ? temporaries.create(new long[1])
                                : longs.neq(flat).sum().reshape(1));
            }
            joined = NDArrays.concat(rows.addAll(faults)).toLongArray();
        }
        int size = (int) ids.size();
        for (int row = 0; row < given.length; row++) {
            if (joined[given.length * size + row] != 0) {
                throw new IllegalArgumentException(
                        "the " + ROLES.get(given[row]) + " must hold whole numbers");
            }
            values[given[row]] = Arrays.copyOfRange(joined, row * size, (row + 1) * size);
        }
    }

    /** The index of each sequence's first token. */
    long[] starts() {
        long[] starts = new long[lengths.length];
        for (int row = 0, next = 0; row < lengths.length; next += lengths[row++]) {
            if (lengths[row] == 0) {
                throw new IllegalArgumentException("sequence " + row + " has no token to classify");
            }
            starts[row] = next;
        }
        return starts;
    }

    /** Returns one row per token of the padded batch, with zeros for padding. */
    NDArray unpack(NDArray rows) {
        long width = rows.getShape().tail();
        NDArray all = rows;
        if (places.length < padded.size()) {
            all = rows.getManager().zeros(new Shape(padded.size(), width), rows.getDataType());
            all.set(new NDIndex("{}", rows.getManager().create(places)), rows);
        }
        return all.reshape(padded.add(width));
    }
}
