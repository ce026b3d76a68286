package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;

/** The operation table also runs every case on sharded operands. */
@Tag("device")
class ShardingTest extends WithManager {

    /** The second is the GPU where the tests run on one. */
    private final Device[] devices = {
        Corten.logicalCpu(0), manager.getDevice(), Corten.logicalCpu(1)
    };

    private final Sharding byRows = Sharding.split(0, devices).withSizes(4, 2, 1);
    private final Sharding byColumns = Sharding.split(1, devices).withSizes(2, 2, 1);
    private final Sharding everywhere = Sharding.replicated(devices);
    private final NDArray whole = manager.arange(35f).mul(7).mod(11).reshape(7, 5);

    private static Sharding of(NDArray array) {
        return Sharding.of(array).orElseThrow();
    }

    private void assertKeeps(Sharding from, Sharding to, UnaryOperator<NDArray> work) {
        NDArray result = work.apply(from.shard(whole));
        assertEquals(to, of(result));
        assertClose(work.apply(whole), result, 1e-5);
    }

    @Test
    void piecesLieOnTheirDevicesAndGatherAgain() {
        NDArray sharded = Sharding.split(-2, devices).shard(whole);
        assertEquals(List.of(3L, 2L, 2L), of(sharded).getSizes());
        NDList pieces = Sharding.pieces(sharded);
        assertEquals(List.of(devices), pieces.stream().map(NDArray::getDevice).toList());
        assertClose(whole.get("3:5"), pieces.get(1), 0);
        assertEquals(of(sharded), of(Sharding.join(pieces, 0)));
        assertEquals(whole, byColumns.shard(sharded));

        NDArray gathered = sharded.toDevice(sharded.getDevice(), false);
        assertEquals(Optional.empty(), Sharding.of(gathered));
        assertClose(whole, gathered, 0);
    }

    @Test
    void operationsKeepTheShardingWhereTheMathsAllows() {
        Sharding turned = Sharding.split(1, devices).withSizes(4, 2, 1);
        assertKeeps(byRows, byRows, x -> x.mul(whole).sub(whole.get(0)).tanh());
        assertKeeps(byRows, byRows, x -> x.softmax(1).cumSum(1));
        assertKeeps(byRows, byRows, x -> x.sum(new int[] {1}));
        assertKeeps(byRows, everywhere, x -> x.mean(new int[] {0}));
        assertKeeps(byRows, turned, NDArray::transpose);
        assertKeeps(byRows, byRows.withSizes(20, 10, 5), NDArray::flatten);
        assertKeeps(byRows, byRows.withSizes(2, 1, 0), x -> x.get("1::2"));
        assertKeeps(byRows, byRows, x -> x.matMul(whole.transpose()));
        assertKeeps(byRows, turned, x -> whole.matMul(x.transpose()));
        assertKeeps(byColumns, everywhere, x -> x.matMul(x.transpose()));
        assertKeeps(byRows, byRows, x -> x.topK(2, 1).get(0));
        assertKeeps(byRows, everywhere, x -> x.topK(3, 0).get(1));
        assertKeeps(byRows, everywhere, x -> x.sort(0));
        assertKeeps(everywhere, everywhere, x -> x.add(1).sum());
    }

    @Test
    void anIndexIsSearchedWithoutBeingGathered() {
        NDArray rows = manager.randomNormal(new Shape(3000, 16));
        NDArray queries = manager.randomNormal(new Shape(2, 16));
        NDArray index = Sharding.split(0, devices).withSizes(2000, 997, 3).shard(rows);
        Corten.resetPeakMemory();
        long before = Corten.memory(Device.cpu()).liveBytes();
        NDList best = Ops.matMulTopK(queries, index.transpose(), 10, true);
        NDArray found = index.get(new NDIndex("{}", best.get(1).get(0)));
        assertTrue(Corten.memory(Device.cpu()).peakBytes() - before < 4 * rows.size());

        NDList expected = Ops.matMulTopK(queries, rows.transpose(), 10, true);
        assertClose(expected.get(0), best.get(0), 1e-5);
        assertEquals(expected.get(1), best.get(1));
        assertEquals(rows.get(new NDIndex("{}", expected.get(1).get(0))), found);
    }

    @Test
    void anUpdateKeepsTheShardingAndChecksItsValues() {
        NDArray sharded = byRows.shard(whole);
        NDArray expected = whole.duplicate();
        for (NDArray array : List.of(sharded, expected)) {
            NDArray other = array == sharded ? byColumns.shard(whole) : whole;
            array.addi(other).muli(2);
            array.set(new NDIndex("3:6, 1:"), other.get(":3, :4"));
            array.set(new NDIndex("{}", manager.create(new long[] {6, 0})), -1);
        }
        assertEquals(byRows, of(sharded));
        assertEquals(expected, sharded);
        assertValues(whole.get(0), 0, 7, 3, 10, 6);

        byColumns.shard(whole).copyTo(sharded);
        sharded.intern(everywhere.shard(whole));
        assertEquals(byRows, of(sharded));
        assertRefused(
                IllegalArgumentException.class,
                () -> sharded.intern(whole.get(0)),
                "(7, 5)",
                "(5)");
        assertRefused(
                IllegalArgumentException.class,
                () -> whole.toType(DataType.INT32, true).copyTo(sharded),
                "int32");
        assertEquals(whole, sharded);
    }

    @Test
    void aFreeShardingFollowsItsUpdates() {
        NDArray sharded = byRows.freeOnUpdate().shard(whole);
        byColumns.shard(whole).copyTo(sharded);
        assertEquals(byColumns.freeOnUpdate(), of(sharded));
        try (Variable state = new Variable("state", sharded)) {
            state.set(everywhere.shard(whole));
            assertEquals(everywhere.freeOnUpdate(), of(state.get()));
        }
    }

    @Test
    void beingFreeIsNeitherLostNorPassedOn() {
        NDArray sharded = byRows.freeOnUpdate().shard(whole);
        sharded.set(new float[35]);
        assertEquals(byRows.freeOnUpdate(), of(sharded));
        assertEquals(byRows, of(sharded.add(1)));
    }

    @Test
    void aWriteAndAGradientTakeOnlyThePiecesThatTheyTouch() {
        NDList parts = new NDList();
        for (Device device : devices) {
            parts.add(manager.ones(new Shape(1000, 16), DataType.FLOAT32, device));
        }
        NDArray table = Sharding.join(parts, 0);
        NDIndex rows = new NDIndex("{}", manager.create(new long[] {1500, -1999, 1500}));
        long piece = 64_000;
        long before = Checks.usage().get(1);
        table.set(rows, 3);
        table.set(new NDIndex("1002:1004"), 2);
        NDArray gradient = Transforms.grad((NDArray x) -> x.get(rows).sum()).apply(table);
        assertTrue(Checks.usage().get(1) - before < 3 * piece);
        assertValues(table.get("999:1005, 0"), 1, 1, 3, 2, 2, 1);
        assertValues(gradient.get(rows).get(":, 0"), 2, 1, 2);
        assertValues(gradient.sum(), 48);
        assertValues(parts.get(1).max(), 1);
    }

    @Test
    void aCompiledFunctionMakesTheMovesThatItIsGiven() {
        try (Variable state = new Variable("sums", everywhere.shard(manager.zeros(new Shape(7))));
                Compiled<NDArray> step =
                        Transforms.compile(
                                (NDArray x) -> {
                                    state.set(x.sum(new int[] {1}));
                                    return everywhere.shard(x.max(new int[] {1}));
                                })) {
            assertEquals(everywhere, of(step.apply(byRows.shard(whole))));
            assertEquals(everywhere, of(state.get()));
            assertEquals(whole.sum(new int[] {1}), state.get());
        }
    }

    @Test
    void aFailedUpdateChangesNoPiece() {
        NDArray counts = byRows.shard(whole.toType(DataType.INT32, true));
        NDArray divisors = manager.create(new int[] {2, 2, 2, 2, 2, 2, 0}).reshape(7, 1);
        assertRefused(IllegalArgumentException.class, () -> counts.modi(divisors), "by zero");
        NDIndex oneBad = new NDIndex("{}", manager.create(new long[] {0, 7}));
        assertRefused(IllegalArgumentException.class, () -> counts.set(oneBad, 9), "index 7");
        assertEquals(whole.toType(DataType.INT32, true), counts);
    }

    @Test
    void gradientsFlowThroughAndTakeTheirArraysPlace() {
        UnaryOperator<NDArray> loss =
                x -> x.matMul(x.transpose()).div(99).topK(2, 0).head().square().sum();
        NDArray expected = Transforms.grad(loss).apply(whole);
        NDArray ofWhole =
                Transforms.grad((NDArray x) -> loss.apply(byColumns.shard(x))).apply(whole);
        assertEquals(Optional.empty(), Sharding.of(ofWhole));
        assertClose(expected, ofWhole, 1e-5);
        try (Compiled<NDArray> compiled = Transforms.compile(Transforms.grad(loss))) {
            assertClose(expected, compiled.apply(whole), 1e-5);
            assertEquals(byRows, of(compiled.apply(byRows.shard(whole))));
            assertClose(expected, compiled.apply(byRows.shard(whole)), 1e-5);
        }

        NDArray sharded = byRows.shard(whole);
        NDArray plain = whole.duplicate();
        for (NDArray weight : List.of(sharded, plain)) {
            weight.setRequiresGradient(true);
            Optimizer adam = Optimizer.adam().build();
            for (int step = 0; step < 2; step++) {
                try (GradientCollector collector = manager.getEngine().newGradientCollector()) {
                    collector.backward(loss.apply(weight));
                }
                assertEquals(Sharding.of(weight), Sharding.of(weight.getGradient()));
                adam.update("weight", weight, weight.getGradient());
            }
        }
        assertEquals(byRows, of(sharded));
        assertClose(plain, sharded, 1e-5);
    }

    @Test
    void aTrainerSharesItsBatchesAmongDevices() throws Exception {
        NDArray[] weights = new NDArray[2];
        for (int count = 1; count <= 2; count++) {
            manager.getEngine().setRandomSeed(3);
            try (Model model = Model.newInstance("line")) {
                model.setBlock(Linear.builder().setUnits(1).build());
                // DJL adds up the devices' mean gradients.
                Tracker rate = Tracker.fixed(0.002f / count);
                DefaultTrainingConfig config =
                        new DefaultTrainingConfig(Loss.l2Loss())
                                .optOptimizer(Optimizer.sgd().setLearningRateTracker(rate).build())
                                .optDevices(
                                        List.of(devices)
                                                .subList(1, 1 + count)
                                                .toArray(Device[]::new));
                try (Trainer trainer = model.newTrainer(config)) {
                    trainer.initialize(new Shape(1, 5));
                    NDArray inputs = whole.get(":6");
                    ArrayDataset data =
                            new ArrayDataset.Builder()
                                    .setData(inputs)
                                    .optLabels(inputs.get(":, :1"))
                                    .setSampling(6, false)
                                    .build();
                    EasyTrain.fit(trainer, 3, data, null);
                }
                weights[count - 1] =
                        model.getBlock().getParameters().valueAt(0).getArray().duplicate();
                weights[count - 1].attach(manager);
            }
        }
        assertClose(weights[0], weights[1], 1e-5);
    }

    @Test
    void movingBackAndForthNestsNoManagers() {
        NDArray there = whole.toDevice(devices[0], false);
        assertEquals(devices[0], there.getManager().zeros(new Shape(2)).getDevice());
        assertSame(manager, there.toDevice(manager.getDevice(), false).getManager());
    }

    @Test
    void badShardingsAreRefused() {
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        assertRefused(bad, () -> Sharding.split(0), "at least one device");
        assertRefused(bad, () -> byRows.withSizes(1, 6), "[1, 6]");
        assertRefused(bad, () -> byRows.withSizes(1, 1, 1).shard(whole), "(1, 1, 1)", "(7, 5)");
        assertRefused(bad, () -> byRows.withSizes(9, -1, -1).shard(whole), "negative");
        assertRefused(bad, () -> Sharding.split(2, devices).shard(whole), "axis 2");
        assertRefused(bad, () -> Sharding.join(new NDList(whole, whole.get(":, 1:")), 0), "(7, 4)");
        NDArray elsewhere = Sharding.split(0, devices[2], devices[0]).shard(whole);
        assertRefused(bad, () -> byRows.shard(whole).add(elsewhere), "(vcpu(1), vcpu(0))");
        assertRefused(
                bad,
                () -> whole.toDevice(devices[0], false).add(whole.toDevice(devices[2], false)),
                "vcpu(0) and vcpu(1)");
    }
}
