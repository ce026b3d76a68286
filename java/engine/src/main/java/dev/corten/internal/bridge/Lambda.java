package dev.corten.internal.bridge;

/** A Java function, as natives call it. */
public interface Lambda {

    /** The native closes all these handles afterwards, those of the results too. */
    long[] call(long[] arguments);
}
