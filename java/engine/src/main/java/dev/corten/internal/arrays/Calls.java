package dev.corten.internal.arrays;

import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;

import dev.corten.internal.bridge.Buffers;
import dev.corten.internal.bridge.Codes.Failure;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Failures;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.Placement;
import dev.corten.internal.lifetimes.Pressure;

import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongBinaryOperator;
import java.util.function.LongUnaryOperator;
import java.util.function.ToLongFunction;

/**
 * Runs natives on arrays. Operands stay reachable until the native returns, arrays of other engines
 * are copied for the length of the call, and results go to the first operand's manager.
 */
public final class Calls {

    private Calls() {}

    public static NDArray array(NDArray x, LongUnaryOperator call) {
        if (x instanceof CortenNDArray own && isDirect()) {
            long result;
            try {
                result = call.applyAsLong(own.handle());
            } catch (IllegalStateException e) {
                throw explained(e, own);
            } catch (EngineException e) {
                Pressure.makeRoomOrThrow(e);
                return array(h -> call.applyAsLong(h[0]), x);
            }
            Reference.reachabilityFence(own);
            return CortenNDArray.adopt(own.getManager(), result);
        }
        return array(h -> call.applyAsLong(h[0]), x);
    }

    public static NDArray array(NDArray x, NDArray y, LongBinaryOperator call) {
        if (x instanceof CortenNDArray left && y instanceof CortenNDArray right && isDirect()) {
            long result;
            try {
                result = call.applyAsLong(left.handle(), right.handle());
            } catch (IllegalStateException e) {
                throw explained(e, left, right);
            } catch (EngineException e) {
                Pressure.makeRoomOrThrow(e);
                return array(h -> call.applyAsLong(h[0], h[1]), x, y);
            }
            Reference.reachabilityFence(left);
            Reference.reachabilityFence(right);
            return CortenNDArray.adopt(left.getManager(), result);
        }
        return array(h -> call.applyAsLong(h[0], h[1]), x, y);
    }

    /** The call gets the operands' handles in order, with 0 for null. */
    public static NDArray array(ToLongFunction<long[]> call, NDArray... operands) {
        return array(managerOf(operands), call, operands);
    }

    /** Gives the result to another manager than the first operand's. */
    public static NDArray array(NDManager owner, ToLongFunction<long[]> call, NDArray... operands) {
        return CortenNDArray.adopt(
                owner, Pressure.retrying(() -> value(call::applyAsLong, operands)));
    }

    /** For a native that makes an array from numbers, on the owner's device. */
    public static NDArray created(
            NDManager owner, ToLongFunction<long[]> call, NDArray... operands) {
        return array(owner, h -> Placement.creating(owner, () -> call.applyAsLong(h)), operands);
    }

    public static NDList list(Function<long[], long[]> call, NDArray... operands) {
        return list(managerOf(operands), call, operands);
    }

    public static NDList list(NDManager owner, Function<long[], long[]> call, NDArray... operands) {
        return CortenNDArray.adoptAll(owner, Pressure.retrying(() -> value(call, operands)));
    }

    /**
     * For a native that only moves the first operand's elements, so that it also serves strings.
     */
    public static NDArray moved(NDArray x, LongUnaryOperator call) {
        return x instanceof StringArray
                ? moved(x.getManager(), h -> call.applyAsLong(h[0]), x)
                : array(x, call);
    }

    static NDArray moved(NDManager owner, ToLongFunction<long[]> call, NDArray... operands) {
        return operands[0] instanceof StringArray
                ? StringArray.rearrange(owner, h -> new long[] {call.applyAsLong(h)}, operands)
                        .head()
                : array(owner, call, operands);
    }

    static NDList movedList(NDManager owner, Function<long[], long[]> call, NDArray... operands) {
        return operands[0] instanceof StringArray
                ? StringArray.rearrange(owner, call, operands)
                : list(owner, call, operands);
    }

    /** For an operand whose null handle would mean something else to the native. */
    public static NDArray required(NDArray operand) {
        if (operand == null) {
            throw new IllegalArgumentException("argument: an array cannot be null");
        }
        return operand;
    }

    /** Runs a native that changes its first operand, and returns that operand. */
    public static NDArray update(Consumer<long[]> call, NDArray... operands) {
        if (!(operands[0] instanceof CortenNDArray)) {
            throw new IllegalArgumentException(
                    "only a numeric Corten array can be updated in place");
        }
        return value(
                handles -> {
                    call.accept(handles);
                    return operands[0];
                },
                operands);
    }

    public static <T> T value(Function<long[], T> call, NDArray... operands) {
        long[] handles = new long[operands.length];
        try {
            for (int i = 0; i < operands.length; i++) {
                if (operands[i] instanceof CortenNDArray own) {
                    handles[i] = own.handle();
                } else if (operands[i] != null) {
                    handles[i] = copyOf(operands[i]);
                }
            }
            CortenGradientCollector collector = CortenGradientCollector.ofVirtualThread();
            return collector == null
                    ? call.apply(handles)
                    : collector.during(() -> call.apply(handles));
        } catch (IllegalStateException e) {
            throw explained(e, operands);
        } finally {
            for (int i = 0; i < operands.length; i++) {
                if (handles[i] != 0 && !(operands[i] instanceof CortenNDArray)) {
                    Native.close(handles[i]);
                }
            }
            Reference.reachabilityFence(operands);
        }
    }

    /** Whether the native library knows by itself which collector records this thread. */
    private static boolean isDirect() {
        return CortenGradientCollector.ofVirtualThread() == null;
    }

    /** When another thread closes an operand as a call starts, the native knows only its handle. */
    static IllegalStateException explained(IllegalStateException error, NDArray... operands) {
        if (Failures.is(Failure.STALE_HANDLE, error)) {
            for (NDArray operand : operands) {
                if (operand instanceof CortenNDArray own && own.isReleased()) {
                    return own.closedError();
                }
            }
        }
        return error;
    }

    /** Returns the handle of a copy of another engine's array. */
    public static long copyOf(NDArray foreign) {
        DataType type = foreign.getDataType();
        DataTypes.toNative(type);
        return Buffers.toNative(foreign.toByteBuffer(), foreign.getShape(), type);
    }

    /** The first array followed by the others. */
    public static NDArray[] join(NDArray first, List<NDArray> others) {
        NDArray[] all = new NDArray[1 + others.size()];
        Arrays.setAll(all, at -> at == 0 ? first : others.get(at - 1));
        return all;
    }

    private static NDManager managerOf(NDArray[] operands) {
        if (operands.length == 0 || operands[0] == null) {
            throw new IllegalArgumentException("the operation needs an array, but got none");
        }
        return operands[0].getManager();
    }
}
