package dev.corten.lifetime;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.Corten;
import dev.corten.Transforms;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

import javax.management.MBeanServer;
import javax.management.ObjectName;

@EnabledOnOs(OS.LINUX)
@Tag("native")
class RedeployTest {

    @Test
    void anUndeployedApplicationLeavesNothingAndTheNextStartsAfresh() throws Exception {
        new Jvm(Server.class).expect(0, "3 deployments, 1 distinct start");
    }

    /** Closes nothing, keeps all in a static field, and changes every setting. */
    public static final class Application implements Callable<String> {

        private static final List<Object> KEPT = new ArrayList<>();

        @Override
        public String call() {
            String start =
                    Corten.threads()
                            + " "
                            + Corten.instructionSet()
                            + " "
                            + Corten.memory(Device.cpu());
            Corten.setThreads(5);
            Corten.setInstructionSet("portable");
            Corten.setMemoryLimit(Device.cpu(), 1L << 30);
            NDArray x = NDManager.newBaseManager().ones(new Shape(1 << 24));
            KEPT.add(x.add(x));
            KEPT.add(Corten.newCollectingManager().ones(new Shape(9)));
            KEPT.add(Transforms.compile(NDArray::exp));
            KEPT.add(Engine.getInstance().newGradientCollector());
            x.setRequiresGradient(true);
            KEPT.add(
                    Transforms.customVjp(NDArray::neg, (input, output, cotangent) -> cotangent)
                            .apply(x));
            return start;
        }
    }

    /** Its worker outlives the applications, and uses nothing of Corten's itself. */
    static final class Server {

        private static final MBeanServer BEANS = ManagementFactory.getPlatformMBeanServer();

        private Server() {}

        public static void main(String[] arguments) throws Exception {
            ExecutorService worker = Executors.newSingleThreadExecutor();
            worker.submit(() -> {}).get();
            List<String> starts = new ArrayList<>();
            try {
                for (int round = 0; round < 3; round++) {
                    Reference<?> loader = worker.submit(() -> deploy(starts)).get();
                    for (int attempt = 0;
                            !loader.refersTo(null) || !leftovers().isEmpty();
                            attempt++) {
                        if (attempt == 300) {
                            throw new AssertionError("left: " + loader.get() + leftovers());
                        }
                        System.gc();
                        Thread.sleep(50);
                    }
                }
            } finally {
                worker.shutdown();
            }
            System.out.println(
                    starts.size()
                            + " deployments, "
                            + starts.stream().distinct().count()
                            + " distinct start: "
                            + starts);
        }

        private static Reference<?> deploy(List<String> starts) throws Exception {
            List<URL> urls = new ArrayList<>();
            for (String entry : Jvm.CLASS_PATH.split(File.pathSeparator)) {
                urls.add(Path.of(entry).toUri().toURL());
            }
            try (URLClassLoader loader =
                    new URLClassLoader(
                            urls.toArray(URL[]::new), ClassLoader.getPlatformClassLoader())) {
                Thread.currentThread().setContextClassLoader(loader);
                Object application =
                        loader.loadClass(Application.class.getName())
                                .getConstructor()
                                .newInstance();
                starts.add((String) ((Callable<?>) application).call());
                ObjectName bean = new ObjectName("dev.corten:type=Memory,device=cpu");
                while (!BEANS.isRegistered(bean)) {
                    Thread.sleep(10);
                }
                if ((long) BEANS.getAttribute(bean, "LiveBytes") < 1 << 27
                        || leftovers().size() < 6) {
                    throw new AssertionError(
                            "the application has too little to leave: " + leftovers());
                }
                return new WeakReference<>(loader);
            } finally {
                Thread.currentThread().setContextClassLoader(null);
            }
        }

        /** Corten's threads, native ones too, and its beans. */
        private static List<Object> leftovers() throws Exception {
            List<Object> left =
                    new ArrayList<>(BEANS.queryNames(new ObjectName("dev.corten:*"), null));
            for (File task : new File("/proc/self/task").listFiles()) {
                try {
                    Files.readAllLines(task.toPath().resolve("comm")).stream()
                            .filter(name -> name.matches("[Cc]orten.*"))
                            .forEach(left::add);
                } catch (IOException hasEnded) {
                    continue;
                }
            }
            return left;
        }
    }
}
