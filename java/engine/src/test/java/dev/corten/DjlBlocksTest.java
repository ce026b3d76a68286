package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.doubles;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.engine.Engine;
import ai.djl.modality.nlp.DefaultVocabulary;
import ai.djl.modality.nlp.embedding.TrainableWordEmbedding;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.ParallelBlock;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv1d;
import ai.djl.nn.convolutional.Conv1dTranspose;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.convolutional.Conv2dTranspose;
import ai.djl.nn.convolutional.Conv3d;
import ai.djl.nn.core.ConstantEmbedding;
import ai.djl.nn.core.Linear;
import ai.djl.nn.core.LinearCollection;
import ai.djl.nn.core.Multiplication;
import ai.djl.nn.core.SparseMax;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.norm.Dropout;
import ai.djl.nn.norm.GhostBatchNorm;
import ai.djl.nn.norm.LayerNorm;
import ai.djl.nn.pooling.Pool;
import ai.djl.nn.recurrent.GRU;
import ai.djl.nn.recurrent.LSTM;
import ai.djl.nn.recurrent.RNN;
import ai.djl.nn.transformer.BertBlock;
import ai.djl.nn.transformer.BertPretrainingBlock;
import ai.djl.nn.transformer.BertPretrainingLoss;
import ai.djl.nn.transformer.IdEmbedding;
import ai.djl.nn.transformer.PointwiseFeedForwardBlock;
import ai.djl.nn.transformer.ScaledDotProductAttentionBlock;
import ai.djl.nn.transformer.TransformerEncoderBlock;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.initializer.NormalInitializer;
import ai.djl.training.loss.IndexLoss;
import ai.djl.training.loss.Loss;
import ai.djl.training.loss.SimpleCompositeLoss;
import ai.djl.training.loss.SingleShotDetectionLoss;
import ai.djl.training.loss.TabNetClassificationLoss;
import ai.djl.training.loss.TabNetRegressionLoss;
import ai.djl.training.loss.YOLOv3Loss;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Every block and loss of DJL runs forwards and backwards. */
class DjlBlocksTest extends WithManager {

    private final ParameterStore store = new ParameterStore(manager, false);

    private static Stream<Arguments> on(Shape input, Block... blocks) {
        return Arrays.stream(blocks).map(block -> Arguments.of(block, input));
    }

    static Stream<Arguments> blocks() {
        Shape line = new Shape(2);
        Shape square = new Shape(2, 2);
        Shape cube = new Shape(2, 2, 2);
        Linear.Builder linear = Linear.builder().setUnits(3);
        return Stream.of(
                        on(
                                new Shape(4, 6),
                                Activation.reluBlock(),
                                Activation.relu6Block(),
                                Activation.sigmoidBlock(),
                                Activation.tanhBlock(),
                                Activation.softPlusBlock(),
                                Activation.softSignBlock(),
                                Activation.leakyReluBlock(0.1f),
                                Activation.eluBlock(1),
                                Activation.seluBlock(),
                                Activation.geluBlock(),
                                Activation.swishBlock(2),
                                Activation.mishBlock(),
                                Activation.preluBlock(),
                                Blocks.identityBlock(),
                                new SequentialBlock().add(linear.build()).add(linear.build()),
                                new ParallelBlock(
                                        all -> new NDList(all.get(0).head().mul(all.get(1).head())),
                                        List.of(linear.build(), linear.build())),
                                Multiplication.builder().setUnits(3).build(),
                                new SparseMax(),
                                BatchNorm.builder().build(),
                                BatchNorm.builder().optCenter(false).optScale(false).build(),
                                Dropout.builder().build(),
                                LayerNorm.builder().build()),
                        on(
                                new Shape(2, 4, 6),
                                Blocks.batchFlattenBlock(),
                                LinearCollection.builder().setUnits(3).build(),
                                BatchNorm.builder().optAxis(2).build(),
                                LayerNorm.builder()
                                        .axis(2)
                                        .optCenter(false)
                                        .optScale(false)
                                        .build(),
                                Conv1d.builder().setKernelShape(line).setFilters(3).build(),
                                Conv1dTranspose.builder()
                                        .setKernelShape(line)
                                        .setFilters(3)
                                        .build(),
                                Pool.maxPool1dBlock(line),
                                Pool.avgPool1dBlock(line),
                                Pool.lpPool1dBlock(2, line),
                                Pool.globalMaxPool1dBlock(),
                                Pool.globalAvgPool1dBlock(),
                                Pool.globalLpPool1dBlock(2),
                                RNN.builder()
                                        .setActivation(RNN.Activation.TANH)
                                        .setStateSize(3)
                                        .setNumLayers(2)
                                        .build(),
                                GRU.builder()
                                        .setStateSize(3)
                                        .setNumLayers(2)
                                        .optDropRate(0.1f)
                                        .optReturnState(true)
                                        .build(),
                                LSTM.builder()
                                        .setStateSize(3)
                                        .setNumLayers(2)
                                        .optBidirectional(true)
                                        .optBatchFirst(false)
                                        .build(),
                                new PointwiseFeedForwardBlock(List.of(5), 3, Activation::gelu),
                                ScaledDotProductAttentionBlock.builder()
                                        .setEmbeddingSize(6)
                                        .setHeadCount(2)
                                        .build(),
                                new TransformerEncoderBlock(6, 2, 8, 0.1f, Activation::gelu)),
                        on(
                                new Shape(2, 2, 4, 4),
                                BatchNorm.builder().build(),
                                Conv2d.builder().setKernelShape(square).setFilters(3).build(),
                                Conv2dTranspose.builder()
                                        .setKernelShape(square)
                                        .setFilters(3)
                                        .build(),
                                Pool.maxPool2dBlock(square),
                                Pool.avgPool2dBlock(square),
                                Pool.lpPool2dBlock(3, square),
                                Pool.globalMaxPool2dBlock(),
                                Pool.globalAvgPool2dBlock(),
                                Pool.globalLpPool2dBlock(3)),
                        on(
                                new Shape(2, 2, 4, 4, 4),
                                Conv3d.builder().setKernelShape(cube).setFilters(3).build(),
                                Pool.maxPool3dBlock(cube),
                                Pool.avgPool3dBlock(cube),
                                Pool.lpPool3dBlock(1, cube),
                                Pool.globalMaxPool3dBlock(),
                                Pool.globalAvgPool3dBlock(),
                                Pool.globalLpPool3dBlock(1)))
                .flatMap(cases -> cases);
    }

    private NDArray variable(long... shape) {
        Shape whole = new Shape(shape);
        NDArray values = manager.arange((float) whole.size()).sin().reshape(whole);
        values.setRequiresGradient(true);
        return values;
    }

    private void initialize(Block block, Shape... inputs) {
        block.setInitializer(new NormalInitializer(0.5f), Parameter.Type.WEIGHT);
        block.initialize(manager, DataType.FLOAT32, inputs);
    }

    private static void assertGradientReaches(NDArray source, Supplier<NDArray> loss) {
        try (GradientCollector collector = Engine.getInstance().newGradientCollector()) {
            collector.backward(loss.get());
        }
        float size = source.getGradient().norm().getFloat();
        assertTrue(size > 0 && Float.isFinite(size), () -> "the gradient's norm is " + size);
    }

    @ParameterizedTest(name = "{index}")
    @MethodSource("blocks")
    void aBlockInfersAndTrains(Block block, Shape input) {
        initialize(block, input);
        NDArray x = variable(input.getShape());
        assertEquals(
                block.getOutputShapes(new Shape[] {input})[0],
                block.forward(store, new NDList(x), false).head().getShape());
        assertGradientReaches(
                x, () -> block.forward(store, new NDList(x), true).head().exp().sum());
    }

    @Test
    void embeddingsTrain() {
        NDList ids = new NDList(manager.create(new int[][] {{0, 2}, {1, 2}}));
        Block words = new TrainableWordEmbedding(new DefaultVocabulary(List.of("a", "b", "c")), 4);
        Block numbers = new IdEmbedding.Builder().setDictionarySize(3).setEmbeddingSize(4).build();
        for (Block block : List.of(words, numbers)) {
            initialize(block, ids.getShapes());
            assertGradientReaches(
                    block.getParameters().valueAt(0).getArray(),
                    () -> block.forward(store, ids, true).head().sum());
        }
        Block constant = new ConstantEmbedding(manager.ones(new Shape(4)));
        initialize(constant, ids.getShapes());
        assertEquals(manager.ones(new Shape(2, 2, 4)), constant.forward(store, ids, false).head());
    }

    @Test
    void bertPretrains() {
        Block bert =
                new BertPretrainingBlock(
                        BertBlock.builder()
                                .nano()
                                .optMaxSequenceLength(4)
                                .optEmbeddingSize(8)
                                .optHiddenSize(8)
                                .optAttentionHeadCount(2)
                                .setTokenDictionarySize(9));
        NDArray tokens = manager.arange(8).reshape(2, 4);
        NDArray masked = manager.create(new int[][] {{0, 2}, {1, 3}});
        NDList inputs = new NDList(tokens, tokens.mod(2), tokens.onesLike(), masked);
        NDList labels = new NDList(manager.create(new int[] {0, 1}), masked, masked.onesLike());
        initialize(bert, inputs.getShapes());
        assertGradientReaches(
                bert.getParameters().valueAt(0).getArray(),
                () ->
                        new BertPretrainingLoss()
                                .evaluate(labels, bert.forward(store, inputs, true)));
    }

    private void assertLossTrains(Loss loss, NDList labels, NDArray... predictions) {
        assertGradientReaches(
                predictions[predictions.length - 1],
                () -> loss.evaluate(labels, new NDList(predictions)).sum());
    }

    @Test
    void everyLossTrains() {
        NDArray scores = variable(2, 3);
        NDList targets = new NDList(manager.eye(2, 3, 0));
        NDList classes = new NDList(manager.create(new float[] {0, 2}));
        for (Loss loss :
                List.of(
                        Loss.l1Loss(),
                        Loss.l2Loss(),
                        Loss.quantileL1Loss(0.3f),
                        Loss.hingeLoss(),
                        Loss.sigmoidBinaryCrossEntropyLoss(),
                        Loss.softmaxCrossEntropyLoss("dense", 2, -1, false, true),
                        Loss.l1WeightedDecay(new NDList(scores)),
                        Loss.l2WeightedDecay(new NDList(scores)),
                        Loss.elasticNetWeightedDecay(new NDList(scores)),
                        new SimpleCompositeLoss()
                                .addLoss(Loss.l1Loss())
                                .addLoss(new IndexLoss(Loss.l2Loss(), 0)))) {
            assertLossTrains(loss, targets, scores);
        }
        assertLossTrains(Loss.softmaxCrossEntropyLoss(), classes, scores);
        assertLossTrains(new TabNetClassificationLoss(), classes, scores, variable(1));
        assertLossTrains(new TabNetRegressionLoss(), targets, scores, variable(1));
        NDList sequences = new NDList(targets.head(), manager.create(new float[] {2, 3}));
        assertLossTrains(Loss.maskedSoftmaxCrossEntropyLoss(), sequences, variable(2, 3, 4));

        NDList boxes =
                new NDList(
                        manager.create(
                                new float[] {0, 0.1f, 0.1f, 0.5f, 0.5f}, new Shape(1, 1, 5)));
        NDArray anchors =
                manager.create(
                        new float[] {0, 0, 0.5f, 0.5f, 0.5f, 0.5f, 1, 1}, new Shape(1, 2, 4));
        assertLossTrains(
                new SingleShotDetectionLoss(), boxes, anchors, variable(1, 2, 2), variable(1, 8));
        Loss yolo =
                YOLOv3Loss.builder()
                        .setNumClasses(2)
                        .setInputShape(new Shape(64, 64))
                        .setAnchorsArray(YOLOv3Loss.getPresetAnchors())
                        .build();
        assertLossTrains(
                yolo, boxes, variable(1, 21, 2, 2), variable(1, 21, 4, 4), variable(1, 21, 8, 8));
    }

    /** The values are those of PyTorch's batch_norm on each ghost batch in turn. */
    @Test
    void ghostBatchesAreNormalizedApart() {
        Block block = GhostBatchNorm.builder().optVirtualBatchSize(2).build();
        NDList batch = new NDList(manager.create(new float[] {1, 3, 10, 20}, new Shape(4, 1)));
        initialize(block, batch.getShapes());
        assertClose(
                manager.create(new float[] {-1, 1, -1, 1}, new Shape(2, 2, 1)),
                block.forward(store, batch, true).head(),
                1e-5);
        assertArrayEquals(
                new double[] {-0.277840, 0.539337, 3.399457, 7.485343},
                doubles(block.forward(store, batch, false).head()),
                1e-5);
        NDArray x = variable(6, 1);
        assertGradientReaches(
                x, () -> block.forward(store, new NDList(x), true).head().exp().sum());
        assertRefused(IllegalArgumentException.class, () -> x.squeeze(0), "squeeze");
    }
}
