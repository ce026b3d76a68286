package dev.corten.internal;

import ai.djl.Device;
import ai.djl.engine.EngineException;

/** DJL's devices as the native library numbers them. */
public final class Devices {

    private Devices() {}

    static int code(Device device) {
        if (Device.cpu().equals(device)) {
            return -1;
        }
        if (device.isGpu()) {
            return Math.max(0, device.getDeviceId());
        }
        throw new EngineException("Corten has no device of type '" + device.getDeviceType() + "'");
    }

    /** Returns the device, or the CPU for null. Throws with the reason if it cannot be used. */
    public static Device checked(Device device) {
        if (device == null || Device.cpu().equals(device)) {
            return Device.cpu();
        }
        Native.checkDevice(code(device));
        return device;
    }
}
