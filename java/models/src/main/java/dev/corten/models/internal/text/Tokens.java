package dev.corten.models.internal.text;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.bridge.Codes;
import dev.corten.models.internal.architectures.TokenModel;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The tokens of a text or a pair.
 *
 * @param texts 0 or 1 for the text that a token is from, and -1 for those put around them
 * @param starts where each token starts in its text, as an index of a {@code String}
 */
public record Tokens(long[] ids, long[] types, long[] texts, long[] starts, long[] ends) {

    static List<Tokens> unpack(long[] packed) {
        List<Tokens> rows = new ArrayList<>();
        for (int at = 0; at < packed.length; ) {
            int length = (int) packed[at++];
            long[][] columns = new long[Codes.TOKEN_COLUMNS][];
            for (int column = 0; column < Codes.TOKEN_COLUMNS; column++, at += length) {
                columns[column] = Arrays.copyOfRange(packed, at, at + length);
            }
            rows.add(new Tokens(columns[0], columns[1], columns[2], columns[3], columns[4]));
        }
        return rows;
    }

    public int length() {
        return ids.length;
    }

    /** Returns a model's three named inputs. */
    static NDList batch(NDManager manager, List<Tokens> rows, long padding, boolean padsStarts) {
        int longest = Math.max(1, rows.stream().mapToInt(Tokens::length).max().orElse(0));
        long[][] inputs = new long[3][Math.multiplyExact(rows.size(), longest)];
        Arrays.fill(inputs[0], padding);
        for (int row = 0; row < rows.size(); row++) {
            Tokens tokens = rows.get(row);
            int first = row * longest + (padsStarts ? longest - tokens.length() : 0);
            System.arraycopy(tokens.ids, 0, inputs[0], first, tokens.length());
            Arrays.fill(inputs[1], first, first + tokens.length(), 1);
            System.arraycopy(tokens.types, 0, inputs[2], first, tokens.length());
        }
        NDList named = new NDList();
        for (long[] input : inputs) {
            NDArray array = manager.create(input, new Shape(rows.size(), longest));
            array.setName(TokenModel.INPUT_NAMES.get(named.size()));
            named.add(array);
        }
        return named;
    }
}
