import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.Corten;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;

/** Calls the C API through Java's foreign-function API, on the arrays of DJL's engine. */
@SuppressWarnings("restricted")
final class Foreign {

    private static final int INVALID_HANDLE = 2;

    private Foreign() {}

    static MethodHandle function(String name, FunctionDescriptor signature) {
        return Linker.nativeLinker()
                .downcallHandle(SymbolLookup.loaderLookup().find(name).orElseThrow(), signature);
    }

    public static void main(String[] arguments) throws Throwable {
        try (NDManager manager = NDManager.newBaseManager("Corten");
                Arena arena = Arena.ofConfined()) {
            MethodHandle unary =
                    function(
                            "corten_unary",
                            FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_LONG, ADDRESS));
            MethodHandle free = function("corten_free", FunctionDescriptor.of(JAVA_INT, JAVA_LONG));

            long x = Corten.toHandle(manager.create(new float[] {4, 9}));
            MemorySegment result = arena.allocate(JAVA_LONG);
            int status = (int) unary.invokeExact(arena.allocateFrom("sqrt"), x, result);
            NDArray roots = Corten.fromHandle(manager, result.get(JAVA_LONG, 0));
            free.invoke(x);
            free.invoke(result.get(JAVA_LONG, 0));

            check(status == 0 && roots.contentEquals(manager.create(new float[] {2, 3})));
            check((int) free.invokeExact(x) == INVALID_HANDLE);
            MethodHandle lastError = function("corten_last_error", FunctionDescriptor.of(ADDRESS));
            MemorySegment message = (MemorySegment) lastError.invokeExact();
            check(message.reinterpret(Long.MAX_VALUE).getString(0).contains("closed"));
        }
        check(
                (long) function("corten_live_arrays", FunctionDescriptor.of(JAVA_LONG)).invoke()
                        == 0);
    }

    private static void check(boolean holds) {
        if (!holds) {
            throw new AssertionError();
        }
    }
}
