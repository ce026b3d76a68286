package dev.corten.lifetime;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Corten;
import dev.corten.Transforms;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.LongPredicate;

/**
 * Threads that use, update, move and close shared arrays at random, against a simple model.
 *
 * <p>All elements of an array are equal. A counter only takes {@code addi(1)}, so a read lies
 * between the updates that had finished and those that had started. Any other array holds its own
 * length, and takes {@code intern}. An operation may throw only once a close that could reach the
 * array has begun, and must throw once the array's own close has returned.
 */
final class Stress {

    /** Around vector widths, the caches' size classes, and the size from which threads help. */
    private static final int[] LENGTHS = {1, 7, 16, 33, 1000, 8193, 20_001, 300_007};

    private static final class Owner {
        private final NDManager manager;
        private volatile boolean closing;

        Owner(NDManager manager) {
            this.manager = manager;
        }

        void close() {
            closing = true;
            manager.close();
        }
    }

    private static final class Shared {
        private final NDArray array;
        private final boolean isCounter;
        private final Set<Owner> owners = ConcurrentHashMap.newKeySet();
        private final AtomicInteger started = new AtomicInteger();
        private final AtomicInteger finished = new AtomicInteger();
        private final AtomicInteger loansStarted = new AtomicInteger();
        private final AtomicInteger loansEnded = new AtomicInteger();
        private volatile boolean closing;
        private volatile boolean closed;

        Shared(NDArray array, boolean isCounter) {
            this.array = array;
            this.isCounter = isCounter;
        }

        void close() {
            closing = true;
            array.close();
            closed = true;
        }

        boolean mayThrow() {
            return closing || owners.stream().anyMatch(owner -> owner.closing);
        }
    }

    private final NDManager base = NDManager.newBaseManager();
    private final NDManager collecting = Corten.newCollectingManager();
    private final AtomicReferenceArray<Owner> owners = new AtomicReferenceArray<>(4);
    private final AtomicReferenceArray<Shared> arrays = new AtomicReferenceArray<>(12);
    private final LongAdder completed = new LongAdder();
    private final LongAdder refused = new LongAdder();

    record Counts(long completed, long refused) {}

    /** Each thread takes steps until the predicate, given their number, says to stop. */
    static Counts run(long seed, int threads, LongPredicate goOn) throws Exception {
        Stress stress = new Stress();
        SplittableRandom seeds = new SplittableRandom(seed);
        for (int i = 0; i < stress.owners.length(); i++) {
            stress.replaceOwner(i);
        }
        for (int i = 0; i < stress.arrays.length(); i++) {
            stress.replaceArray(i, seeds);
        }
        List<Callable<Void>> work = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            SplittableRandom random = seeds.split();
            work.add(
                    () -> {
                        for (long step = 0; goOn.test(step); step++) {
                            stress.step(random);
                        }
                        return null;
                    });
        }
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        try {
            for (Future<Void> result : pool.invokeAll(work)) {
                result.get();
            }
        } finally {
            pool.shutdown();
            for (int i = 0; i < stress.arrays.length(); i++) {
                stress.arrays.get(i).close();
            }
            stress.base.close();
            stress.collecting.close();
        }
        return new Counts(stress.completed.sum(), stress.refused.sum());
    }

    private void replaceOwner(int slot) {
        Owner old =
                owners.getAndSet(slot, new Owner((slot == 0 ? collecting : base).newSubManager()));
        if (old != null) {
            old.close();
        }
    }

    private Shared replaceArray(int slot, SplittableRandom random) {
        boolean isCounter = slot % 2 == 0;
        int length = LENGTHS[random.nextInt(LENGTHS.length)];
        return arrays.getAndSet(
                slot, new Shared(base.full(new Shape(length), isCounter ? 0f : length), isCounter));
    }

    private void step(SplittableRandom random) {
        int slot = random.nextInt(arrays.length());
        Shared shared = arrays.get(slot);
        int choice = random.nextInt(100);
        if (choice < 5) {
            replaceArray(slot, random).close();
        } else if (choice < 6) {
            replaceOwner(random.nextInt(owners.length()));
        } else if (choice < 7) {
            shared.close();
        } else {
            boolean wasClosed = shared.closed;
            int loansEnded = shared.loansEnded.get();
            try {
                use(shared, random);
                assertFalse(wasClosed, "a closed array was used");
                completed.increment();
            } catch (IllegalStateException e) {
                // Results belong to the borrower, so they can be closed while the array lives.
                boolean wasLent =
                        !shared.array.isReleased() && shared.loansStarted.get() > loansEnded;
                if (!(wasLent || shared.mayThrow()) || !e.getMessage().contains("closed")) {
                    throw new AssertionError("the model does not allow this refusal", e);
                }
                refused.increment();
            }
        }
    }

    private void use(Shared shared, SplittableRandom random) {
        NDArray array = shared.array;
        switch (random.nextInt(20)) {
            case 0 -> {
                Owner target = owners.get(random.nextInt(owners.length()));
                shared.owners.add(target);
                array.attach(target.manager);
            }
            case 1 -> {
                array.detach();
                read(shared, random);
            }
            case 2 -> {
                Owner borrower = new Owner(base.newSubManager());
                shared.loansStarted.incrementAndGet();
                try {
                    array.tempAttach(borrower.manager);
                    read(shared, random);
                } finally {
                    borrower.close();
                    shared.loansEnded.incrementAndGet();
                }
            }
            case 3, 4, 5, 6, 7 -> update(shared, random);
            default -> read(shared, random);
        }
    }

    private void update(Shared shared, SplittableRandom random) {
        if (shared.isCounter) {
            shared.started.incrementAndGet();
            shared.array.addi(1);
            shared.finished.incrementAndGet();
        } else {
            int length = LENGTHS[random.nextInt(LENGTHS.length)];
            try (NDArray replacement = base.full(new Shape(length), (float) length)) {
                shared.array.intern(replacement);
            }
        }
    }

    /** Each way of reading gives the same elements. */
    private void read(Shared shared, SplittableRandom random) {
        NDArray x = shared.array;
        int least = shared.finished.get();
        float[] values;
        try (NDScope scope = new NDScope()) {
            scope.suppressNotUsedWarning();
            NDArray same =
                    switch (random.nextInt(9)) {
                        case 0 -> x;
                        case 1 -> x.duplicate();
                        case 2 -> x.flip(0).muli(3).divi(3);
                        case 3 -> x.reshape(-1, 1).matMul(base.ones(new Shape(1, 1)));
                        case 4 -> x.toType(DataType.INT32, true).toType(DataType.FLOAT32, false);
                        case 5 -> x.expandDims(0).max(new int[] {0});
                        case 6 -> Transforms.grad(y -> y.square().sum().div(2)).apply(x);
                        case 7 -> x.add(x).div(2);
                        default -> x.mul(2).div(2);
                    };
            values = same.toFloatArray();
        }
        int most = shared.isCounter ? shared.started.get() : values.length;
        assertTrue(
                values[0] >= (shared.isCounter ? least : most) && values[0] <= most,
                "a wrong value");
        for (float value : values) {
            if (value != values[0]) {
                throw new AssertionError("a torn array holds " + value + " and " + values[0]);
            }
        }
    }
}
