package dev.corten;

/** What {@link Ops#pad} fills with. Each example pads {@code a b c} by two on the left. */
public enum PadMode {
    /** {@code 0 0 a b c} */
    CONSTANT,
    /** {@code a a a b c} */
    EDGE,
    /** {@code c b a b c} */
    REFLECT,
    /** {@code b a a b c} */
    SYMMETRIC,
    /** {@code b c a b c} */
    WRAP
}
