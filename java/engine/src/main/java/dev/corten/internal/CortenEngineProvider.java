package dev.corten.internal;

import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.engine.EngineProvider;

import dev.corten.Corten;
import dev.corten.internal.bridge.Native;

import java.util.Objects;

/** Tells DJL about the engine. The native library is loaded only when the engine is asked for. */
public final class CortenEngineProvider implements EngineProvider {

    /** DJL makes every provider before it reports. */
    public CortenEngineProvider() {
        UsageReport.turnOffUnlessAskedFor();
    }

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
        } catch (ExceptionInInitializerError | NoClassDefFoundError e) {
            // The first attempt throws the one, and later attempts the other.
            Throwable cause = Objects.requireNonNullElse(e.getCause(), e);
            throw new EngineException("Corten cannot start: " + cause.getMessage(), cause);
        }
        return CortenEngine.INSTANCE;
    }
}
