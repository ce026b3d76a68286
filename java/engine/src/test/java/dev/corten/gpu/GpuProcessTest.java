package dev.corten.gpu;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Compiled;
import dev.corten.Ops;
import dev.corten.Transforms;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** What happens once in a process: finding NVIDIA's libraries, and losing the GPU for good. */
@Tag("gpu")
class GpuProcessTest {

    private static final String LIBRARIES = System.getenv().getOrDefault("LD_LIBRARY_PATH", "");

    @TempDir Path folder;

    @Test
    void kernelsAreKeptOnDiskAndADamagedOneIsCompiledAgain() throws Exception {
        assertEquals("6.0", run("sum", LIBRARIES));
        List<Path> kernels;
        try (Stream<Path> files = Files.list(folder)) {
            kernels = files.toList();
        }
        Object written = Files.getLastModifiedTime(kernels.get(0));
        assertEquals("6.0", run("sum", LIBRARIES));
        assertEquals(written, Files.getLastModifiedTime(kernels.get(0)));
        Files.writeString(kernels.get(0), "not a kernel any more");
        assertEquals("6.0", run("sum", LIBRARIES));
    }

    @Test
    void aMissingLibraryIsNamedWithItsSource() throws Exception {
        assertMatches(
                "gpu\\(0\\) is not available: .* library path: .*nvidia-.*",
                failure(copies("driver", "libcuda.so")));
    }

    @Test
    void whatIsRefusedHidesNothingAndIsListed() throws Exception {
        String stub = copies("stubs", "libcuda.so");
        String old = copies("cuda11", "libnvrtc.so", "libcublasLt.so");
        String late = copies("cuda13", "libnvrtc.so.13");
        Files.writeString(Path.of(old, "libnvrtc.so.12"), "no library");
        assertEquals("6.0", run("sum", stub, old, late, LIBRARIES));
        assertMatches(".*no NVIDIA driver works .*stubs/libcuda.so: it is a stub.*", failure(stub));
        assertMatches(
                ".*no NVRTC works .*so.12: .*too short.*libnvrtc.so: it is of CUDA 11.*so.13: it is"
                        + " of CUDA 13.*driver for CUDA 12.*",
                failure(copies("driver", "libcuda.so.1"), old, late));
    }

    @Test
    void librariesAreFoundUnderTheirNamesOnWindows() throws Exception {
        assertEquals(
                "6.0",
                run(
                        "sum",
                        copies("cuda12", "nvcuda.dll", "nvrtc64_120_0.dll", "cublasLt64_12.dll")));
        assertEquals(
                "6.0",
                run(
                        "sum",
                        copies("cuda13", "nvcuda.dll", "nvrtc64_130_0.dll", "cublasLt64_13.dll")));
    }

    @Test
    void aVoltaNeedsOlderLibrariesAndMultipliesBfloat16() throws Exception {
        String newest = copies("cuda13", "libcuda.so.1", "libnvrtc.so.13");
        assertEquals("3.0 4.0", run("volta", LIBRARIES));
        assertMatches(".*CUDA 13, which does not serve sm_70.*", run("volta", newest));
    }

    @Test
    void afterACrashEveryErrorNamesItAndAsksForARestart() throws Exception {
        assumeTrue(Shim.isPresent());
        List<String> messages = run("crash", LIBRARIES).lines().toList();
        assertEquals(3, messages.size());
        messages.forEach(
                message ->
                        assertMatches(
                                ".*CUDA_ERROR_ILLEGAL_ADDRESS.*the process must restart", message));
    }

    @Test
    void loadedKernelsAreBounded() throws Exception {
        assumeTrue(Shim.isPresent());
        assertEquals("1024", run("chains", LIBRARIES));
    }

    private static void assertMatches(String pattern, String text) {
        assertTrue(text.matches(pattern), text);
    }

    /** A copy of the shim acts as its folder's name says. */
    private String copies(String name, String... files) throws IOException {
        assumeTrue(Shim.isPresent());
        Path own = Files.createDirectory(folder.resolve(name));
        Path shim = Path.of(LIBRARIES.split(File.pathSeparator)[0], "libcuda.so");
        Path first = Files.copy(shim, own.resolve(files[0]));
        for (int at = 1; at < files.length; at++) {
            Files.createLink(own.resolve(files[at]), first);
        }
        return own.toString();
    }

    private String failure(String... libraries) throws Exception {
        String outcome = run("sum", libraries);
        // The system's own folders may have real ones.
        assumeTrue(!outcome.equals("6.0"));
        return outcome;
    }

    private String run(String scene, String... libraries) throws Exception {
        ProcessBuilder builder =
                new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-XX:TieredStopAtLevel=1",
                        "-cp",
                        System.getProperty("java.class.path"),
                        Scenes.class.getName(),
                        scene);
        builder.environment().put("LD_LIBRARY_PATH", String.join(File.pathSeparator, libraries));
        builder.environment().put("CORTEN_KERNEL_CACHE", folder.toString());
        builder.environment().remove("CORTEN_DEVICE");
        Process process = builder.redirectError(ProcessBuilder.Redirect.INHERIT).start();
        return new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8).strip();
    }

    static final class Scenes {
        private Scenes() {}

        public static void main(String[] args) {
            if (args[0].equals("volta")) {
                Shim.CAPABILITY.set(70);
            }
            reporting(
                    () -> {
                        try (NDManager manager = NDManager.newBaseManager(Device.gpu())) {
                            NDArray x = manager.create(new float[] {1, 2, 3});
                            switch (args[0]) {
                                case "volta" ->
                                        multiply(manager.ones(new Shape(3, 3), DataType.BFLOAT16));
                                case "crash" -> crash(x);
                                case "chains" -> loadChains(x);
                                default -> System.out.println(x.sum().getFloat());
                            }
                        }
                    });
        }

        private static void reporting(Runnable work) {
            try {
                work.run();
            } catch (EngineException e) {
                System.out.println(e.getMessage());
            }
        }

        private static void multiply(NDArray ones) {
            Runnable work =
                    () -> {
                        for (NDArray product :
                                List.of(ones.matMul(ones), Ops.linear(ones, ones, ones.get(0)))) {
                            System.out.print(
                                    product.toType(DataType.FLOAT32, false).getFloat(0, 0) + " ");
                        }
                    };
            assertEquals(2, Shim.WIDE_PRODUCTS.during(work));
        }

        private static void crash(NDArray x) {
            x.matMul(x).close();
            Shim.CRASH.set(700);
            reporting(() -> x.matMul(x));
            reporting(x::toFloatArray);
            reporting(x::exp);
        }

        /** Each number's bits spell another chain. */
        private static void loadChains(NDArray x) {
            Shim.IS_HOLLOW.set(1);
            long most = 0;
            for (int number = 0; number < 1100; number++) {
                int bits = number;
                try (Compiled<NDArray> chain =
                        Transforms.compile(
                                (NDArray y) -> {
                                    for (int bit = 0; bit < 11; bit++) {
                                        y = (bits >> bit & 1) == 0 ? y.sin() : y.cos();
                                    }
                                    return y;
                                })) {
                    chain.apply(x).close();
                }
                most = Math.max(most, Shim.MODULES.get());
            }
            System.out.println(most);
        }
    }
}
