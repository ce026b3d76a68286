package dev.corten.testing;

import dev.corten.Corten;

import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * Frees what earlier tests left to the garbage collector, so that counts hold still in the next.
 */
public final class CollectFirst implements BeforeEachCallback {

    @Override
    public void beforeEach(ExtensionContext context) {
        Corten.collect();
    }
}
