package dev.corten.internal;

/**
 * The natives of {@code native/bindings/src/java/text.rs}. They are bound when {@link Native}
 * loads.
 *
 * <p>Tokens come as one row after another: the length, and then that many ids, token types, indices
 * of texts or -1, starts and ends.
 */
public final class NativeText {

    private NativeText() {}

    /** A damaged file is an EngineException, and a lacking feature an IllegalArgumentException. */
    public static native long newTokenizer(
            String[] names, byte[][] contents, String overrides, boolean lowercases);

    /** The second texts may be null. */
    public static native long[] encode(
            long tokenizer, String[] firsts, String[] seconds, long limit);

    public static native long[] encodeWindows(
            long tokenizer, String[] questionAndContext, long limit, long overlap);

    public static native String decode(long tokenizer, long[] ids, boolean skipsSpecial);

    public static native String piece(long tokenizer, long id);

    public static native String join(long tokenizer, String[] pieces);

    public static native boolean marksInnerPieces(long tokenizer);

    public static native boolean padsStarts(long tokenizer);

    /** Returns -1 if no token has the role. */
    public static native long specialId(long tokenizer, String role);

    public static native String describe(long tokenizer);
}
