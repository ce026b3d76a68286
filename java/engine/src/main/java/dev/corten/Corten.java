package dev.corten;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.internal.CollectingManager;
import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.MemoryReport;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Sites;
import dev.corten.internal.lifetimes.RootManager;

import java.io.PrintStream;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/** Settings and statistics of the whole engine. */
public final class Corten {

    /** The name that DJL knows this engine by. */
    public static final String ENGINE_NAME = RootManager.ENGINE_NAME;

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

    /**
     * Returns a device that computes on the CPU but counts as another, so that a program for
     * several devices runs on any machine. All share the CPU's memory and threads.
     */
    public static Device logicalCpu(int id) {
        if (id < 0) {
            throw new IllegalArgumentException("the id of a logical CPU cannot be " + id);
        }
        return Device.of(Devices.LOGICAL_CPU, id);
    }

    /**
     * Returns once every GPU has finished the work given to it. Reading an array waits by itself.
     */
    public static void synchronize() {
        Native.synchronize();
    }

    /**
     * Lets float32 products and convolutions on a GPU round their operands to TF32, which has ten
     * bits of fraction and runs on tensor cores. It is off by default.
     */
    public static void setTf32Allowed(boolean allowed) {
        Native.allowTf32(allowed);
    }

    /** See {@link #setTf32Allowed}. */
    public static boolean isTf32Allowed() {
        return Native.isTf32Allowed();
    }

    /** Returns the native memory of the CPU, and of each GPU that has been used. */
    public static Map<Device, MemoryStatistics> memory() {
        Map<Device, MemoryStatistics> all = new LinkedHashMap<>();
        Stream.concat(
                        Stream.of(Device.cpu()),
                        Arrays.stream(Native.openGpus()).mapToObj(Devices::of))
                .forEach(device -> all.put(device, memory(device)));
        return Collections.unmodifiableMap(all);
    }

    /** Returns the native memory of one device. */
    public static MemoryStatistics memory(Device device) {
        int code = Devices.checkedCode(Devices.checked(device));
        return new MemoryStatistics(
                Native.liveArrays(),
                Native.liveBytes(code),
                Native.cachedBytes(code),
                Native.peakBytes(code),
                Native.memoryLimit(code));
    }

    /**
     * Makes an allocation on the device throw {@link EngineException} if live bytes would pass the
     * limit. The device's whole memory is the default, and the most that takes effect.
     */
    public static void setMemoryLimit(Device device, long bytes) {
        Native.setMemoryLimit(Devices.checkedCode(Devices.checked(device)), bytes);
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

    /**
     * Returns a {@code corten_array} of the C API with the array's values, without copying them.
     * The caller frees it with {@code corten_free}.
     */
    public static long toHandle(NDArray array) {
        return Calls.value(h -> Native.share(h[0]), array);
    }

    /**
     * Returns an array with the values of a {@code corten_array} of the C API, without copying
     * them. The handle stays the caller's to free.
     */
    public static NDArray fromHandle(NDManager manager, long handle) {
        return Calls.array(Objects.requireNonNull(manager, "manager"), h -> Native.share(handle));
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
