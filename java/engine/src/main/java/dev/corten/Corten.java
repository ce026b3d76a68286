package dev.corten;

import ai.djl.Device;
import ai.djl.ndarray.NDManager;

import dev.corten.internal.CollectingManager;
import dev.corten.internal.Devices;
import dev.corten.internal.MemoryReport;
import dev.corten.internal.Native;
import dev.corten.internal.Sites;

import java.io.PrintStream;
import java.util.List;
import java.util.Map;

/** Settings and statistics of the whole engine. */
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

    /** Returns the native memory of each device. */
    public static Map<Device, MemoryStatistics> memory() {
        return Map.of(Device.cpu(), memory(Device.cpu()));
    }

    /** Returns the native memory of one device. */
    public static MemoryStatistics memory(Device device) {
        Devices.checked(device);
        return new MemoryStatistics(
                Native.liveArrays(),
                Native.liveBytes(),
                Native.cachedBytes(),
                Native.peakBytes(),
                Native.memoryLimit());
    }

    /**
     * Makes an allocation on the device throw {@link EngineException} if live bytes would pass the
     * limit. The device's whole memory is the default, and the most that takes effect.
     */
    public static void setMemoryLimit(Device device, long bytes) {
        Devices.checked(device);
        Native.setMemoryLimit(bytes);
    }

    /** Returns cached buffers and packed weights to the system. */
    public static void releaseCache() {
        Native.releaseCache();
    }

    /** Lowers each device's peak to its live bytes. */
    public static void resetPeakMemory() {
        Native.resetPeak();
    }

    /**
     * Returns a base manager that also frees each array once Java can no longer reach it, and
     * prompts a garbage collection when native memory grows. Its sub-managers do the same.
     */
    public static NDManager newCollectingManager() {
        return newCollectingManager(null);
    }

    /** Like {@link #newCollectingManager()}, on a device. */
    public static NDManager newCollectingManager(Device device) {
        return CollectingManager.create(device);
    }

    /**
     * Runs the garbage collector, and frees the unreachable arrays that are detached or in a
     * collecting manager.
     */
    public static void collect() {
        CollectingManager.collect();
    }

    /**
     * Records where later arrays are created and closed, for {@link #printMemory} and for the error
     * that a closed array throws. It costs microseconds for each array.
     */
    public static void setMemoryDebugging(boolean on) {
        // Loads the library first, so that its start-up settings cannot undo this.
        Native.version();
        Sites.setRecording(on);
    }

    /** Prints live memory, grouped by the place of creation where that was recorded. */
    public static void printMemory(PrintStream out) {
        out.print(MemoryReport.write());
    }

    /** Forgets the last profile, and from now on times each operation of every thread. */
    public static void startProfile() {
        Native.startProfile();
    }

    /** Stops timing operations, and keeps the profile for {@link #printProfile}. */
    public static void stopProfile() {
        Native.stopProfile();
    }

    /** Prints each operation's calls and time, slowest first, with its costliest operands. */
    public static void printProfile(PrintStream out) {
        out.print(Native.profileReport());
    }
}
