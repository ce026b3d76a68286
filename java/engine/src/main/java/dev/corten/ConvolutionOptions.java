package dev.corten;

import java.util.function.Consumer;

/**
 * The immutable options of {@link Ops#convGeneral}. A list has one value for all spatial axes, or
 * one for each.
 */
public final class ConvolutionOptions {

    /** Stride 1, no padding, no dilation and one group. */
    public static final ConvolutionOptions DEFAULT = new ConvolutionOptions();

    long[] stride = {1};
    long[] low = {0};
    long[] high = {0};
    long[] kernelDilation = {1};
    long[] inputDilation = {1};
    int groups = 1;
    boolean flip;

    private ConvolutionOptions() {}

    private ConvolutionOptions with(Consumer<ConvolutionOptions> change) {
        ConvolutionOptions copy = new ConvolutionOptions();
        copy.stride = stride;
        copy.low = low;
        copy.high = high;
        copy.kernelDilation = kernelDilation;
        copy.inputDilation = inputDilation;
        copy.groups = groups;
        copy.flip = flip;
        change.accept(copy);
        return copy;
    }

    public ConvolutionOptions withStride(long... stride) {
        return with(copy -> copy.stride = stride.clone());
    }

    /** Adds zeros at both ends. */
    public ConvolutionOptions withPadding(long... padding) {
        return withPadding(padding, padding);
    }

    /** Adds zeros before and after. A negative width cuts. */
    public ConvolutionOptions withPadding(long[] low, long[] high) {
        return with(
                copy -> {
                    copy.low = low.clone();
                    copy.high = high.clone();
                });
    }

    /** Spaces the kernel's elements this far apart. */
    public ConvolutionOptions withKernelDilation(long... dilation) {
        return with(copy -> copy.kernelDilation = dilation.clone());
    }

    /** Spaces the input's elements this far apart, with zeros between them. */
    public ConvolutionOptions withInputDilation(long... dilation) {
        return with(copy -> copy.inputDilation = dilation.clone());
    }

    /** Divides the input and output channels into groups that do not see each other. */
    public ConvolutionOptions withGroups(int groups) {
        return with(copy -> copy.groups = groups);
    }

    /** Reverses the kernel, which turns the usual cross-correlation into a true convolution. */
    public ConvolutionOptions withFlip(boolean flip) {
        return with(copy -> copy.flip = flip);
    }
}
