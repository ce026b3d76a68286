package dev.corten.lifetime;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Corten;
import dev.corten.MemoryStatistics;
import dev.corten.Transforms;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;

/**
 * What shows only in a whole process: its exit, its threads, its resident memory and its settings.
 */
@Tag("native")
class ProcessTest {

    @ParameterizedTest
    @ValueSource(strings = {"return", "exit", "halt"})
    void theJvmEndsCleanlyWhileOperationsRun(String how) throws Exception {
        assertEquals("", new Jvm(ExitsUnderLoad.class, "how=" + how).expect(0));
    }

    @Test
    @EnabledOnOs(OS.LINUX)
    void oneThreadMeansNoHelpers() throws Exception {
        new Jvm(CountsHelpers.class, "CORTEN_THREADS=1").expect(0, "helpers: 0");
        new Jvm(CountsHelpers.class, "CORTEN_THREADS=3").expect(0, "helpers: 2");
    }

    @Test
    @EnabledOnOs(OS.LINUX)
    void aMillionReadsKeepResidentMemoryFlat() throws Exception {
        new Jvm(ReadsBack.class).expect(0, "flat");
    }

    @Test
    void theLimitIsASetting() throws Exception {
        new Jvm(Probe.class, "CORTEN_MEMORY_LIMIT=1.5GiB").expect(0, "limit " + (3L << 29));
        new Jvm(Probe.class, "CORTEN_MEMORY_LIMIT=lots")
                .expect(1, "CORTEN_MEMORY_LIMIT must be a size", "'lots'");
    }

    private static void work(NDManager manager) {
        try (NDManager scope = manager.newSubManager()) {
            NDArray x = scope.ones(new Shape(400, 400));
            Transforms.grad(w -> w.matMul(x).tanh().sum()).apply(x).toFloatArray();
        }
    }

    static final class ExitsUnderLoad {

        private ExitsUnderLoad() {}

        public static void main(String[] arguments) throws InterruptedException {
            NDManager manager = Corten.newCollectingManager();
            CountDownLatch busy = new CountDownLatch(20);
            for (int i = 0; i < 4; i++) {
                Thread thread =
                        new Thread(
                                () -> {
                                    while (true) {
                                        work(manager);
                                        busy.countDown();
                                    }
                                });
                thread.setDaemon(true);
                thread.start();
            }
            busy.await();
            String how = System.getProperty("how");
            if (how.equals("exit")) {
                System.exit(0);
            } else if (how.equals("halt")) {
                Runtime.getRuntime().halt(0);
            }
        }
    }

    static final class CountsHelpers {

        private CountsHelpers() {}

        public static void main(String[] arguments) throws IOException {
            NDManager manager = NDManager.newBaseManager();
            work(manager);
            NDArray x = manager.randomNormal(new Shape(300, 300));
            x.inverse().sort().fft(256).toByteBuffer();
            int helpers = 0;
            for (File thread : new File("/proc/self/task").listFiles()) {
                try {
                    helpers +=
                            Files.readString(thread.toPath().resolve("comm")).startsWith("corten-")
                                    ? 1
                                    : 0;
                } catch (IOException hasEnded) {
                    continue;
                }
            }
            System.out.println("helpers: " + helpers);
        }
    }

    static final class ReadsBack {

        private ReadsBack() {}

        public static void main(String[] arguments) throws IOException {
            NDArray integers = NDManager.newBaseManager().arange(64);
            NDArray floats = integers.toType(DataType.FLOAT32, false);
            MemoryStatistics before = Corten.memory(Device.cpu());
            long[] resident = new long[10];
            for (int round = 0; round < resident.length; round++) {
                for (int i = 0; i < 100_000; i++) {
                    assertEquals(i % 64, integers.getInt(i % 64));
                    assertEquals(256, integers.toByteBuffer().remaining());
                    assertEquals(63, floats.toFloatArray()[63]);
                }
                System.gc();
                resident[round] = Jvm.residentBytes();
            }
            assertEquals(before.liveArrays(), Corten.memory(Device.cpu()).liveArrays());
            // The smallest leak, 64 bytes for each read, would add 100 MB.
            long settled = Arrays.stream(resident, 0, 4).max().orElseThrow();
            assertTrue(resident[9] - settled < 40 << 20, Arrays.toString(resident));
            System.out.println("flat");
        }
    }
}
