package dev.corten.internal.training;

import ai.djl.util.RandomUtils;

import dev.corten.internal.bridge.Native;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.nio.ByteBuffer;

/**
 * Where the process's random numbers stand.
 *
 * @param seed of the native generator, which dropout draws from
 * @param draws since that seed
 * @param shuffleSeed makes DJL's generator, which shuffles datasets, go on as it would now
 */
record RandomState(long seed, long draws, long shuffleSeed) {

    /** What {@link java.util.Random#setSeed} is specified to mix a seed with. */
    private static final long SCRAMBLER = 0x5DEECE66DL;

    /** Draws nothing, so that taking a checkpoint does not change a run. */
    static RandomState now() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
            out.writeObject(RandomUtils.RANDOM);
        }
        // Only the serialized form shows the state. It ends with that and a one-byte marker.
        long state = ByteBuffer.wrap(bytes.toByteArray()).getLong(bytes.size() - 1 - Long.BYTES);
        long[] own = Native.randomState();
        return new RandomState(own[0], own[1], state ^ SCRAMBLER);
    }

    void restore() {
        Native.setRandomState(seed, draws);
        RandomUtils.RANDOM.setSeed(shuffleSeed);
    }
}
