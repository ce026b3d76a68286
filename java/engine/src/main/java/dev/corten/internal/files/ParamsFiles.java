package dev.corten.internal.files;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.util.Pair;
import ai.djl.util.PairList;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** DJL's {@code .params} files: how they are named, and what comes before a block's parameters. */
public final class ParamsFiles {

    private static final String MAGIC = "DJL@";
    private static final int VERSION = 1;
    private static final Pattern NAME = Pattern.compile("(.*)-(\\d{4,9})\\.params");

    public record Header(
            String name,
            DataType dataType,
            PairList<String, Shape> inputs,
            Map<String, String> properties) {}

    /** Reads what follows the header. */
    public interface Reader<T> {
        T read(Header header, DataInputStream parameters)
                throws IOException, MalformedModelException;
    }

    private ParamsFiles() {}

    /** The last epoch of each name in a folder. */
    public static SortedMap<String, Integer> lastEpochs(Path folder) throws IOException {
        SortedMap<String, Integer> epochs = new TreeMap<>();
        try (Stream<Path> files = Files.list(folder)) {
            files.map(file -> NAME.matcher(file.getFileName().toString()))
                    .filter(Matcher::matches)
                    .forEach(
                            parts ->
                                    epochs.merge(
                                            parts.group(1),
                                            Integer.valueOf(parts.group(2)),
                                            Math::max));
        }
        return epochs;
    }

    public static Path path(Path folder, String name, int epoch) {
        return folder.resolve(String.format(Locale.ROOT, "%s-%04d.params", name, epoch));
    }

    public static <T> T read(Path file, Reader<T> reader)
            throws IOException, MalformedModelException {
        if (!Files.isRegularFile(file)) {
            throw new FileNotFoundException(file + " is missing");
        }
        try {
            return read(Files.newInputStream(file), reader);
        } catch (MalformedModelException e) {
            throw new MalformedModelException(file + ": " + e.getMessage(), e);
        }
    }

    /** Leaves a stream that supports marks as it was. */
    public static boolean beginsAsOne(InputStream in) throws IOException {
        in.mark(MAGIC.length());
        byte[] start = in.readNBytes(MAGIC.length());
        in.reset();
        return MAGIC.equals(new String(start, StandardCharsets.US_ASCII));
    }

    /** Closes the stream. */
    public static <T> T read(InputStream file, Reader<T> reader)
            throws IOException, MalformedModelException {
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(file))) {
            return reader.read(header(in), in);
        } catch (EOFException e) {
            throw new MalformedModelException(
                    "the .params file ends early: it is truncated, or was saved from a smaller"
                            + " block, as with the option head=none",
                    e);
        } catch (IllegalArgumentException | NegativeArraySizeException | OutOfMemoryError e) {
            // DJL allocates whatever sizes the file claims.
            throw new MalformedModelException("the .params file is damaged or too large: " + e, e);
        }
    }

    private static Header header(DataInputStream in) throws IOException, MalformedModelException {
        if (!MAGIC.equals(new String(in.readNBytes(MAGIC.length()), StandardCharsets.US_ASCII))) {
            throw new MalformedModelException(
                    "not a DJL .params file: it does not start with " + MAGIC);
        }
        int version = in.readInt();
        if (version != VERSION) {
            throw new MalformedModelException(
                    "the .params file has version " + version + ", and Corten reads " + VERSION);
        }
        Header header =
                new Header(
                        in.readUTF(),
                        DataType.valueOf(in.readUTF()),
                        new PairList<>(),
                        new LinkedHashMap<>());
        for (int left = in.readInt(); left > 0; left--) {
            header.inputs.add(in.readUTF(), Shape.decode(in));
        }
        for (int left = in.readInt(); left > 0; left--) {
            header.properties.put(in.readUTF(), in.readUTF());
        }
        return header;
    }

    /** Replaces the file whole or not at all. */
    public static void write(Path file, Header header, Block block) throws IOException {
        WholeFiles.replace(
                file,
                stream -> {
                    DataOutputStream out = new DataOutputStream(new BufferedOutputStream(stream));
                    out.writeBytes(MAGIC);
                    out.writeInt(VERSION);
                    out.writeUTF(header.name);
                    out.writeUTF(header.dataType.name());
                    out.writeInt(header.inputs.size());
                    for (Pair<String, Shape> input : header.inputs) {
                        out.writeUTF(Objects.requireNonNullElse(input.getKey(), ""));
                        out.write(input.getValue().getEncoded());
                    }
                    out.writeInt(header.properties.size());
                    for (Map.Entry<String, String> property : header.properties.entrySet()) {
                        out.writeUTF(property.getKey());
                        out.writeUTF(property.getValue());
                    }
                    block.saveParameters(out);
                    out.flush();
                });
    }
}
