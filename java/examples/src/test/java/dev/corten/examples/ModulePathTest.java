package dev.corten.examples;

import static dev.corten.testing.Checks.reference;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertLinesMatch;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.io.File;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.module.ModuleDescriptor.Exports;
import java.lang.module.ModuleFinder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.spi.ToolProvider;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The jars as named modules, which every other test has on the class path. */
class ModulePathTest {

    private static final Path PROGRAM =
            Path.of(System.getProperty("corten.root"), "tests/consumers/modular");

    private static final List<String> JARS =
            Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
                    .filter(entry -> entry.endsWith(".jar"))
                    .filter(jar -> !new File(jar).getName().matches(".*(junit|gradle|fixtures).*"))
                    .toList();

    private static final String MODULE_PATH = String.join(File.pathSeparator, JARS);

    @TempDir Path folder;

    @Test
    void aNamedModuleComputesTrainsLoadsAndIsWatched() throws Exception {
        assertEquals("", compile(PROGRAM.resolve("example/Tour.java")));
        Path log = folder.resolve("log");
        Process tour =
                new ProcessBuilder(
                                Path.of(System.getProperty("java.home"), "bin/java").toString(),
                                "-XX:TieredStopAtLevel=1",
                                "--enable-native-access=dev.corten,com.sun.jna",
                                "--module-path=" + MODULE_PATH + File.pathSeparator + folder,
                                "--module=example/example.Tour",
                                reference("models/embedder").toString(),
                                folder.resolve("checkpoint.safetensors").toString())
                        .redirectErrorStream(true)
                        .redirectOutput(log.toFile())
                        .start();
        try {
            assertTrue(tour.waitFor(2, TimeUnit.MINUTES));
        } finally {
            tour.destroyForcibly();
        }
        assertEquals(0, tour.exitValue(), Files.readString(log));
        assertLinesMatch(
                List.of("sum 12.0", "steps 1", "dimensions [1-9]\\d*", "peak [1-9]\\d*"),
                Files.readAllLines(log).stream().filter(line -> !line.startsWith("[")).toList());
    }

    @Test
    void onlyThePublicPackagesAreExported() throws IOException {
        Set<String> exported =
                ModuleFinder.of(JARS.stream().map(Path::of).toArray(Path[]::new)).findAll().stream()
                        .flatMap(module -> module.descriptor().exports().stream())
                        .filter(
                                export ->
                                        export.source().startsWith("dev.corten")
                                                && !export.isQualified())
                        .map(Exports::source)
                        .collect(Collectors.toSet());
        assertEquals(Set.of("dev.corten", "dev.corten.events", "dev.corten.models"), exported);

        String source =
                "package example; import dev.corten.internal.bridge.Native; class Inside {}";
        String errors = compile(Files.writeString(folder.resolve("Inside.java"), source));
        assertTrue(errors.contains("compiler.err.package.not.visible"), errors);
    }

    /** Compiles a class of the program's module, and returns the compiler's complaints. */
    private String compile(Path source) {
        StringWriter complaints = new StringWriter();
        PrintWriter out = new PrintWriter(complaints, true);
        ToolProvider.findFirst("javac")
                .orElseThrow()
                .run(
                        out,
                        out,
                        "-XDrawDiagnostics",
                        "--module-path=" + MODULE_PATH,
                        "-d",
                        folder.toString(),
                        PROGRAM.resolve("module-info.java").toString(),
                        source.toString());
        return complaints.toString();
    }
}
