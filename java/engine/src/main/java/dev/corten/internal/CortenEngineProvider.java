package dev.corten.internal;

import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.engine.EngineProvider;

import dev.corten.Corten;

/** Tells DJL about the engine. The native library is loaded only when the engine is asked for. */
public final class CortenEngineProvider implements EngineProvider {

    @Override
    public String getEngineName() {
        return Corten.ENGINE_NAME;
    }

    @Override
    public int getEngineRank() {
        return CortenEngine.RANK;
    }

    @Override
    public Engine getEngine() {
        try {
            Native.version();
        } catch (ExceptionInInitializerError e) {
            throw new EngineException(
                    "Corten cannot start: " + e.getCause().getMessage(), e.getCause());
        }
        return CortenEngine.INSTANCE;
    }
}
