package dev.corten;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** Files that ask for more memory or stack than there is are refused, and the JVM lives on. */
class HostileFilesTest extends WithManager {

    @TempDir Path folder;

    private static ByteBuffer buffer(int size) {
        return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
    }

    private static byte[] npy(String descr, String shape) {
        String header = "{'descr': '" + descr + "', 'fortran_order': True, 'shape': " + shape + '}';
        return buffer(76 + header.length())
                .put("\u0093NUMPY\2\0".getBytes(StandardCharsets.ISO_8859_1))
                .putInt(header.length())
                .put(header.getBytes(StandardCharsets.US_ASCII))
                .array();
    }

    private static byte[] safetensors(String shape, String end) {
        String header =
                "{\"a\":{\"dtype\":\"U8\",\"shape\":"
                        + shape
                        + ",\"data_offsets\":[0,"
                        + end
                        + "]}}";
        return buffer(8 + header.length())
                .putLong(header.length())
                .put(header.getBytes(StandardCharsets.US_ASCII))
                .array();
    }

    private static byte[] zipped(byte[] array) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ZipOutputStream zip = new ZipOutputStream(bytes)) {
            zip.putNextEntry(new ZipEntry("a.npy"));
            zip.write(array);
        }
        return bytes.toByteArray();
    }

    private void assertRefusedAs(String cause, Path file) {
        String message =
                assertThrows(IOException.class, () -> ArrayFiles.load(manager, file)).getMessage();
        assertTrue(message.contains("hostile") && message.contains(cause), message);
        assertFalse(message.contains("internal error"), message);
        assertEquals(List.of(), manager.getManagedArrays());
    }

    private void assertRefusedAs(String cause, byte[] content) throws IOException {
        assertRefusedAs(cause, Files.write(folder.resolve("hostile"), content));
    }

    static List<String> shapes() {
        return List.of(
                "[4611686018427387904]",
                "[4294967296,4294967296]",
                "[0,18446744073709551615,18446744073709551615]",
                "[-1]",
                "[" + "0,".repeat(100_000) + "0]",
                "[".repeat(100_000) + "]".repeat(100_000));
    }

    @ParameterizedTest(name = "{index}")
    @MethodSource("shapes")
    void aShapeThatCannotBeIsRefusedInEveryFormat(String shape) throws IOException {
        for (String descr : List.of("<f4", "<U7", "<U18446744073709551615")) {
            assertRefusedAs("", npy(descr, shape));
            assertRefusedAs("", zipped(npy(descr, shape)));
        }
        assertRefusedAs("", safetensors(shape, "0"));
        assertRefusedAs("", safetensors(shape, "4611686018427387904"));
    }

    @Test
    void whatWouldSwellPastTheMemoryLimitIsRefusedFirst() throws IOException {
        byte[] bomb = zipped(Arrays.copyOf(npy("|u1", "(33554432,)"), (32 << 20) + 100));
        byte[] nested = safetensors("[" + "[[[[0]]]],".repeat(100_000) + "0]", "0");
        MemoryStatistics before = Corten.memory(Device.cpu());
        Corten.setMemoryLimit(Device.cpu(), before.liveBytes() + (16 << 20));
        try {
            assertRefusedAs("the limit is", bomb);
            assertRefusedAs("the limit is", nested);
        } finally {
            Corten.setMemoryLimit(Device.cpu(), before.limitBytes());
        }
    }

    /** The file is a terabyte of holes, whose end claims that it is half full of entries. */
    @Test
    @EnabledOnOs(OS.LINUX)
    void anArchiveThatClaimsBillionsOfEntriesIsRefused() throws IOException {
        long end = 1L << 40;
        long entries = end / 2 / 46;
        Path file = folder.resolve("hostile");
        try (RandomAccessFile out = new RandomAccessFile(file.toFile(), "rw")) {
            out.writeBytes("PK\3\4");
            out.seek(end / 2);
            out.writeBytes("PK\1\2");
            out.seek(end);
            ByteBuffer records = buffer(56 + 20 + 22);
            records.putInt(0x06064b50).putLong(44).putInt(0x2d002d).putLong(0);
            records.putLong(entries).putLong(entries).putLong(end / 2).putLong(end / 2);
            records.putInt(0x07064b50).putInt(0).putLong(end).putInt(1);
            records.putInt(0x06054b50).putInt(0).putInt(-1).putLong(-1);
            out.write(records.array());
        }
        assertRefusedAs("claims " + entries + " entries", file);
    }
}
