package dev.corten.spring;

import ai.djl.Device;
import ai.djl.engine.Engine;

import dev.corten.Corten;
import dev.corten.MemoryStatistics;

import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.BaseUnits;
import io.micrometer.core.instrument.binder.MeterBinder;

import java.util.LinkedHashSet;
import java.util.List;
import java.util.function.ToLongFunction;

/**
 * Shows Corten's memory, which lies outside the JVM's own figures, on the CPU and the default
 * device.
 */
public final class CortenMetrics implements MeterBinder {

    @Override
    public void bindTo(MeterRegistry registry) {
        Device preferred = Engine.getEngine(Corten.ENGINE_NAME).defaultDevice();
        for (Device device : new LinkedHashSet<>(List.of(Device.cpu(), preferred))) {
            gauge(
                    registry,
                    device,
                    "used",
                    "Held by weights and other live arrays",
                    MemoryStatistics::liveBytes);
            gauge(
                    registry,
                    device,
                    "cached",
                    "Freed, and kept for reuse",
                    MemoryStatistics::cachedBytes);
            gauge(
                    registry,
                    device,
                    "peak",
                    "The most that was in use",
                    MemoryStatistics::peakBytes);
            gauge(registry, device, "max", "The limit", MemoryStatistics::limitBytes);
        }
        Gauge.builder("corten.arrays", () -> Corten.memory(Device.cpu()).liveArrays())
                .description("Live arrays")
                .register(registry);
    }

    private static void gauge(
            MeterRegistry registry,
            Device device,
            String name,
            String description,
            ToLongFunction<MemoryStatistics> figure) {
        Gauge.builder("corten.memory." + name, () -> figure.applyAsLong(Corten.memory(device)))
                .description(description)
                .baseUnit(BaseUnits.BYTES)
                .tag(
                        "device",
                        device.isGpu() ? "gpu" + device.getDeviceId() : device.getDeviceType())
                .register(registry);
    }
}
