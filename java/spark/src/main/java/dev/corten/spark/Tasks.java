package dev.corten.spark;

import dev.corten.Corten;

import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

import java.util.HashSet;
import java.util.Set;

/** The tasks that are using this executor's engine, which has one pool of threads and one cache. */
final class Tasks {

    private static final Set<Long> RUNNING = new HashSet<>();

    private static int threadsBefore;

    private Tasks() {}

    /** Limits each operation to the calling task's cores until that task ends, however it ends. */
    static synchronized void enter() {
        TaskContext task = TaskContext.get();
        // Spark evaluates a function over a local table on the driver, outside any task.
        if (task == null || RUNNING.contains(task.taskAttemptId())) {
            return;
        }
        if (RUNNING.isEmpty()) {
            threadsBefore = Corten.threads();
        }
        if (task.cpus() < Corten.threads()) {
            Corten.setThreads(task.cpus());
        }
        RUNNING.add(task.taskAttemptId());
        task.addTaskCompletionListener((TaskCompletionListener) Tasks::leave);
    }

    private static synchronized void leave(TaskContext task) {
        RUNNING.remove(task.taskAttemptId());
        if (RUNNING.isEmpty()) {
            // Spark does not know of this memory, and would count on it for other work.
            Corten.releaseCache();
            Corten.setThreads(threadsBefore);
        }
    }
}
