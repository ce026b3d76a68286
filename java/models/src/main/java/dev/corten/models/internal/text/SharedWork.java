package dev.corten.models.internal.text;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Function;

/**
 * Lets threads go through a model together. A small pass spends its time reading the weights, which
 * costs little more for several inputs than for one. A caller runs the batch of those who came
 * during the last one, so there is no thread to start or to wake for one who is alone.
 */
public final class SharedWork<I, O> {

    private final Function<List<I>, List<O>> work;
    private final ReentrantLock lock = new ReentrantLock();
    private List<Request> waiting = new ArrayList<>();
    private boolean isRunning;

    /** Those of the last batch and those who came meanwhile, who are awaited until the deadline. */
    private int expected;

    private long deadline;

    private final class Request {
        final Thread caller = Thread.currentThread();
        I input;
        O output;
        Throwable failure;
        volatile boolean isDone;

        void wake() {
            if (caller != Thread.currentThread()) {
                LockSupport.unpark(caller);
            }
        }
    }

    /** The work returns an output, never null, for each input. Its failure is that of all. */
    public SharedWork(Function<List<I>, List<O>> work) {
        this.work = work;
    }

    /** An interrupt stays pending. */
    public O apply(I input) {
        Request own = new Request();
        own.input = input;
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
        return own.output;
    }

    /**
     * Returns the requests that this thread is to run, or null if another has run its own. Only the
     * first in line watches the deadline, since each that woke would hold up a running batch.
     */
    private List<Request> awaitTurn(Request own) {
        boolean wasInterrupted = false;
        try {
            for (boolean isNew = true; !own.isDone; isNew = false) {
                long patience = 0;
                lock.lock();
                try {
                    if (isNew) {
                        waiting.add(own);
                    }
                    if (!isRunning && !own.isDone) {
                        long left = deadline - System.nanoTime();
                        if (waiting.size() >= expected || left <= 0) {
                            List<Request> batch = waiting;
                            waiting = new ArrayList<>();
                            isRunning = true;
                            return batch;
                        }
                        patience = waiting.get(0) == own ? left : 0;
                    }
                } finally {
                    lock.unlock();
                }
                if (patience > 0) {
                    LockSupport.parkNanos(this, patience);
                } else if (!own.isDone) {
                    LockSupport.park(this);
                }
                wasInterrupted |= Thread.interrupted();
            }
            return null;
        } finally {
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    private void run(List<Request> batch) {
        long start = System.nanoTime();
        List<O> outputs = null;
        Throwable failure = null;
        try {
            outputs = work.apply(batch.stream().map(own -> own.input).toList());
        } catch (RuntimeException | Error e) {
            failure = e;
        }
        Request next;
        lock.lock();
        try {
            for (int at = 0; at < batch.size(); at++) {
                batch.get(at).output = outputs == null ? null : outputs.get(at);
                batch.get(at).failure = failure;
                batch.get(at).isDone = true;
            }
            long end = System.nanoTime();
            // One who is slow to come back costs the others a quarter of a batch, once.
            deadline = end + (end - start) / 4;
            expected = batch.size() + waiting.size();
            isRunning = false;
            next = waiting.isEmpty() ? null : waiting.get(0);
        } finally {
            lock.unlock();
        }
        batch.forEach(Request::wake);
        if (next != null) {
            next.wake();
        }
    }
}
