package dev.corten.lifetime;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.recurrent.RNN;

import dev.corten.ArrayFiles;
import dev.corten.Corten;
import dev.corten.Ops;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.LongStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** The stated limits, and sizes past those of Java's arrays. */
@Tag("native")
class LimitsTest {

    private final NDManager manager = NDManager.newBaseManager();

    @TempDir Path folder;

    @AfterEach
    void close() {
        manager.close();
    }

    @Test
    void anArrayHasAtMost64Axes() {
        NDArray deepest = manager.ones(new Shape(LongStream.generate(() -> 1).limit(64).toArray()));
        assertValues(deepest.add(deepest).transpose().sum(), 2);
        assertRefused(IllegalArgumentException.class, () -> deepest.expandDims(0), "64");
        assertRefused(IllegalArgumentException.class, () -> deepest.stack(deepest), "64");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.zeros(new Shape(new long[1_000_000])),
                "64");
    }

    @Test
    void anArrayPastTwoToThe31ElementsWorks() {
        long size = (1L << 31) + 6;
        long last = size - 2;
        NDArray bytes = manager.ones(new Shape(size), DataType.INT8);
        bytes.set(new NDIndex(last), 5);
        bytes.addi(1);
        assertEquals(size, bytes.size());
        assertEquals(2 * size + 4, bytes.sum().getLong());
        Corten.resetPeakMemory();
        long peak = Corten.memory(Device.cpu()).peakBytes();
        assertEquals(last, bytes.argMax().getLong());
        assertTrue(Corten.memory(Device.cpu()).peakBytes() - peak < size / 100);
        assertValues(bytes.get("{}:", last - 1), 2, 6, 2);
        assertValues(bytes.take(manager.create(new long[] {last, 0})), 6, 2);
        assertValues(bytes.reshape(2, -1).max(new int[] {1}), 2, 6);
        assertValues(bytes.flip(0).get(":2"), 2, 6);
        assertRefused(RuntimeException.class, bytes::toByteArray, String.valueOf(size));
    }

    private void assertFileRefused(String name, ByteBuffer contents, String... phrases)
            throws IOException {
        Path file = Files.write(folder.resolve(name), contents.array());
        assertRefused(EngineException.class, () -> manager.load(file), phrases);
    }

    private static ByteBuffer littleEndian(int size) {
        return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
    }

    private static ByteBuffer npy(int headerSize, String header) {
        return littleEndian(12 + headerSize)
                .put("\u0093NUMPY\2\0".getBytes(StandardCharsets.ISO_8859_1))
                .putInt(headerSize)
                .put(
                        String.format("%-" + headerSize + "s", header)
                                .getBytes(StandardCharsets.US_ASCII));
    }

    @Test
    void headersHaveALimit() throws IOException {
        assertFileRefused("long.npy", npy(2 << 20, "{}"), "long.npy", "header", "limit");
        Path file =
                Files.write(
                        folder.resolve("long.safetensors"),
                        littleEndian(9).putLong(100_000_001).put((byte) '{').array());
        try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
            sparse.setLength(200_000_000);
        }
        assertRefused(
                EngineException.class,
                () -> manager.load(file),
                "long.safetensors",
                "header",
                "limit");
    }

    @Test
    void aClaimedSizeIsNotAllocated() throws IOException {
        ByteBuffer claim =
                npy(116, "{'descr': '|i1', 'fortran_order': False, 'shape': (1000000000,), }");
        ByteArrayOutputStream archive = new ByteArrayOutputStream();
        try (ZipOutputStream zip = new ZipOutputStream(archive)) {
            zip.putNextEntry(new ZipEntry("../outside.npy"));
            zip.write(claim.array());
        }
        ByteBuffer bomb = ByteBuffer.wrap(archive.toByteArray()).order(ByteOrder.LITTLE_ENDIAN);
        int directory = bomb.getInt(bomb.capacity() - 6);
        bomb.putInt(directory + 24, 1_000_000_128);
        Corten.resetPeakMemory();
        long peak = Corten.memory(Device.cpu()).peakBytes();
        assertFileRefused("claim.npy", claim, "claim.npy");
        assertFileRefused("bomb.npz", bomb, "bomb.npz");
        assertEquals(peak, Corten.memory(Device.cpu()).peakBytes());
    }

    @Test
    void everyDamageToDjlsEncodingIsRefusedOrRead() throws IOException {
        byte[] whole = new NDList(manager.arange(3)).encode(NDList.Encoding.ND_LIST);
        int refused = 0;
        for (int position = 0; position < whole.length; position++) {
            byte[] damaged = whole.clone();
            damaged[position] ^= (byte) 0x80;
            try (NDList read = manager.load(Files.write(folder.resolve("list"), damaged))) {
                assertEquals(1, read.size());
            } catch (EngineException e) {
                refused++;
            }
        }
        assertTrue(refused > whole.length / 2);
    }

    @ParameterizedTest
    @ValueSource(strings = {"weights.safetensors", "weights.npz", "weights.npy"})
    void aLoadedFileMayBeTruncated(String name) throws IOException {
        NDArray weights = manager.arange(100_000f);
        Path file = folder.resolve(name);
        ArrayFiles.save(file, new NDList(weights));
        NDArray loaded = manager.load(file).head();
        Files.write(file, new byte[0]);
        assertEquals(weights, loaded);
    }

    @Test
    void aFalseLengthInDjlsEncodingIsNotAllocated() throws IOException {
        ByteBuffer bytes = ByteBuffer.wrap(new NDList(manager.create(1f)).encode());
        assertFileRefused(
                "false.nd",
                bytes.putInt(bytes.limit() - 8, 900_000_000),
                "claims an array of 900000000");
    }

    @Test
    void vastEmptyArraysAreQuickOrRefused() {
        NDArray cube = manager.zeros(new Shape(0, 1 << 28, 1 << 28));
        assertEquals(
                new Shape(0, 1 << 28, 1), Ops.matMulTopK(cube, cube, 1, true).head().getShape());
        NDArray one = manager.ones(new Shape(1, 1));
        NDArray steps = manager.zeros(new Shape(1L << 40, 0, 1));
        NDArray state = manager.zeros(new Shape(1, 0, 1));
        assertRefused(
                EngineException.class,
                () ->
                        steps.getNDArrayInternal()
                                .rnn(
                                        steps,
                                        state,
                                        new NDList(one, one),
                                        false,
                                        1,
                                        RNN.Activation.TANH,
                                        0,
                                        false,
                                        false,
                                        false),
                "cannot allocate");
    }
}
