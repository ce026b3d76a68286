package dev.corten.models.internal.hub;

import static dev.corten.models.internal.hub.LocalHub.FIRST;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;

import ai.djl.util.Utils;

import dev.corten.models.Hub;
import dev.corten.testing.Links;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/** The token, offline mode and the cache of huggingface_hub, as its source has them. */
class HubSettingsTest extends WithHub {

    private static final String TOKEN = "hf_abcDEF123";

    private Path repository() {
        return home.resolve("huggingface/hub/models--tests--tiny");
    }

    /** Lays the files out as huggingface_hub does. */
    private Path cacheInPython(Predicate<String> isThere) throws IOException {
        write(repository().resolve("refs/main"), bytes(FIRST));
        Path snapshot = repository().resolve("snapshots/" + FIRST);
        for (String file : files.keySet().stream().filter(isThere).toList()) {
            byte[] bytes = files.get(file);
            Path blob =
                    write(
                            repository().resolve("blobs/" + LocalHub.hash("SHA-256", "", bytes)),
                            bytes);
            Path folder = Files.createDirectories(snapshot.resolve(file).getParent());
            Links.create(snapshot.resolve(file), folder.relativize(blob));
        }
        return snapshot;
    }

    private String sentToken(String name) throws IOException {
        hub.recover();
        Hub.pin(name);
        return hub.requests.get(0).headers().getFirst("Authorization");
    }

    @Test
    void eachSourceOfATokenHidesTheOneBefore() throws IOException {
        System.clearProperty("HF_HOME");
        System.setProperty("user.home", home.toString());
        assertNull(sentToken(NAME));
        write(home.resolve(".cache/huggingface/token"), bytes("default\n"));
        assertEquals("Bearer default", sentToken(NAME));
        for (String[] source :
                new String[][] {
                    {"XDG_CACHE_HOME", "~/x", "x/huggingface/token"},
                    {"HF_HOME", "${CORTEN_CACHE}h", "cortenh/token"},
                    {"HF_TOKEN_PATH", "~/t", "t"}
                }) {
            System.setProperty(source[0], source[1]);
            write(home.resolve(source[2]), bytes(source[0] + "\r\n"));
            assertEquals("Bearer " + source[0], sentToken(NAME));
        }
        System.setProperty("HF_TOKEN", "");
        System.setProperty("HUGGING_FACE_HUB_TOKEN", "older");
        assertEquals("Bearer older", sentToken(NAME));
        System.setProperty("HF_TOKEN", ' ' + TOKEN + '\n');
        assertEquals("Bearer " + TOKEN, sentToken(NAME));
        System.setProperty("HF_HUB_DISABLE_IMPLICIT_TOKEN", "on");
        assertNull(sentToken(NAME));
    }

    @Test
    void noMessageHasASecret() {
        hub.token = "another";
        assertRefused(
                IOException.class, () -> fetch(NAME), "HTTP 401", "HF_TOKEN", "none was sent");
        for (String odd : List.of(" x", "\0x", "é")) {
            System.setProperty("HF_TOKEN", TOKEN + odd);
            assertHidden(TOKEN, "the token in HF_TOKEN has");
        }
        System.setProperty("HF_TOKEN", TOKEN);
        assertHidden(TOKEN, "the token in HF_TOKEN was sent");
        hub.token = null;
        files.put("config.json", bytes("\"I do not know " + TOKEN + '"'));
        assertHidden(TOKEN, "not a JSON object");
        System.setProperty("HF_ENDPOINT", "ftp://me:" + TOKEN + "/x@127.0.0.1");
        assertHidden(TOKEN, "HF_ENDPOINT must");
    }

    @Test
    void aMirrorsUserIsSentAndNotShown() throws IOException {
        System.setProperty("HF_ENDPOINT", hub.address().replace("//", "//Aladdin:open%20sesame@"));
        assertEquals("Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==", sentToken(NAME));
        hub.close();
        assertHidden("sesame", "cannot reach");
    }

    @ParameterizedTest
    @CsvSource({
        "HF_HUB_OFFLINE, 1",
        "HF_HUB_OFFLINE, True",
        "HF_HUB_OFFLINE, yes",
        "TRANSFORMERS_OFFLINE, ON",
        "ai.djl.offline, true",
        "DJL_OFFLINE, true"
    })
    void offlineMakesNoRequest(String setting, String value) throws IOException {
        System.setProperty(setting, value);
        assertRefused(FileNotFoundException.class, () -> fetch(NAME), NAME, "offline mode");
        assertRefused(FileNotFoundException.class, () -> Hub.pin(NAME), "offline mode");
        cacheInPython(file -> true);
        assertHolds(files, fetch(NAME));
        assertHolds(files, fetch(NAME + '@' + FIRST));
        assertEquals(NAME + '@' + FIRST, Hub.pin(NAME));
        assertEquals(List.of(), hub.requests);
        System.setProperty(setting, "0");
        assertHolds(commitAgain(), fetch(NAME));
    }

    @Test
    void whatPythonHasIsNotFetchedAgainOrChanged() throws IOException {
        Set<String> there = Set.of("config.json", WEIGHTS, "tokenizer.json");
        cacheInPython(there::contains);
        write(repository().resolve(".no_exist/" + FIRST + "/vocab.txt"), new byte[0]);
        Path moved = Files.move(home.resolve("huggingface/hub"), home.resolve("moved"));
        System.setProperty("HF_HUB_CACHE", moved.toString());
        Map<String, byte[]> before = read(moved);
        Path folder = fetch(NAME);
        assertHolds(before, moved);
        Utils.deleteQuietly(moved);
        assertHolds(files, folder);
        for (LocalHub.Request request : hub.requests.subList(1, hub.requests.size())) {
            assertFalse(
                    there.contains(request.file()) || request.file().equals("vocab.txt"),
                    request.file());
        }
    }

    @Test
    void aNewerCommitReusesUnchangedWeights() throws IOException {
        files.put(WEIGHTS, new byte[1 << 24]);
        cacheInPython(file -> true);
        assertHolds(commitAgain(), fetch(NAME));
        assertEquals(List.of(), hub.weightsSent());
    }

    @Test
    void aPartialSnapshotServesOfflineOnlyWhileItMust() throws IOException {
        Path snapshot = cacheInPython(file -> file.equals("config.json"));
        System.setProperty("HF_HUB_OFFLINE", "1");
        assertRefused(
                FileNotFoundException.class,
                () -> fetch(NAME),
                "offline mode",
                "no safetensors weights");
        cacheInPython(WEIGHTS::equals);
        assertHolds(read(snapshot), fetch(NAME));
        Path tree =
                write(
                        repository().resolve("trees/" + FIRST + ".json"),
                        bytes("{\"format_version\": 1, \"files\": {\"modules.json\": {}}}"));
        assertRefused(
                FileNotFoundException.class, () -> fetch(NAME), "modules.json was not downloaded");
        Files.delete(tree);
        cacheInPython("modules.json"::equals);
        assertRefused(IOException.class, () -> fetch(NAME), "sentence_bert_config.json was not");
        System.clearProperty("HF_HUB_OFFLINE");
        assertHolds(files, fetch(NAME));
    }

    @Test
    void aSnapshotServesWhenTheHubIsOutOfReachOrNothingCanBeWritten() throws IOException {
        Path snapshot = cacheInPython(file -> true);
        hub.close();
        assertHolds(files, fetch(NAME));
        assertEquals(List.of(), pauses);
        System.setProperty("CORTEN_CACHE", write(home.resolve("a-file"), new byte[0]).toString());
        assertEquals(snapshot, fetch(NAME));
    }
}
