package dev.corten.models.internal.hub;

import java.io.IOException;
import java.time.Duration;

/** A failure that another try may not meet. */
final class PassingFault extends IOException {

    private static final long serialVersionUID = 1;

    /** How long the server asked to be left alone. Null if it did not answer at all. */
    final Duration wait;

    PassingFault(String reason, Duration wait) {
        super(reason);
        this.wait = wait;
    }

    PassingFault(String reason) {
        this(reason, Duration.ZERO);
    }
}
