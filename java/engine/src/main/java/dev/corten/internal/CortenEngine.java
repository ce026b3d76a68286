package dev.corten.internal;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDManager;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterServer;
import ai.djl.training.optimizer.Optimizer;

import dev.corten.Corten;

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
        return false;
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
        return new CortenGradientCollector();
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
