package dev.corten.lifetime;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** A run of a main class in a process of its own, whose JNI calls are checked. */
final class Jvm {

    static final String CLASS_PATH = System.getProperty("java.class.path");

    private final Process process;

    /** Each property is {@code name=value}. */
    Jvm(Class<?> main, String... properties) throws IOException {
        List<String> command =
                new ArrayList<>(
                        List.of(
                                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                                "-Xcheck:jni",
                                "-Xmx256m",
                                "-XX:TieredStopAtLevel=1",
                                "--enable-native-access=ALL-UNNAMED"));
        Arrays.stream(properties).map(property -> "-D" + property).forEach(command::add);
        command.addAll(List.of("-cp", CLASS_PATH, main.getName()));
        ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
        builder.environment().keySet().removeIf(name -> name.startsWith("CORTEN_"));
        process = builder.start();
    }

    /** Waits for the status, checks that the output has each phrase, and returns it. */
    String expect(int status, String... phrases) throws IOException, InterruptedException {
        process.onExit()
                .orTimeout(5, TimeUnit.MINUTES)
                .whenComplete(
                        (ended, late) -> {
                            if (late != null) {
                                process.destroyForcibly();
                            }
                        });
        String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        assertEquals(status, process.waitFor(), output);
        assertFalse(
                output.contains("WARNING in native method") || output.contains("WARNING: JNI"),
                output);
        for (String phrase : phrases) {
            assertTrue(output.contains(phrase), () -> "'" + phrase + "' is not in: " + output);
        }
        return output;
    }

    /** This process's resident memory. */
    static long residentBytes() throws IOException {
        String line =
                Files.readAllLines(Path.of("/proc/self/status")).stream()
                        .filter(each -> each.startsWith("VmRSS"))
                        .findFirst()
                        .orElseThrow();
        return Long.parseLong(line.replaceAll("\\D", "")) << 10;
    }
}
