package dev.corten.models.internal.hub;

import org.slf4j.LoggerFactory;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.Objects;

/** Repeats one piece of work after passing faults, with pauses that double. */
final class Retries {

    private static final int MAX_TRIES = 6;
    private static final Duration FIRST_PAUSE = Duration.ofMillis(500);

    /** The Hub's rate limits are for five minutes. */
    private static final Duration LONGEST_PAUSE = Duration.ofMinutes(10);

    /** {@code Thread::sleep}, except in tests. */
    interface Sleep {
        void millis(long millis) throws InterruptedException;
    }

    interface Attempt<T> {
        T run() throws IOException;
    }

    private final Sleep sleep;
    private int failures;

    Retries(Sleep sleep) {
        this.sleep = sleep;
    }

    <T> T run(Attempt<T> attempt) throws IOException {
        while (true) {
            try {
                return attempt.run();
            } catch (PassingFault fault) {
                pauseAfter(fault);
            }
        }
    }

    int failures() {
        return failures;
    }

    /** Work that gets further with each try never runs out of tries. */
    void gotFurther() {
        failures = 0;
    }

    private void pauseAfter(PassingFault fault) throws IOException {
        Duration asked = Objects.requireNonNullElse(fault.wait, Duration.ZERO);
        if (asked.compareTo(LONGEST_PAUSE) > 0) {
            throw new IOException(
                    fault.getMessage() + ", and asks to wait " + asked.toSeconds() + " seconds");
        }
        long millis = Math.max(asked.toMillis(), FIRST_PAUSE.toMillis() << failures);
        if (++failures == MAX_TRIES) {
            throw new IOException(fault.getMessage() + " (tried " + MAX_TRIES + " times)");
        }
        LoggerFactory.getLogger(Retries.class)
                .info("Trying again in {} ms: {}", millis, fault.getMessage());
        pause(sleep, millis);
    }

    static void pause(Sleep sleep, long millis) throws InterruptedIOException {
        try {
            sleep.millis(millis);
        } catch (InterruptedException e) {
            throw interrupted();
        }
    }

    /** The thread stays interrupted. */
    static InterruptedIOException interrupted() {
        Thread.currentThread().interrupt();
        return new InterruptedIOException("the download was interrupted");
    }
}
