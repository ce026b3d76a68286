package dev.corten;

import ai.djl.ndarray.NDManager;

import org.junit.jupiter.api.AfterEach;

/** Gives each test a manager of its own. */
abstract class WithManager {

    final NDManager manager = NDManager.newBaseManager();

    @AfterEach
    final void closeManager() {
        manager.close();
    }
}
