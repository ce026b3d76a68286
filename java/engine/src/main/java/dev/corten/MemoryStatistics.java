package dev.corten;

/**
 * The native memory of one device. The CPU's includes a few hundred bytes for every array, beyond
 * the first 64 KiB of those.
 *
 * @param liveArrays open arrays on all devices, with pullbacks, compiled functions and gradient
 *     collectors
 * @param liveBytes held by arrays, gradient records and packed weights; views share their buffers
 * @param cachedBytes freed, and kept for reuse
 * @param peakBytes the most live bytes since the start or the last reset
 * @param limitBytes the most live bytes that are allowed
 */
public record MemoryStatistics(
        long liveArrays, long liveBytes, long cachedBytes, long peakBytes, long limitBytes) {}
