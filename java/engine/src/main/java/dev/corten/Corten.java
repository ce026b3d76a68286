package dev.corten;

import dev.corten.internal.Native;

import java.util.List;

/** Settings that hold for the whole process. */
public final class Corten {

    /** The name that DJL knows this engine by. */
    public static final String ENGINE_NAME = "Corten";

    private Corten() {}

    /** Returns the version of the native library. */
    public static String version() {
        return Native.version();
    }

    /** Returns the most threads that one operation uses, the caller's included. */
    public static int threads() {
        return Native.threads();
    }

    /** Limits the threads of each operation. The default is the number of cores available. */
    public static void setThreads(int threads) {
        Native.setThreads(threads);
    }

    /** Returns the instruction set in use: avx512, avx2, neon or portable. */
    public static String instructionSet() {
        return Native.instructionSet();
    }

    /** Returns the instruction sets that this CPU has, fastest first. */
    public static List<String> instructionSets() {
        return List.of(Native.instructionSets());
    }

    /** Makes later operations use one of {@link #instructionSets()}. */
    public static void setInstructionSet(String name) {
        Native.setInstructionSet(name);
    }
}
