package dev.corten.internal.lifetimes;

import ai.djl.ndarray.NDManager;

import java.util.function.IntConsumer;

/**
 * The parent of base managers, and the manager that detached arrays report. The engine supplies it.
 */
public interface RootManager extends NDManager, NDManager.SystemNDManager {

    String ENGINE_NAME = "Corten";

    /**
     * Returns a child of any manager, which shows a buffer's size to a check before it allocates.
     */
    NDManager newChecking(NDManager parent, IntConsumer check);
}
