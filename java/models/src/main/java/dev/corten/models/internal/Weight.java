package dev.corten.models.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.nn.Activation;
import ai.djl.nn.Parameter;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.Precision;

/**
 * An (out, in) matrix in the form that a precision stores it. Results belong to the manager of the
 * input.
 */
sealed interface Weight {

    /**
     * Returns {@code activation(x × weightᵀ + bias) + residual}. The bias and the residual may be
     * null.
     */
    NDArray multiply(
            Pass pass, NDArray x, NDArray bias, FusedActivation activation, NDArray residual);

    /** Returns rows in float32, and leaves temporaries in the manager of the indices. */
    NDArray rows(Pass pass, NDArray indices);

    /** Converts float32 values, which it takes over, and adds the parts to a block. */
    static Weight of(NDArray values, Precision precision, PretrainedBlock block, String name) {
        int group = precision == Precision.Q4 ? 32 : 64;
        if (precision == Precision.FLOAT32) {
            return new Floats(block.add(name, Parameter.Type.WEIGHT, values));
        }
        try (values) {
            if (precision == Precision.INT8) {
                NDList parts = Ops.quantizeRows(values);
                return new Bytes(
                        block.addFrozen(name, parts.get(0)),
                        block.addFrozen(name + "Scales", parts.get(1)));
            }
            if ((precision == Precision.Q8 || precision == Precision.Q4)
                    && values.size(1) % group == 0) {
                int bits = precision == Precision.Q4 ? 4 : 8;
                NDList parts = Ops.quantize(values, group, bits);
                try (NDArray scales = parts.get(1);
                        NDArray offsets = parts.get(2)) {
                    return new Groups(
                            block.addFrozen(name, parts.get(0)),
                            block.addFrozen(name + "Scales", scales.toType(DataType.FLOAT16, true)),
                            block.addFrozen(
                                    name + "Offsets", offsets.toType(DataType.FLOAT16, true)),
                            group,
                            bits);
                }
            }
            DataType type = precision == Precision.BFLOAT16 ? DataType.BFLOAT16 : DataType.FLOAT16;
            return new Floats(block.add(name, Parameter.Type.WEIGHT, values.toType(type, true)));
        }
    }

    private static NDArray pick(Pass pass, Parameter table, NDArray indices) {
        return pass.value(table).get(indices.getManager(), new NDIndex("{}", indices));
    }

    /** Leaves temporaries in the manager of {@code x}. */
    static NDArray activate(NDArray x, FusedActivation activation) {
        return switch (activation) {
            case NONE -> x;
            case RELU -> Activation.relu(x);
            case GELU -> Activation.gelu(x);
            case GELU_TANH ->
                    Ops.sigmoid(
                                    x.square()
                                            .muli(0.044715)
                                            .addi(1)
                                            .muli(x)
                                            .muli(2 * Math.sqrt(2 / Math.PI)))
                            .muli(x);
            case SILU -> Activation.swish(x, 1);
            case SIGMOID -> Ops.sigmoid(x);
            case TANH -> x.tanh();
        };
    }

    record Floats(Parameter values) implements Weight {

        @Override
        public NDArray multiply(
                Pass pass, NDArray x, NDArray bias, FusedActivation activation, NDArray residual) {
            return Ops.linear(x, pass.value(values), bias, activation, residual);
        }

        @Override
        public NDArray rows(Pass pass, NDArray indices) {
            return pick(pass, values, indices).toType(DataType.FLOAT32, false);
        }
    }

    record Bytes(Parameter values, Parameter scales) implements Weight {

        @Override
        public NDArray multiply(
                Pass pass, NDArray x, NDArray bias, FusedActivation activation, NDArray residual) {
            return Ops.int8Linear(
                    x, pass.value(values), pass.value(scales), bias, activation, residual);
        }

        @Override
        public NDArray rows(Pass pass, NDArray indices) {
            return pick(pass, values, indices).mul(pick(pass, scales, indices).expandDims(-1));
        }
    }

    record Groups(Parameter codes, Parameter scales, Parameter offsets, int size, int bits)
            implements Weight {

        @Override
        public NDArray multiply(
                Pass pass, NDArray x, NDArray bias, FusedActivation activation, NDArray residual) {
            NDArray product =
                    Ops.quantizedMatMul(
                            x,
                            pass.value(codes),
                            pass.value(scales),
                            pass.value(offsets),
                            true,
                            size,
                            bits);
            NDArray activated = activate(bias == null ? product : product.addi(bias), activation);
            return residual == null ? activated : activated.addi(residual);
        }

        @Override
        public NDArray rows(Pass pass, NDArray indices) {
            return Ops.dequantize(
                    pick(pass, codes, indices),
                    pick(pass, scales, indices).toType(DataType.FLOAT32, false),
                    pick(pass, offsets, indices),
                    size,
                    bits);
        }
    }
}
