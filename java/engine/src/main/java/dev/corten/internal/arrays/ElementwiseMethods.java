package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.bridge.Codes.BinaryOp;
import dev.corten.internal.bridge.Codes.UnaryOp;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Numbers;

/** The operations of {@link NDArray} on each element by itself. */
interface ElementwiseMethods extends NDArray {

    @Override
    default NDArray add(NDArray other) {
        return Calls.array(this, other, Native::add);
    }

    @Override
    default NDArray add(Number n) {
        return Apply.binary(BinaryOp.ADD, this, n);
    }

    @Override
    default NDArray addi(NDArray other) {
        return Apply.inPlace(BinaryOp.ADD, this, other, false);
    }

    @Override
    default NDArray addi(Number n) {
        return Apply.inPlace(BinaryOp.ADD, this, n, false);
    }

    @Override
    default NDArray sub(NDArray other) {
        return Calls.array(this, other, Native::sub);
    }

    @Override
    default NDArray sub(Number n) {
        return Apply.binary(BinaryOp.SUB, this, n);
    }

    @Override
    default NDArray subi(NDArray other) {
        return Apply.inPlace(BinaryOp.SUB, this, other, false);
    }

    @Override
    default NDArray subi(Number n) {
        return Apply.inPlace(BinaryOp.SUB, this, n, false);
    }

    @Override
    default NDArray mul(NDArray other) {
        return Calls.array(this, other, Native::mul);
    }

    @Override
    default NDArray mul(Number n) {
        return Apply.binary(BinaryOp.MUL, this, n);
    }

    @Override
    default NDArray muli(NDArray other) {
        return Apply.inPlace(BinaryOp.MUL, this, other, false);
    }

    @Override
    default NDArray muli(Number n) {
        return Apply.inPlace(BinaryOp.MUL, this, n, false);
    }

    @Override
    default NDArray div(NDArray other) {
        return Calls.array(this, other, Native::div);
    }

    @Override
    default NDArray div(Number n) {
        return Apply.binary(BinaryOp.DIV, this, n);
    }

    @Override
    default NDArray divi(NDArray other) {
        return Apply.inPlace(BinaryOp.DIV, this, other, false);
    }

    @Override
    default NDArray divi(Number n) {
        return Apply.inPlace(BinaryOp.DIV, this, n, false);
    }

    @Override
    default NDArray mod(NDArray other) {
        return Apply.binary(BinaryOp.MOD, this, other);
    }

    @Override
    default NDArray mod(Number n) {
        return Apply.binary(BinaryOp.MOD, this, n);
    }

    @Override
    default NDArray modi(NDArray other) {
        return Apply.inPlace(BinaryOp.MOD, this, other, false);
    }

    @Override
    default NDArray modi(Number n) {
        return Apply.inPlace(BinaryOp.MOD, this, n, false);
    }

    @Override
    default NDArray pow(NDArray other) {
        return Apply.binary(BinaryOp.POW, this, other);
    }

    @Override
    default NDArray pow(Number n) {
        return Apply.binary(BinaryOp.POW, this, n);
    }

    @Override
    default NDArray powi(NDArray other) {
        return Apply.inPlace(BinaryOp.POW, this, other, false);
    }

    @Override
    default NDArray powi(Number n) {
        return Apply.inPlace(BinaryOp.POW, this, n, false);
    }

    @Override
    default NDArray maximum(NDArray other) {
        return Apply.binary(BinaryOp.MAXIMUM, this, other);
    }

    @Override
    default NDArray maximum(Number n) {
        return Apply.binary(BinaryOp.MAXIMUM, this, n);
    }

    @Override
    default NDArray minimum(NDArray other) {
        return Apply.binary(BinaryOp.MINIMUM, this, other);
    }

    @Override
    default NDArray minimum(Number n) {
        return Apply.binary(BinaryOp.MINIMUM, this, n);
    }

    @Override
    default NDArray eq(NDArray other) {
        return Apply.binary(BinaryOp.EQ, this, other);
    }

    @Override
    default NDArray eq(Number n) {
        return Apply.binary(BinaryOp.EQ, this, n);
    }

    @Override
    default NDArray neq(NDArray other) {
        return Apply.binary(BinaryOp.NEQ, this, other);
    }

    @Override
    default NDArray neq(Number n) {
        return Apply.binary(BinaryOp.NEQ, this, n);
    }

    @Override
    default NDArray gt(NDArray other) {
        return Apply.binary(BinaryOp.GT, this, other);
    }

    @Override
    default NDArray gt(Number n) {
        return Apply.binary(BinaryOp.GT, this, n);
    }

    @Override
    default NDArray gte(NDArray other) {
        return Apply.binary(BinaryOp.GTE, this, other);
    }

    @Override
    default NDArray gte(Number n) {
        return Apply.binary(BinaryOp.GTE, this, n);
    }

    @Override
    default NDArray lt(NDArray other) {
        return Apply.binary(BinaryOp.LT, this, other);
    }

    @Override
    default NDArray lt(Number n) {
        return Apply.binary(BinaryOp.LT, this, n);
    }

    @Override
    default NDArray lte(NDArray other) {
        return Apply.binary(BinaryOp.LTE, this, other);
    }

    @Override
    default NDArray lte(Number n) {
        return Apply.binary(BinaryOp.LTE, this, n);
    }

    @Override
    default NDArray xlogy(NDArray other) {
        return Apply.binary(BinaryOp.XLOGY, this, other);
    }

    @Override
    default NDArray atan2(NDArray other) {
        return Apply.binary(BinaryOp.ATAN2, this, other);
    }

    @Override
    default NDArray logicalAnd(NDArray other) {
        return Apply.binary(BinaryOp.LOGICAL_AND, this, other);
    }

    @Override
    default NDArray logicalOr(NDArray other) {
        return Apply.binary(BinaryOp.LOGICAL_OR, this, other);
    }

    @Override
    default NDArray logicalXor(NDArray other) {
        return Apply.binary(BinaryOp.LOGICAL_XOR, this, other);
    }

    @Override
    default NDArray logicalNot() {
        return Apply.unary(UnaryOp.LOGICAL_NOT, this);
    }

    @Override
    default NDArray neg() {
        return Apply.unary(UnaryOp.NEG, this);
    }

    @Override
    default NDArray sign() {
        return Apply.unary(UnaryOp.SIGN, this);
    }

    @Override
    default NDArray abs() {
        return Apply.unary(UnaryOp.ABS, this);
    }

    @Override
    default NDArray square() {
        return Apply.unary(UnaryOp.SQUARE, this);
    }

    @Override
    default NDArray sqrt() {
        return Apply.unary(UnaryOp.SQRT, this);
    }

    @Override
    default NDArray cbrt() {
        return Apply.unary(UnaryOp.CBRT, this);
    }

    @Override
    default NDArray floor() {
        return Apply.unary(UnaryOp.FLOOR, this);
    }

    @Override
    default NDArray ceil() {
        return Apply.unary(UnaryOp.CEIL, this);
    }

    @Override
    default NDArray round() {
        return Apply.unary(UnaryOp.ROUND, this);
    }

    @Override
    default NDArray trunc() {
        return Apply.unary(UnaryOp.TRUNC, this);
    }

    @Override
    default NDArray exp() {
        return Apply.unary(UnaryOp.EXP, this);
    }

    @Override
    default NDArray gammaln() {
        return Apply.unary(UnaryOp.GAMMALN, this);
    }

    @Override
    default NDArray log() {
        return Apply.unary(UnaryOp.LOG, this);
    }

    @Override
    default NDArray log10() {
        return Apply.unary(UnaryOp.LOG10, this);
    }

    @Override
    default NDArray log2() {
        return Apply.unary(UnaryOp.LOG2, this);
    }

    @Override
    default NDArray sin() {
        return Apply.unary(UnaryOp.SIN, this);
    }

    @Override
    default NDArray cos() {
        return Apply.unary(UnaryOp.COS, this);
    }

    @Override
    default NDArray tan() {
        return Apply.unary(UnaryOp.TAN, this);
    }

    @Override
    default NDArray asin() {
        return Apply.unary(UnaryOp.ASIN, this);
    }

    @Override
    default NDArray acos() {
        return Apply.unary(UnaryOp.ACOS, this);
    }

    @Override
    default NDArray atan() {
        return Apply.unary(UnaryOp.ATAN, this);
    }

    @Override
    default NDArray sinh() {
        return Apply.unary(UnaryOp.SINH, this);
    }

    @Override
    default NDArray cosh() {
        return Apply.unary(UnaryOp.COSH, this);
    }

    @Override
    default NDArray tanh() {
        return Apply.unary(UnaryOp.TANH, this);
    }

    @Override
    default NDArray asinh() {
        return Apply.unary(UnaryOp.ASINH, this);
    }

    @Override
    default NDArray acosh() {
        return Apply.unary(UnaryOp.ACOSH, this);
    }

    @Override
    default NDArray atanh() {
        return Apply.unary(UnaryOp.ATANH, this);
    }

    @Override
    default NDArray erf() {
        return Apply.unary(UnaryOp.ERF, this);
    }

    @Override
    default NDArray erfinv() {
        return Apply.unary(UnaryOp.ERFINV, this);
    }

    @Override
    default NDArray conj() {
        return Apply.unary(UnaryOp.CONJ, this);
    }

    @Override
    default NDArray isNaN() {
        return Apply.unary(UnaryOp.IS_NAN, this);
    }

    @Override
    default NDArray isInfinite() {
        return Apply.unary(UnaryOp.IS_INFINITE, this);
    }

    @Override
    default NDArray negi() {
        return Apply.inPlace(UnaryOp.NEG, this);
    }

    @Override
    default NDArray signi() {
        return Apply.inPlace(UnaryOp.SIGN, this);
    }

    @Override
    default NDArray toDegrees() {
        return mul(180 / Math.PI);
    }

    @Override
    default NDArray toRadians() {
        return mul(Math.PI / 180);
    }

    @Override
    default NDArray clip(Number min, Number max) {
        return Calls.array(
                this,
                x ->
                        Native.clip(
                                x,
                                Numbers.isDouble(min),
                                Numbers.bits(min),
                                Numbers.isDouble(max),
                                Numbers.bits(max)));
    }
}
