package dev.corten.models.internal.chat;

import ai.djl.ndarray.NDArray;

import dev.corten.models.internal.architectures.Decoder;
import dev.corten.models.internal.architectures.KeyValueCache;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Lets the threads that write with one decoder take their steps together. A step's time goes into
 * reading the weights, which costs little more for several tokens than for one.
 */
public final class SharedSteps {

    private final Decoder decoder;
    private final ReentrantLock lock = new ReentrantLock();
    private final Condition finished = lock.newCondition();
    private List<Request> waiting = new ArrayList<>();
    private boolean isRunning;

    /** Those of the last step and those who came meanwhile, who are awaited until the deadline. */
    private int expected;

    private long deadline;

    private static final class Request {
        KeyValueCache cache;
        long token;
        NDArray logits;
        Throwable failure;
    }

    public SharedSteps(Decoder decoder) {
        this.decoder = decoder;
    }

    /** As {@link Decoder#extend}, for a cache that can share a step. An interrupt stays pending. */
    public NDArray extend(KeyValueCache cache, long token) {
        Request own = new Request();
        own.cache = cache;
        own.token = token;
        List<Request> batch = awaitTurn(own);
        if (batch != null) {
            run(batch);
        }
        if (own.failure instanceof Error error) {
            throw error;
        }
        if (own.failure instanceof RuntimeException exception) {
            throw exception;
        }
        return own.logits;
    }

    /** Returns the requests that this thread is to run, or null if another has run its own. */
    private List<Request> awaitTurn(Request own) {
        boolean wasInterrupted = false;
        lock.lock();
        try {
            waiting.add(own);
            while (own.logits == null && own.failure == null) {
                long left = deadline - System.nanoTime();
                if (isRunning) {
                    finished.awaitUninterruptibly();
                } else if (waiting.size() >= expected || left <= 0) {
                    List<Request> batch = waiting;
                    waiting = new ArrayList<>();
                    isRunning = true;
                    return batch;
                } else {
                    try {
                        finished.awaitNanos(left);
                    } catch (InterruptedException e) {
                        wasInterrupted = true;
                    }
                }
            }
            return null;
        } finally {
            lock.unlock();
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    private void run(List<Request> batch) {
        long start = System.nanoTime();
        List<NDArray> logits = null;
        Throwable failure = null;
        try {
            logits =
                    decoder.extendEach(
                            batch.stream().map(own -> own.cache).toList(),
                            batch.stream().mapToLong(own -> own.token).toArray());
        } catch (RuntimeException | Error e) {
            failure = e;
        }
        lock.lock();
        try {
            for (int at = 0; at < batch.size(); at++) {
                batch.get(at).logits = logits == null ? null : logits.get(at);
                batch.get(at).failure = failure;
            }
            long end = System.nanoTime();
            // One who is slow to come back costs the others a quarter of a step, once.
            deadline = end + (end - start) / 4;
            expected = batch.size() + waiting.size();
            isRunning = false;
            finished.signalAll();
        } finally {
            lock.unlock();
        }
    }
}
