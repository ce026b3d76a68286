package dev.corten.models.internal.text;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.Condition;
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
    private final Condition finished = lock.newCondition();
    private List<Request> waiting = new ArrayList<>();
    private boolean isRunning;

    /** Those of the last batch and those who came meanwhile, who are awaited until the deadline. */
    private int expected;

    private long deadline;

    private final class Request {
        I input;
        O output;
        Throwable failure;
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

    /** Returns the requests that this thread is to run, or null if another has run its own. */
    private List<Request> awaitTurn(Request own) {
        boolean wasInterrupted = false;
        lock.lock();
        try {
            waiting.add(own);
            while (own.output == null && own.failure == null) {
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
        List<O> outputs = null;
        Throwable failure = null;
        try {
            outputs = work.apply(batch.stream().map(own -> own.input).toList());
        } catch (RuntimeException | Error e) {
            failure = e;
        }
        lock.lock();
        try {
            for (int at = 0; at < batch.size(); at++) {
                batch.get(at).output = outputs == null ? null : outputs.get(at);
                batch.get(at).failure = failure;
            }
            long end = System.nanoTime();
            // One who is slow to come back costs the others a quarter of a batch, once.
            deadline = end + (end - start) / 4;
            expected = batch.size() + waiting.size();
            isRunning = false;
            finished.signalAll();
        } finally {
            lock.unlock();
        }
    }
}
