package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;

/** Reads what tests/generate/files.py saved with NumPy and the safetensors package. */
@Tag("device")
class ArrayFilesTest extends WithManager {

    @TempDir Path folder;

    private static Path file(String name) {
        return Checks.reference("files/" + name);
    }

    private NDArray counting(DataType type) {
        return manager.arange(24).reshape(2, 3, 4).toType(type, false);
    }

    private static List<String> names(NDList arrays) {
        return arrays.stream().map(NDArray::getName).toList();
    }

    @ParameterizedTest
    @CsvSource({"plain.npz, 13", "fortran-big-endian-compressed.npz, 13", "plain.safetensors, 14"})
    void everyDtypeLoads(String name, int count) {
        NDList arrays = manager.load(file(name));
        assertEquals(count, arrays.size());
        for (NDArray array : arrays) {
            assertEquals(
                    counting(
                            DataType.valueOf(
                                    array.getName()
                                            .replace("bool", "boolean")
                                            .toUpperCase(Locale.ROOT))),
                    array);
        }
    }

    @Test
    void everyHeaderVersionRankAndNameLoads() throws IOException {
        for (int version = 1; version <= 3; version++) {
            assertEquals(
                    new NDList(counting(DataType.FLOAT32)),
                    manager.load(file("version" + version + ".npy")));
        }
        assertEquals(manager.create(1L), manager.load(file("scalar.npy")).head());
        NDList named = manager.load(file("names.npz"));
        assertEquals(List.of("größe/层 1", "arr_0", "arr_1"), names(named));
        assertEquals(
                List.of(new Shape(3), new Shape(), new Shape(0, 3)), List.of(named.getShapes()));
        assertEquals(List.of(), manager.load(file("nothing.npz")));
        assertEquals(manager.create(0f), manager.load(file("odd.safetensors")).get("scalar"));
        assertEquals(
                new Shape(0, 3), manager.load(file("odd.safetensors")).get("empty").getShape());
        assertEquals(
                Map.of("größe", "a \"quoted\" value 🙂"),
                ArrayFiles.load(manager, file("plain.safetensors")).metadata());
    }

    @ParameterizedTest
    @ValueSource(strings = {"version1.npy", "scalar.npy", "vector.npy", "words.npy"})
    void aSavedNpyFileIsWhatNumPyWrites(String name) throws IOException {
        ArrayFiles.save(folder.resolve(name), manager.load(file(name)));
        assertEquals(-1, Files.mismatch(file(name), folder.resolve(name)));
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "fortran-big-endian-compressed.npz",
                "names.npz",
                "nothing.npz",
                "words.npz",
                "plain.safetensors",
                "odd.safetensors"
            })
    void savingKeepsValuesNamesAndMetadata(String name) throws IOException {
        ArrayFiles.Contents original = ArrayFiles.load(manager, file(name));
        ArrayFiles.save(folder.resolve("copy 🙂 " + name), original.arrays(), original.metadata());
        ArrayFiles.Contents copy = ArrayFiles.load(manager, folder.resolve("copy 🙂 " + name));
        assertEquals(original.metadata(), copy.metadata());
        assertEquals(original.arrays().size(), copy.arrays().size());
        original.arrays().forEach(array -> assertEquals(array, copy.arrays().get(array.getName())));
    }

    @ParameterizedTest
    @ValueSource(strings = {"large.npy", "large.npz", "large.safetensors"})
    @Tag("native")
    void anArrayPastTwoGibibytesRoundTrips(String name) throws IOException {
        long length = (1L << 28) + 3;
        try (NDArray large = manager.zeros(new Shape(length), DataType.INT64)) {
            large.set(new NDIndex("-2:"), 7);
            ArrayFiles.save(folder.resolve(name), new NDList(large));
        }
        NDArray loaded = manager.load(folder.resolve(name)).head();
        assertEquals(new Shape(length), loaded.getShape());
        assertValues(loaded.get("-3:"), 0, 7, 7);
    }

    @Test
    void aFailedSaveLeavesTheOldFileAndNothingElse() throws IOException {
        Path target = Files.copy(file("plain.npz"), folder.resolve("kept.npz"));
        NDList arrays = new NDList(counting(DataType.FLOAT32), counting(DataType.BFLOAT16));
        assertRefused(
                IOException.class, () -> ArrayFiles.save(target, arrays), "kept.npz", "bfloat16");
        assertRefused(
                IllegalArgumentException.class,
                () -> ArrayFiles.save(target, arrays, Map.of("a", "b")),
                "metadata");
        assertRefused(
                IllegalArgumentException.class,
                () -> ArrayFiles.save(folder.resolve("two.npy"), arrays),
                "one array");
        assertRefused(
                IllegalArgumentException.class,
                () -> ArrayFiles.save(folder.resolve("x.bin"), arrays),
                ".safetensors");
        arrays.forEach(array -> array.setName("twin"));
        assertRefused(
                IllegalArgumentException.class, () -> ArrayFiles.save(target, arrays), "'twin'");
        assertEquals(-1, Files.mismatch(file("plain.npz"), target));
        assertEquals(List.of("kept.npz"), List.of(folder.toFile().list()));
    }

    @ParameterizedTest
    @CsvSource({
        "objects.npy, pickled",
        "pickle.npy, pickle",
        "records.npy, structured",
        "complex128.npy, <c16",
        "absent.npy, does not exist"
    })
    void whatCannotBeLoadedIsNamed(String name, String cause) {
        assertRefused(IOException.class, () -> ArrayFiles.load(manager, file(name)), name, cause);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "version3.npy",
                "words.npy",
                "names.npz",
                "fortran-big-endian-compressed.npz",
                "odd.safetensors"
            })
    void aDamagedFileIsRefusedOrReadButNeverBreaksTheEngine(String name) throws IOException {
        byte[] whole = Files.readAllBytes(file(name));
        Path damaged = folder.resolve(name);
        Random random = new Random(1);
        for (int round = 0; round < 300; round++) {
            Files.write(damaged, Arrays.copyOf(whole, random.nextInt(whole.length)));
            assertRefused(IOException.class, () -> ArrayFiles.load(manager, damaged), name);
            byte[] changed = whole.clone();
            changed[random.nextInt(whole.length)] = (byte) random.nextInt();
            Files.write(damaged, changed);
            try {
                ArrayFiles.load(manager, damaged).arrays().close();
            } catch (IOException e) {
                assertTrue(
                        e.getMessage().contains(name) && !e.getMessage().contains("internal error"),
                        e::getMessage);
            }
        }
        assertEquals(List.of(), manager.getManagedArrays());
    }

    @Test
    void aChangedElementOfAnArchiveFailsItsChecksum() throws IOException {
        byte[] bytes = Files.readAllBytes(file("plain.npz"));
        bytes[new String(bytes, StandardCharsets.ISO_8859_1).indexOf("\1\2\3\4\5")] = 9;
        Path damaged = Files.write(folder.resolve("changed.npz"), bytes);
        assertRefused(
                IOException.class, () -> ArrayFiles.load(manager, damaged), "uint8", "checksum");
    }

    @Test
    void djlsOwnEncodingsRoundTrip() throws IOException {
        NDList arrays = manager.load(file("plain.safetensors"));
        arrays.add(counting(DataType.FLOAT32).transpose());
        NDList decoded = NDList.decode(manager, arrays.encode());
        assertEquals(arrays, decoded);
        assertEquals(names(arrays), names(decoded));
        assertEquals(arrays, manager.load(Files.write(folder.resolve("list.nd"), arrays.encode())));
        assertEquals(
                List.of(),
                manager.load(Files.write(folder.resolve("empty.nd"), new NDList().encode())));
        NDList strings = new NDList(manager.create(new String[] {"déjà", "vu"}));
        assertEquals(strings, NDList.decode(manager, strings.encode()));
        for (NDList.Encoding encoding : NDList.Encoding.values()) {
            NDList one = new NDList(counting(DataType.INT64));
            assertEquals(one, NDList.decode(manager, one.encode(encoding)));
            assertEquals(
                    one, manager.load(Files.write(folder.resolve("by-djl"), one.encode(encoding))));
        }
    }

    @Test
    void stringsLoadFromNumPyAndAreRefusedInSafetensors() {
        NDList words = manager.load(file("words.npz"));
        assertEquals(2, manager.getManagedArrays().size());
        assertEquals(
                new NDList(
                        manager.create(new String[] {"a", "", "déjà", "🙂"}, new Shape(2, 2)),
                        manager.create("one")),
                words);

        assertRefused(
                IOException.class,
                () -> ArrayFiles.save(folder.resolve("words.safetensors"), words),
                "'words' holds strings");
    }
}
