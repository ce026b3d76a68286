package dev.corten.internal;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.engine.StandardCapabilities;
import ai.djl.ndarray.NDManager;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterServer;
import ai.djl.training.optimizer.Optimizer;

import dev.corten.Corten;
import dev.corten.internal.arrays.CortenGradientCollector;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.training.CortenParameterServer;

import org.slf4j.LoggerFactory;

import java.util.Arrays;

/** The DJL engine. */
final class CortenEngine extends Engine {

    /** Ahead of the engine inside DJL's tokenizers jar, and behind PyTorch. */
    static final int RANK = 3;

    static final CortenEngine INSTANCE = new CortenEngine();

    private CortenEngine() {}

    @Override
    public String getEngineName() {
        return Corten.ENGINE_NAME;
    }

    @Override
    public int getRank() {
        return RANK;
    }

    @Override
    public String getVersion() {
        return Native.version();
    }

    @Override
    public Engine getAlternativeEngine() {
        return null;
    }

    @Override
    public boolean hasCapability(String capability) {
        return StandardCapabilities.CUDA.equals(capability) && getGpuCount() > 0;
    }

    /** Asks the driver, where DJL would look for the toolkit's runtime library. */
    @Override
    public int getGpuCount() {
        return Native.gpuCount();
    }

    /** The CPU even beside a GPU, unless {@code CORTEN_DEVICE} names another. */
    @Override
    public Device defaultDevice() {
        return Devices.preferred();
    }

    /** A trainer takes these unless told otherwise, so they must be where a new model is. */
    @Override
    public Device[] getDevices() {
        return new Device[] {defaultDevice()};
    }

    /** The CPU where the GPUs cannot be used, as when their libraries are missing. */
    @Override
    public Device[] getDevices(int maxGpus) {
        try {
            return Arrays.stream(super.getDevices(maxGpus))
                    .map(Devices::checked)
                    .toArray(Device[]::new);
        } catch (EngineException unusable) {
            LoggerFactory.getLogger(CortenEngine.class)
                    .warn("Using the CPU: {}", unusable.getMessage());
            return new Device[] {Device.cpu()};
        }
    }

    @Override
    public Model newModel(String name, Device device) {
        return new CortenModel(name, newBaseManager(device));
    }

    @Override
    public NDManager newBaseManager() {
        return newBaseManager(null);
    }

    @Override
    public NDManager newBaseManager(Device device) {
        return CortenNDManager.ROOT.newSubManager(device);
    }

    @Override
    public GradientCollector newGradientCollector() {
        return CortenGradientCollector.open(false);
    }

    @Override
    public ParameterServer newParameterServer(Optimizer optimizer) {
        return new CortenParameterServer(optimizer);
    }

    @Override
    public void setRandomSeed(int seed) {
        super.setRandomSeed(seed);
        Native.setRandomSeed(seed);
    }
}
