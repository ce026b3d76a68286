package dev.corten.models.internal.hub;

import static dev.corten.models.internal.hub.LocalHub.FIRST;
import static dev.corten.models.internal.hub.LocalHub.SECOND;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.util.Progress;
import ai.djl.util.Utils;

import dev.corten.models.Embedder;
import dev.corten.models.Hub;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.ByteArrayOutputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.reflect.Proxy;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Which files come, from which commit, and into which folder. */
class HubTest extends WithHub {

    @ParameterizedTest
    @ValueSource(strings = {"bert/plain", "bert/sharded", "models/embedder", "models/llama"})
    void fetchesOneCommitAndThenNeedsNoNetwork(String model) throws IOException {
        offer(model);
        files.put("chat_template.jinja", bytes("{{ messages }}"));
        Path folder = Hub.fetch(NAME, null);
        assertEquals(models().resolve("tests--tiny"), folder);
        assertHolds(files, folder);
        assertEquals(
                List.of("HEAD main", "GET " + FIRST),
                hub.requests.stream()
                        .map(request -> request.method() + ' ' + request.revision())
                        .distinct()
                        .toList());
        hub.recover();
        assertEquals(folder, Hub.fetch(NAME));
        assertEquals(List.of(), hub.requests);
    }

    @Test
    void anEncoderMayLieInAFolderOfItsOwn() throws Exception {
        for (String file :
                List.of(
                        "config.json",
                        WEIGHTS,
                        "tokenizer.json",
                        "tokenizer_config.json",
                        "sentence_bert_config.json")) {
            files.put("0_Transformer/" + file, files.remove(file));
        }
        files.compute(
                "modules.json",
                (name, json) -> bytes(text(json).replace("\"\"", "\"0_Transformer\"")));
        assertHolds(files, fetch(NAME));
        try (Embedder byName = Embedder.load(NAME);
                Embedder flat = Embedder.load(Checks.reference("models/embedder"))) {
            assertArrayEquals(flat.embed("Iron rusts."), byName.embed("Iron rusts."));
        }
    }

    @Test
    void aVocabularyGetsATokenizer() throws IOException {
        offer("bert/plain");
        files.put("vocab.txt", bytes("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\niron\n"));
        assertTrue(Files.readString(fetch(NAME).resolve("tokenizer.json")).contains("iron"));
    }

    @ParameterizedTest
    @ValueSource(
            strings = {"v1.0", "refs/pr/7", "größe+1", "1111111111111111111111111111111111111111"})
    void aRevisionHasItsOwnFolder(String revision) throws IOException {
        hub.refs.put(revision, FIRST);
        Map<String, byte[]> newer = commitAgain();
        assertHolds(newer, fetch(NAME));
        assertHolds(files, fetch(NAME + '@' + revision));
        hub.recover();
        assertEquals(fetch(NAME), fetch(NAME + "@main"));
        assertEquals(fetch(NAME), fetch(NAME + '@' + SECOND));
        assertEquals(NAME + '@' + FIRST, Hub.pin(NAME + '@' + revision));
        assertEquals(List.of(), hub.requests);
    }

    @Test
    void aPinIsTheCachedCommitOrElseTheHubs() throws IOException {
        assertEquals(NAME + '@' + FIRST, Hub.pin(NAME));
        assertEquals(List.of("HEAD"), hub.requests.stream().map(LocalHub.Request::method).toList());
        fetch(NAME + '@' + FIRST);
        hub.recover();
        Path folder = fetch(NAME);
        assertEquals(List.of(), hub.weightsSent());
        Map<String, byte[]> newer = commitAgain();
        assertEquals(NAME + '@' + FIRST, Hub.pin(NAME));
        Utils.deleteQuietly(folder);
        assertEquals(NAME + '@' + SECOND, Hub.pin(NAME));
        assertHolds(newer, fetch(NAME));
    }

    @Test
    void aFolderOfUnknownCommitIsUsedAsItIs() throws IOException {
        Path folder = Files.createDirectories(models().resolve("tests--tiny"));
        assertEquals(folder, fetch(NAME));
        assertEquals(List.of(), hub.requests);
        System.setProperty("HF_HUB_OFFLINE", "1");
        assertEquals(NAME, Hub.pin(NAME));
    }

    @Test
    void anUnknownArchitectureIsRefusedBeforeItsWeights() throws IOException {
        files.put("config.json", bytes("{\"model_type\": \"t5\"}"));
        assertRefused(IOException.class, () -> fetch(NAME), NAME, "'t5'");
        assertTrue(hub.requests.stream().noneMatch(request -> request.file().equals(WEIGHTS)));
        assertEquals(List.of(), names(models()));
    }

    @Test
    void refusalsNameTheCause() {
        for (String name : List.of("../outside", "a/b@", "a/b@../c", "a/b@/c", "a/b/c", "a--b")) {
            assertRefused(IllegalArgumentException.class, () -> fetch(name), "not a model's name");
        }
        assertRefused(
                FileNotFoundException.class,
                () -> fetch("tests/absent"),
                "no model named tests/absent");
        assertRefused(FileNotFoundException.class, () -> fetch(NAME + "@v9"), "no revision v9");
        hub.refs.put(SECOND, FIRST);
        assertRefused(IOException.class, () -> fetch(NAME + '@' + SECOND), "not the one asked for");
        files.remove(WEIGHTS);
        assertRefused(FileNotFoundException.class, () -> fetch(NAME), "no safetensors weights");
        assertEquals(List.of(), pauses);
    }

    @Test
    void reportsProgressToTheLastByte() throws IOException {
        List<Long> updates = new ArrayList<>();
        hub.fail(LocalHub.Request::getsWeights, LocalHub.cutAfter(100));
        Progress progress =
                (Progress)
                        Proxy.newProxyInstance(
                                getClass().getClassLoader(),
                                new Class<?>[] {Progress.class},
                                (proxy, method, args) ->
                                        method.getName().equals("update")
                                                && updates.add((Long) args[0]));
        new ModelFetch(NAME, progress, pauses::add).folder();
        assertEquals(files.get(WEIGHTS).length, updates.get(updates.size() - 1));
    }

    @Test
    void theProgressBarCanBeTurnedOff() throws IOException {
        PrintStream console = System.out;
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
        try {
            Hub.fetch("tests/loud");
            assertTrue(text(printed.toByteArray()).contains("Downloading"));
            printed.reset();
            System.setProperty("HF_HUB_DISABLE_PROGRESS_BARS", "Yes");
            Hub.fetch("tests/quiet");
            assertEquals(0, printed.size());
        } finally {
            System.setOut(console);
        }
    }

    @Test
    void aCacheThatCannotBeWrittenNamesItsSetting() throws IOException {
        write(models(), new byte[0]);
        assertRefused(IOException.class, () -> fetch(NAME), "set CORTEN_CACHE");
    }

    @Test
    void abandonedDownloadsAreRemovedAndLiveOnesKept() throws IOException {
        Map<String, Integer> hours = Map.of("live", 0, "old", 2, "a@resumable", 48, "a@stale", 200);
        for (String name : hours.keySet()) {
            Files.setLastModifiedTime(
                    Files.createDirectories(models().resolve(".partial-" + name)),
                    FileTime.from(Instant.now().minus(Duration.ofHours(hours.get(name)))));
        }
        fetch(NAME);
        assertEquals(
                List.of(".partial-a@resumable", ".partial-live", "tests--tiny"), names(models()));
    }
}
