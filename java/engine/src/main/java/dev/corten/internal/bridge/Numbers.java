package dev.corten.internal.bridge;

import java.math.BigInteger;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/** How a {@link Number} crosses JNI: as a long's or a double's bits, and a flag that says which. */
public final class Numbers {

    private Numbers() {}

    public static boolean isDouble(Number n) {
        if (n instanceof BigInteger big && big.bitLength() >= Long.SIZE) {
            throw new IllegalArgumentException(
                    n + " does not fit in a long, and a double would round it");
        }
        return !(n instanceof Integer
                || n instanceof Long
                || n instanceof Short
                || n instanceof Byte
                || n instanceof AtomicInteger
                || n instanceof AtomicLong
                || n instanceof BigInteger);
    }

    public static long bits(Number n) {
        return isDouble(n) ? Double.doubleToRawLongBits(n.doubleValue()) : n.longValue();
    }
}
