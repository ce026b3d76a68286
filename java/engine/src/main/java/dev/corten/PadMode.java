package dev.corten;

import dev.corten.internal.bridge.Codes.PadKind;

/** What {@link Ops#pad} fills with. Each example pads {@code a b c} by two on the left. */
public enum PadMode {
    /** {@code 0 0 a b c} */
    CONSTANT(PadKind.CONSTANT),
    /** {@code a a a b c} */
    EDGE(PadKind.EDGE),
    /** {@code c b a b c} */
    REFLECT(PadKind.REFLECT),
    /** {@code b a a b c} */
    SYMMETRIC(PadKind.SYMMETRIC),
    /** {@code b c a b c} */
    WRAP(PadKind.WRAP);

    final PadKind kind;

    PadMode(PadKind kind) {
        this.kind = kind;
    }
}
