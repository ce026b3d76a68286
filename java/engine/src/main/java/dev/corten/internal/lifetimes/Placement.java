package dev.corten.internal.lifetimes;

import ai.djl.Device;
import ai.djl.ndarray.NDManager;

import dev.corten.internal.bridge.Codes;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.VirtualThreads;

import java.util.function.Supplier;

/** Keeps arrays and their managers on the same device. */
public final class Placement {

    private Placement() {}

    /**
     * Runs a native that makes an array from numbers, and returns its handle on the owner's device.
     */
    public static long creating(NDManager owner, Supplier<Long> create) {
        int device = codeOf(owner);
        if (device == Codes.CPU) {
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
        return manager instanceof OwningManager ? Devices.code(manager.getDevice()) : Codes.CPU;
    }

    /** Returns the manager for an array of this one's that lies on a device. */
    public static NDManager managerOn(NDManager manager, Device device) {
        return manager instanceof OwningManager own ? own.on(device) : manager;
    }
}
