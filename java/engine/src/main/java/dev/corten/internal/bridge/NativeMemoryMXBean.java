package dev.corten.internal.bridge;

/** One device's {@link MemoryStatistics} for JMX, which needs this interface to be public. */
public interface NativeMemoryMXBean {

    long getLiveArrays();

    long getLiveBytes();

    long getCachedBytes();

    long getPeakBytes();

    long getLimitBytes();

    void setLimitBytes(long bytes);

    void releaseCache();

    void resetPeak();

    String report();
}
