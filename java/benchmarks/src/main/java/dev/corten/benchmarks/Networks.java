package dev.corten.benchmarks;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.ParallelBlock;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.pooling.Pool;

import java.util.List;

/** The networks whose training is timed, as in compare/peers/networks.py. Each has ten classes. */
final class Networks {

    private static final int CLASSES = 10;

    /**
     * MobileNetV2's stages: the expansion, the width, the number of blocks and the first stride.
     */
    private static final int[][] STAGES = {
        {1, 16, 1, 1},
        {6, 24, 2, 2},
        {6, 32, 3, 2},
        {6, 64, 4, 2},
        {6, 96, 3, 1},
        {6, 160, 3, 2},
        {6, 320, 1, 1}
    };

    private Networks() {}

    static Block perceptron() {
        return new SequentialBlock()
                .add(linear(256))
                .add(Activation.reluBlock())
                .add(linear(128))
                .add(Activation.reluBlock())
                .add(linear(CLASSES));
    }

    static Block convolutions() {
        SequentialBlock block = new SequentialBlock();
        for (int filters : new int[] {32, 64}) {
            block.add(normalized(filters, 3, 1, 1))
                    .add(Activation.reluBlock())
                    .add(Pool.maxPool2dBlock(square(2)));
        }
        return block.add(Blocks.batchFlattenBlock()).add(linear(CLASSES));
    }

    static Block resNet18() {
        SequentialBlock block =
                normalized(64, 7, 2, 1)
                        .add(Activation.reluBlock())
                        .add(Pool.maxPool2dBlock(square(3), square(2), square(1)));
        for (int at = 0; at < 8; at++) {
            int width = 64 << at / 2;
            int stride = at > 0 && at % 2 == 0 ? 2 : 1;
            Block body =
                    normalized(width, 3, stride, 1)
                            .add(Activation.reluBlock())
                            .add(normalized(width, 3, 1, 1));
            block.add(sum(body, stride == 1 ? Blocks.identityBlock() : normalized(width, 1, 2, 1)))
                    .add(Activation.reluBlock());
        }
        return block.add(Pool.globalAvgPool2dBlock()).add(linear(CLASSES));
    }

    static Block mobileNetV2() {
        SequentialBlock block = relu6(normalized(32, 3, 2, 1));
        int channels = 32;
        for (int[] stage : STAGES) {
            for (int at = 0; at < stage[2]; at++) {
                int wide = stage[0] * channels;
                SequentialBlock body =
                        wide == channels ? new SequentialBlock() : relu6(normalized(wide, 1, 1, 1));
                channels = stage[1];
                body.add(relu6(normalized(wide, 3, at == 0 ? stage[3] : 1, wide)))
                        .add(normalized(channels, 1, 1, 1));
                block.add(at == 0 ? body : sum(body, Blocks.identityBlock()));
            }
        }
        return block.add(relu6(normalized(1280, 1, 1, 1)))
                .add(Pool.globalAvgPool2dBlock())
                .add(linear(CLASSES));
    }

    /** Classifies by an encoder's first token. */
    static Block classifier(Block encoder) {
        return new SequentialBlock()
                .add(encoder)
                .add(states -> new NDList(states.head().get(":, 0")))
                .add(linear(CLASSES));
    }

    private static SequentialBlock normalized(int filters, int size, int stride, int groups) {
        Conv2d.Builder convolution =
                Conv2d.builder()
                        .setFilters(filters)
                        .setKernelShape(square(size))
                        .optStride(square(stride))
                        .optPadding(square(size / 2))
                        .optGroups(groups)
                        .optBias(false);
        return new SequentialBlock().add(convolution.build()).add(BatchNorm.builder().build());
    }

    private static SequentialBlock relu6(SequentialBlock block) {
        return block.addSingleton(x -> x.clip(0, 6));
    }

    private static Block sum(Block first, Block second) {
        return new ParallelBlock(
                both -> new NDList(both.get(0).head().add(both.get(1).head())),
                List.of(first, second));
    }

    private static Block linear(int units) {
        return Linear.builder().setUnits(units).build();
    }

    private static Shape square(int size) {
        return new Shape(size, size);
    }
}
