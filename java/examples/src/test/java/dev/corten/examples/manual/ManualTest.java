package dev.corten.examples.manual;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.corten.Corten;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Each sample of the manual stands, token for token, in a source that is compiled and run. */
class ManualTest {

    private static final Path ROOT = Path.of(System.getProperty("corten.root"));
    private static final Pattern SAMPLE =
            Pattern.compile("(?ms)^```(?:java|kotlin|c|xml)\n(.*?)^```");
    private static final Pattern LINK = Pattern.compile("]\\((?!http)([^)#]*)(?:#([^)]+))?\\)");

    /** The consumers' builds are given the version, which the manual spells out. */
    private static final Pattern VERSION = Pattern.compile("\\$\\{?cortenVersion}?");

    private static final Pattern LAYOUT = Pattern.compile("(?m)(^| )//.*|\\s");

    private static Stream<Path> listed(String property) {
        return Stream.of(System.getProperty(property).split(File.pathSeparator)).map(Path::of);
    }

    static Stream<Path> pages() {
        return listed("corten.pages");
    }

    private static String tokens(String code) {
        return LAYOUT.matcher(code).replaceAll("");
    }

    @Test
    void everySampleIsInASource() throws IOException {
        List<String> samples = new ArrayList<>();
        for (Path page : pages().toList()) {
            SAMPLE.matcher(Files.readString(page)).results().forEach(m -> samples.add(m.group(1)));
        }
        assertFalse(samples.isEmpty());
        for (Path source : listed("corten.samples").toList()) {
            String code =
                    tokens(VERSION.matcher(Files.readString(source)).replaceAll(Corten.version()));
            // A test goes on with its assertions where the sample closes its blocks.
            samples.removeIf(sample -> code.contains(tokens(sample).replaceAll("}+$", "")));
        }
        assertEquals(List.of(), samples);
    }

    @ParameterizedTest
    @MethodSource("pages")
    void everyLinkLeadsSomewhere(Path page) throws IOException {
        for (MatchResult link : LINK.matcher(Files.readString(page)).results().toList()) {
            Path target = link.group(1).isEmpty() ? page : page.resolveSibling(link.group(1));
            assertTrue(Files.exists(target), link.group());
            if (link.group(2) != null) {
                String anchors =
                        Files.readString(target).toLowerCase(Locale.ROOT).replace(' ', '-');
                assertTrue(anchors.contains("#-" + link.group(2) + "\n"), link.group());
            }
        }
    }

    @Test
    void theFirstProgramPrintsWhatItSays() throws Exception {
        Process hello =
                new ProcessBuilder(
                                Path.of(System.getProperty("java.home"), "bin/java").toString(),
                                "-cp",
                                System.getProperty("java.class.path"),
                                "tests/consumers/maven/src/main/java/example/Hello.java")
                        .directory(ROOT.toFile())
                        .redirectErrorStream(true)
                        .start();
        String output = new String(hello.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        assertEquals(0, hello.waitFor(), output);
        assertTrue(output.lines().anyMatch("Wet iron rusts."::equals), output);
    }
}
