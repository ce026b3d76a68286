package dev.corten.internal;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDManager;

import java.util.function.Supplier;

/** DJL's devices as the native library numbers them. */
public final class Devices {

    /** DJL has only one CPU, whatever its id, so logical ones need a type of their own. */
    public static final String LOGICAL_CPU = "vcpu";

    static final int CPU = -1;

    private static volatile Device preferred = Device.cpu();

    /** Until another is asked for, no array needs to be asked where it is. */
    private static volatile boolean onlyCpu = true;

    private Devices() {}

    static int code(Device device) {
        if (Device.cpu().equals(device)) {
            return CPU;
        }
        int id = Math.max(0, device.getDeviceId());
        if (device.isGpu()) {
            return id;
        }
        if (LOGICAL_CPU.equals(device.getDeviceType()) && id < Integer.MAX_VALUE) {
            return CPU - 1 - id;
        }
        throw new EngineException("Corten has no device of type '" + device.getDeviceType() + "'");
    }

    /** Returns the code of a device that is about to be used. */
    public static int checkedCode(Device device) {
        int code = code(device);
        if (code != CPU) {
            Native.checkDevice(code);
            onlyCpu = false;
        }
        return code;
    }

    public static Device of(long code) {
        if (code == CPU) {
            return Device.cpu();
        }
        return code > CPU ? Device.gpu((int) code) : Device.of(LOGICAL_CPU, (int) (CPU - 1 - code));
    }

    /** Returns the device, or the default for null. Throws with the reason if it cannot be used. */
    public static Device checked(Device device) {
        return of(checkedCode(device == null ? preferred() : device));
    }

    static Device preferred() {
        // Loads the library first, which applies the settings.
        Native.version();
        return preferred;
    }

    static void prefer(Device device) {
        preferred = of(code(device));
    }

    static boolean isOnlyCpu() {
        return onlyCpu;
    }

    /**
     * Runs a native that makes an array from numbers, and returns its handle on the owner's device.
     */
    static long creating(NDManager owner, Supplier<Long> create) {
        int device = codeOf(owner);
        if (device == CPU) {
            return create.get();
        }
        return movedTo(
                device, VirtualThreads.inside(work -> Native.withHome(device, work), create));
    }

    /** Closes the handle, unless it is the one returned. */
    private static long movedTo(int device, long handle) {
        if (Native.isOn(handle, device)) {
            return handle;
        }
        try {
            return Native.toDevice(handle, device);
        } finally {
            Native.close(handle);
        }
    }

    /** The devices of another engine's manager are not Corten's. */
    private static int codeOf(NDManager manager) {
        return manager instanceof CortenNDManager ? code(manager.getDevice()) : CPU;
    }

    /** Returns the manager for an array of this one's that lies on a device. */
    public static NDManager managerOn(NDManager manager, Device device) {
        return manager instanceof CortenNDManager own ? own.on(device) : manager;
    }
}
