package dev.corten.internal.bridge;

import ai.djl.Device;
import ai.djl.engine.EngineException;

/** DJL's devices as the native library numbers them. */
public final class Devices {

    /** DJL has only one CPU, whatever its id, so logical ones need a type of their own. */
    public static final String LOGICAL_CPU = "vcpu";

    private static volatile Device preferred = Device.cpu();

    /** Until another is asked for, no array needs to be asked where it is. */
    private static volatile boolean onlyCpu = true;

    private Devices() {}

    public static int code(Device device) {
        if (Device.cpu().equals(device)) {
            return Codes.CPU;
        }
        int id = Math.max(0, device.getDeviceId());
        if (device.isGpu()) {
            return id;
        }
        if (LOGICAL_CPU.equals(device.getDeviceType()) && id < Integer.MAX_VALUE) {
            return Codes.CPU - 1 - id;
        }
        throw new EngineException("Corten has no device of type '" + device.getDeviceType() + "'");
    }

    /** Returns the code of a device that is about to be used. */
    public static int checkedCode(Device device) {
        int code = code(device);
        if (code != Codes.CPU) {
            Native.checkDevice(code);
            onlyCpu = false;
        }
        return code;
    }

    public static Device of(long code) {
        if (code == Codes.CPU) {
            return Device.cpu();
        }
        return code > Codes.CPU
                ? Device.gpu((int) code)
                : Device.of(LOGICAL_CPU, (int) (Codes.CPU - 1 - code));
    }

    /** Returns the device, or the default for null. Throws with the reason if it cannot be used. */
    public static Device checked(Device device) {
        return of(checkedCode(device == null ? preferred() : device));
    }

    public static Device preferred() {
        // Loads the library first, which applies the settings.
        Native.version();
        return preferred;
    }

    static void prefer(Device device) {
        preferred = of(code(device));
    }

    public static boolean isOnlyCpu() {
        return onlyCpu;
    }
}
