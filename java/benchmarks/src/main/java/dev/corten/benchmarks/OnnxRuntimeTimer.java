package dev.corten.benchmarks;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.Channels;
import java.nio.channels.ReadableByteChannel;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * ONNX Runtime's own Java API as a side of compare/sides.py, for one network. It loads neither DJL
 * nor Corten, whose memory would count as its own.
 */
public final class OnnxRuntimeTimer {

    private static final OrtEnvironment RUNTIME = OrtEnvironment.getEnvironment();
    private static final Pattern HEADER = Pattern.compile("'descr': '.(\\w)(\\d+)'.*\\((.*)\\)");
    private static final int HEADER_START = 10;
    private static final Map<String, OnnxJavaType> TYPES =
            Map.of("f4", OnnxJavaType.FLOAT, "i8", OnnxJavaType.INT64, "b1", OnnxJavaType.BOOL);

    private OnnxRuntimeTimer() {}

    public static void main(String[] arguments) throws IOException, OrtException {
        RUNTIME.setTelemetry(false);
        System.out.println("ONNX Runtime " + RUNTIME.getVersion());
        BufferedReader commands =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        String[] task = commands.readLine().split(" ");
        Map<String, OnnxTensor> inputs = inputs(task[2] + '.' + task[3] + ".inputs.npz");
        OrtSession.SessionOptions options = new OrtSession.SessionOptions();
        options.setIntraOpNumThreads(Runtime.getRuntime().availableProcessors());
        try (OrtSession session = RUNTIME.createSession(task[2] + ".onnx", options)) {
            System.out.println("[]");
            for (String line = commands.readLine(); line != null; line = commands.readLine()) {
                long start = System.nanoTime();
                for (int calls = Integer.parseInt(line.split(" ")[2]); calls > 0; calls--) {
                    session.run(inputs).close();
                }
                System.out.println((System.nanoTime() - start) / 1e9);
            }
        }
    }

    private static Map<String, OnnxTensor> inputs(String path) throws IOException, OrtException {
        Map<String, OnnxTensor> inputs = new HashMap<>();
        try (ZipFile arrays = new ZipFile(path)) {
            for (ZipEntry array : Collections.list(arrays.entries())) {
                ByteBuffer file = ByteBuffer.allocateDirect((int) array.getSize());
                ReadableByteChannel source = Channels.newChannel(arrays.getInputStream(array));
                while (file.hasRemaining()) {
                    source.read(file);
                }
                inputs.put(
                        array.getName().replace(".npy", ""),
                        tensor(file.order(ByteOrder.LITTLE_ENDIAN)));
            }
        }
        return inputs;
    }

    private static OnnxTensor tensor(ByteBuffer file) throws OrtException {
        int length = file.getShort(HEADER_START - 2);
        Matcher header =
                HEADER.matcher(StandardCharsets.US_ASCII.decode(file.slice(HEADER_START, length)));
        if (!header.find()) {
            throw new IllegalArgumentException("an input is no .npy file");
        }
        long[] shape =
                Pattern.compile("\\d+")
                        .matcher(header.group(3))
                        .results()
                        .mapToLong(size -> Long.parseLong(size.group()))
                        .toArray();
        ByteBuffer values = file.position(HEADER_START + length).slice();
        if (!header.group(1).equals("U")) {
            OnnxJavaType type = TYPES.get(header.group(1) + header.group(2));
            return OnnxTensor.createTensor(RUNTIME, values, shape, type);
        }
        int width = Integer.BYTES * Integer.parseInt(header.group(2));
        String[] texts = new String[values.remaining() / width];
        for (int at = 0; at < texts.length; at++) {
            texts[at] =
                    Charset.forName("UTF-32LE")
                            .decode(values.slice(at * width, width))
                            .toString()
                            .trim();
        }
        return OnnxTensor.createTensor(RUNTIME, texts, shape);
    }
}
