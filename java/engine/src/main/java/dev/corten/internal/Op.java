package dev.corten.internal;

import ai.djl.ndarray.NDArray;

/** The operations that share a native. Each looks up its code by its name. */
public enum Op {
    // Unary
    NEG,
    ABS,
    SIGN,
    SQUARE,
    CONJ,
    FLOOR,
    CEIL,
    ROUND,
    TRUNC,
    RECIPROCAL,
    SQRT,
    RSQRT,
    CBRT,
    EXP,
    EXPM1,
    LOG,
    LOG2,
    LOG10,
    LOG1P,
    SIN,
    COS,
    TAN,
    ASIN,
    ACOS,
    ATAN,
    SINH,
    COSH,
    TANH,
    ASINH,
    ACOSH,
    ATANH,
    ERF,
    ERFINV,
    GAMMALN,
    RELU,
    SIGMOID,
    SILU,
    GELU,
    GELU_TANH,
    SOFTPLUS,
    IS_NAN,
    IS_INFINITE,
    LOGICAL_NOT,

    // Binary
    ADD,
    SUB,
    MUL,
    DIV,
    FLOOR_DIVIDE,
    MOD,
    POW,
    MAXIMUM,
    MINIMUM,
    ATAN2,
    XLOGY,
    LOG_ADD_EXP,
    EQ,
    NEQ,
    LT,
    LTE,
    GT,
    GTE,
    LOGICAL_AND,
    LOGICAL_OR,
    LOGICAL_XOR,
    BITWISE_AND,
    BITWISE_OR,
    BITWISE_XOR,
    LEFT_SHIFT,
    RIGHT_SHIFT,

    // Folds
    SUM,
    PROD,
    MAX,
    MIN;

    /** The code for an optional operation that is left out. */
    public static final int NONE = -1;

    public final int code = Native.opCode(name().replace("_", ""));

    /** Applies a unary operation. */
    public NDArray of(NDArray x) {
        return Calls.array(x, a -> Native.unary(code, a));
    }

    /** Applies a binary operation. */
    public NDArray of(NDArray x, NDArray y) {
        return Calls.array(x, y, (a, b) -> Native.binary(code, a, b));
    }

    /** Applies a binary operation with a number on the right. */
    public NDArray of(NDArray x, Number y) {
        return withNumber(x, y, false);
    }

    /** Applies a binary operation with a number on the left. */
    public NDArray of(Number x, NDArray y) {
        return withNumber(y, x, true);
    }

    /** Folds the axes, or all of them if null. */
    public NDArray over(NDArray x, int[] axes, boolean keepDims) {
        return Calls.array(x, a -> Native.reduce(code, a, axes, keepDims));
    }

    /** Folds along an axis, keeping each running result. */
    public NDArray scan(NDArray x, int axis, boolean reverse, boolean inclusive) {
        return Calls.array(x, a -> Native.scan(code, a, axis, reverse, inclusive, NONE));
    }

    private NDArray withNumber(NDArray x, Number n, boolean reversed) {
        return Calls.array(
                x,
                a ->
                        Native.binaryWithNumber(
                                code, a, Numbers.isDouble(n), Numbers.bits(n), reversed));
    }

    NDArray update(NDArray target) {
        return Calls.update(h -> Native.unaryInPlace(code, h[0]), target);
    }

    NDArray update(NDArray target, NDArray other, boolean reversed) {
        return Calls.update(
                h -> Native.binaryInPlace(code, h[0], h[1], false, 0, reversed),
                target,
                Calls.required(other));
    }

    NDArray update(NDArray target, Number n, boolean reversed) {
        return Calls.update(
                h ->
                        Native.binaryInPlace(
                                code, h[0], 0, Numbers.isDouble(n), Numbers.bits(n), reversed),
                target);
    }
}
