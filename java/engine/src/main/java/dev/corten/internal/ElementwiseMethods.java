package dev.corten.internal;

import ai.djl.ndarray.NDArray;

/** The operations of {@link NDArray} on each element by itself. */
interface ElementwiseMethods extends NDArray {

    @Override
    default NDArray add(NDArray other) {
        return Calls.array(this, other, Native::add);
    }

    @Override
    default NDArray add(Number n) {
        return Op.ADD.of(this, n);
    }

    @Override
    default NDArray addi(NDArray other) {
        return Op.ADD.update(this, other, false);
    }

    @Override
    default NDArray addi(Number n) {
        return Op.ADD.update(this, n, false);
    }

    @Override
    default NDArray sub(NDArray other) {
        return Calls.array(this, other, Native::sub);
    }

    @Override
    default NDArray sub(Number n) {
        return Op.SUB.of(this, n);
    }

    @Override
    default NDArray subi(NDArray other) {
        return Op.SUB.update(this, other, false);
    }

    @Override
    default NDArray subi(Number n) {
        return Op.SUB.update(this, n, false);
    }

    @Override
    default NDArray mul(NDArray other) {
        return Calls.array(this, other, Native::mul);
    }

    @Override
    default NDArray mul(Number n) {
        return Op.MUL.of(this, n);
    }

    @Override
    default NDArray muli(NDArray other) {
        return Op.MUL.update(this, other, false);
    }

    @Override
    default NDArray muli(Number n) {
        return Op.MUL.update(this, n, false);
    }

    @Override
    default NDArray div(NDArray other) {
        return Calls.array(this, other, Native::div);
    }

    @Override
    default NDArray div(Number n) {
        return Op.DIV.of(this, n);
    }

    @Override
    default NDArray divi(NDArray other) {
        return Op.DIV.update(this, other, false);
    }

    @Override
    default NDArray divi(Number n) {
        return Op.DIV.update(this, n, false);
    }

    @Override
    default NDArray mod(NDArray other) {
        return Op.MOD.of(this, other);
    }

    @Override
    default NDArray mod(Number n) {
        return Op.MOD.of(this, n);
    }

    @Override
    default NDArray modi(NDArray other) {
        return Op.MOD.update(this, other, false);
    }

    @Override
    default NDArray modi(Number n) {
        return Op.MOD.update(this, n, false);
    }

    @Override
    default NDArray pow(NDArray other) {
        return Op.POW.of(this, other);
    }

    @Override
    default NDArray pow(Number n) {
        return Op.POW.of(this, n);
    }

    @Override
    default NDArray powi(NDArray other) {
        return Op.POW.update(this, other, false);
    }

    @Override
    default NDArray powi(Number n) {
        return Op.POW.update(this, n, false);
    }

    @Override
    default NDArray maximum(NDArray other) {
        return Op.MAXIMUM.of(this, other);
    }

    @Override
    default NDArray maximum(Number n) {
        return Op.MAXIMUM.of(this, n);
    }

    @Override
    default NDArray minimum(NDArray other) {
        return Op.MINIMUM.of(this, other);
    }

    @Override
    default NDArray minimum(Number n) {
        return Op.MINIMUM.of(this, n);
    }

    @Override
    default NDArray eq(NDArray other) {
        return Op.EQ.of(this, other);
    }

    @Override
    default NDArray eq(Number n) {
        return Op.EQ.of(this, n);
    }

    @Override
    default NDArray neq(NDArray other) {
        return Op.NEQ.of(this, other);
    }

    @Override
    default NDArray neq(Number n) {
        return Op.NEQ.of(this, n);
    }

    @Override
    default NDArray gt(NDArray other) {
        return Op.GT.of(this, other);
    }

    @Override
    default NDArray gt(Number n) {
        return Op.GT.of(this, n);
    }

    @Override
    default NDArray gte(NDArray other) {
        return Op.GTE.of(this, other);
    }

    @Override
    default NDArray gte(Number n) {
        return Op.GTE.of(this, n);
    }

    @Override
    default NDArray lt(NDArray other) {
        return Op.LT.of(this, other);
    }

    @Override
    default NDArray lt(Number n) {
        return Op.LT.of(this, n);
    }

    @Override
    default NDArray lte(NDArray other) {
        return Op.LTE.of(this, other);
    }

    @Override
    default NDArray lte(Number n) {
        return Op.LTE.of(this, n);
    }

    @Override
    default NDArray xlogy(NDArray other) {
        return Op.XLOGY.of(this, other);
    }

    @Override
    default NDArray atan2(NDArray other) {
        return Op.ATAN2.of(this, other);
    }

    @Override
    default NDArray logicalAnd(NDArray other) {
        return Op.LOGICAL_AND.of(this, other);
    }

    @Override
    default NDArray logicalOr(NDArray other) {
        return Op.LOGICAL_OR.of(this, other);
    }

    @Override
    default NDArray logicalXor(NDArray other) {
        return Op.LOGICAL_XOR.of(this, other);
    }

    @Override
    default NDArray logicalNot() {
        return Op.LOGICAL_NOT.of(this);
    }

    @Override
    default NDArray neg() {
        return Op.NEG.of(this);
    }

    @Override
    default NDArray sign() {
        return Op.SIGN.of(this);
    }

    @Override
    default NDArray abs() {
        return Op.ABS.of(this);
    }

    @Override
    default NDArray square() {
        return Op.SQUARE.of(this);
    }

    @Override
    default NDArray sqrt() {
        return Op.SQRT.of(this);
    }

    @Override
    default NDArray cbrt() {
        return Op.CBRT.of(this);
    }

    @Override
    default NDArray floor() {
        return Op.FLOOR.of(this);
    }

    @Override
    default NDArray ceil() {
        return Op.CEIL.of(this);
    }

    @Override
    default NDArray round() {
        return Op.ROUND.of(this);
    }

    @Override
    default NDArray trunc() {
        return Op.TRUNC.of(this);
    }

    @Override
    default NDArray exp() {
        return Op.EXP.of(this);
    }

    @Override
    default NDArray gammaln() {
        return Op.GAMMALN.of(this);
    }

    @Override
    default NDArray log() {
        return Op.LOG.of(this);
    }

    @Override
    default NDArray log10() {
        return Op.LOG10.of(this);
    }

    @Override
    default NDArray log2() {
        return Op.LOG2.of(this);
    }

    @Override
    default NDArray sin() {
        return Op.SIN.of(this);
    }

    @Override
    default NDArray cos() {
        return Op.COS.of(this);
    }

    @Override
    default NDArray tan() {
        return Op.TAN.of(this);
    }

    @Override
    default NDArray asin() {
        return Op.ASIN.of(this);
    }

    @Override
    default NDArray acos() {
        return Op.ACOS.of(this);
    }

    @Override
    default NDArray atan() {
        return Op.ATAN.of(this);
    }

    @Override
    default NDArray sinh() {
        return Op.SINH.of(this);
    }

    @Override
    default NDArray cosh() {
        return Op.COSH.of(this);
    }

    @Override
    default NDArray tanh() {
        return Op.TANH.of(this);
    }

    @Override
    default NDArray asinh() {
        return Op.ASINH.of(this);
    }

    @Override
    default NDArray acosh() {
        return Op.ACOSH.of(this);
    }

    @Override
    default NDArray atanh() {
        return Op.ATANH.of(this);
    }

    @Override
    default NDArray erf() {
        return Op.ERF.of(this);
    }

    @Override
    default NDArray erfinv() {
        return Op.ERFINV.of(this);
    }

    @Override
    default NDArray conj() {
        return Op.CONJ.of(this);
    }

    @Override
    default NDArray isNaN() {
        return Op.IS_NAN.of(this);
    }

    @Override
    default NDArray isInfinite() {
        return Op.IS_INFINITE.of(this);
    }

    @Override
    default NDArray negi() {
        return Op.NEG.update(this);
    }

    @Override
    default NDArray signi() {
        return Op.SIGN.update(this);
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
