package dev.corten.models.internal.architectures;

/**
 * What a model's inputs may hold.
 *
 * @param types 0 for a model that has no use for token types
 * @param firstPosition 0, or one past the padding token where positions skip that token, as
 *     RoBERTa's do
 */
public record TokenLimits(int vocabulary, int types, int positions, int firstPosition) {

    int maxTokens() {
        return positions - firstPosition;
    }

    long id(long value) {
        return below(vocabulary, value, "token id", "vocab_size");
    }

    long type(long value) {
        return types == 0 ? 0 : below(types, value, "token type", "type_vocab_size");
    }

    long position(long value) {
        return below(positions, value, "position", "max_position_embeddings");
    }

    /** The position of each token in rows of this length. */
    long[] number(long[] ids, long length) {
        long[] numbers = new long[ids.length];
        long next = 0;
        for (int place = 0; place < ids.length; place++) {
            next = place % length == 0 ? firstPosition : next;
            numbers[place] =
                    firstPosition > 0 && ids[place] == firstPosition - 1 ? ids[place] : next++;
        }
        return numbers;
    }

    private static long below(int limit, long value, String role, String setting) {
        if (value < 0 || value >= limit) {
            throw new IllegalArgumentException(
                    role
                            + " "
                            + value
                            + " is out of range: the model's "
                            + setting
                            + " is "
                            + limit);
        }
        return value;
    }
}
