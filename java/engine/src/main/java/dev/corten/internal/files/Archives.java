package dev.corten.internal.files;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.CortenNDArray;
import dev.corten.internal.arrays.StringArray;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.OwningManager;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.BufferOverflowException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.ReadOnlyFileSystemException;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.IntConsumer;
import java.util.stream.Stream;

/** Files of named arrays. */
public final class Archives {

    /** What follows the count of arrays in DJL's own encoding of a list. */
    private static final String ND_LIST_MARK = "\0\4NDAR";

    private static final String EMPTY_ND_LIST = "\0\0\0\0";

    /** The metadata is empty except in safetensors files. */
    public record Contents(NDList arrays, Map<String, String> metadata) {}

    private Archives() {}

    public static Contents read(NDManager manager, Path path) throws IOException {
        try {
            return load(manager, path);
        } catch (EngineException e) {
            throw new IOException(e.getMessage(), e);
        }
    }

    /** Like {@link #read}, but a bad file is an {@link EngineException}, as DJL has it. */
    public static Contents load(NDManager manager, Path path) {
        Object[] parts;
        try (InputStream in = new BufferedInputStream(Files.newInputStream(path))) {
            in.mark(16);
            String start =
                    new String(
                            in.readNBytes(Integer.BYTES + ND_LIST_MARK.length()),
                            StandardCharsets.ISO_8859_1);
            in.reset();
            if (start.equals(EMPTY_ND_LIST)) {
                return new Contents(new NDList(), Map.of());
            }
            if (start.startsWith(ND_LIST_MARK, Integer.BYTES)) {
                return new Contents(decode(manager, in, Files.size(path)), Map.of());
            }
            parts = NativePaths.read(path, Native::load);
        } catch (IOException | IllegalArgumentException e) {
            throw new EngineException(
                    path
                            + (e instanceof NoSuchFileException
                                    ? " does not exist"
                                    : ": " + e.getMessage()),
                    e);
        }
        NDList arrays = CortenNDArray.adoptAll(manager, (long[]) parts[3]);
        moveToDevice(manager, arrays);
        String[] names = (String[]) parts[0];
        for (int i = 0; i < names.length; i++) {
            if (((long[]) parts[2])[i] != 0) {
                try (NDArray codePoints = arrays.get(i)) {
                    arrays.set(i, StringArray.fromCodePoints(codePoints));
                } catch (IllegalArgumentException | ArithmeticException | OutOfMemoryError e) {
                    arrays.close();
                    throw new EngineException(path + ": its strings are damaged or too many", e);
                }
            }
            arrays.get(i).setName(names[i].isEmpty() ? null : names[i]);
        }
        String[] pairs = (String[]) parts[1];
        Map<String, String> metadata = new TreeMap<>();
        for (int i = 0; i < pairs.length; i += 2) {
            metadata.put(pairs[i], pairs[i + 1]);
        }
        return new Contents(arrays, metadata);
    }

    /** A damaged file leaves no arrays behind. */
    private static NDList decode(NDManager manager, InputStream in, long fileSize) {
        IntConsumer fitsFile =
                claimed -> {
                    if (claimed > fileSize) {
                        throw new IllegalArgumentException(
                                "it claims an array of " + claimed + " bytes, but has " + fileSize);
                    }
                };
        try (NDManager partial = OwningManager.root().newChecking(manager, fitsFile)) {
            return partial.ret(NDList.decode(partial, in));
        } catch (NegativeArraySizeException
                | ArithmeticException
                | IndexOutOfBoundsException
                | BufferOverflowException
                | OutOfMemoryError e) {
            // DJL allocates whatever sizes the file claims.
            throw new IllegalArgumentException("a size in it is damaged or too large: " + e, e);
        }
    }

    /** One at a time, so that the host's memory is freed as the device's fills. */
    public static void moveToDevice(NDManager manager, NDList arrays) {
        if (!(manager instanceof OwningManager) || manager.getDevice().equals(Device.cpu())) {
            return;
        }
        try {
            for (NDArray array : arrays) {
                array.intern(array.toDevice(manager.getDevice(), true));
            }
        } catch (RuntimeException e) {
            arrays.close();
            throw e;
        }
    }

    public static void write(Path path, NDList arrays, Map<String, String> metadata)
            throws IOException {
        String[] names = new String[arrays.size()];
        int unnamed = 0;
        for (int i = 0; i < names.length; i++) {
            names[i] =
                    arrays.get(i).getName() != null ? arrays.get(i).getName() : "arr_" + unnamed++;
        }
        String[] pairs =
                metadata.entrySet().stream()
                        .flatMap(entry -> Stream.of(entry.getKey(), entry.getValue()))
                        .toArray(String[]::new);
        long[] isText =
                arrays.stream()
                        .mapToLong(array -> array.getDataType() == DataType.STRING ? 1 : 0)
                        .toArray();
        try (NDManager scratch = OwningManager.root().newSubManager()) {
            NDArray[] numeric =
                    arrays.stream()
                            .map(
                                    array ->
                                            array.getDataType() == DataType.STRING
                                                    ? StringArray.toCodePoints(array, scratch)
                                                    : array)
                            .toArray(NDArray[]::new);
            NativePaths.write(
                    path,
                    file ->
                            Calls.value(
                                    h -> {
                                        Native.save(file, h, names, isText, pairs);
                                        return null;
                                    },
                                    numeric));
        } catch (EngineException e) {
            throw new IOException(e.getMessage(), e);
        } catch (ReadOnlyFileSystemException e) {
            throw new IOException(path + ": its file system is read-only", e);
        }
    }
}
