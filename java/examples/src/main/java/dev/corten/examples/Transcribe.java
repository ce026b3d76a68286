package dev.corten.examples;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;

import dev.corten.models.Hub;
import dev.corten.models.Tokenizer;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.LongStream;

/** Writes down the speech in a WAV file, with the ONNX export of Whisper. */
public final class Transcribe {

    private static final String MODEL = "Xenova/whisper-tiny";

    /** Whisper's special tokens. Those between the start and the last language name languages. */
    private static final long END = 50257;

    private static final long START = 50258;
    private static final long LAST_LANGUAGE = 50357;
    private static final long TRANSCRIBE = 50359;
    private static final long NO_TIMES = 50363;
    private static final int MOST_TOKENS = 224;

    private Transcribe() {}

    /** Takes the file. */
    public static void main(String[] args) throws MalformedModelException {
        if (args.length != 1) {
            System.err.println("error: give one WAV file, as in ARGS=speech.wav");
            System.exit(2);
        }
        try (Model encoder = Model.newInstance("encoder");
                Model decoder = Model.newInstance("decoder")) {
            float[] sound = Sound.read(Path.of(args[0]));
            encoder.load(Hub.fetchFile(MODEL, "onnx/encoder_model.onnx"));
            decoder.load(Hub.fetchFile(MODEL, "onnx/decoder_model_merged.onnx"));
            try (Tokenizer tokenizer =
                    Tokenizer.load(Hub.fetchFile(MODEL, "tokenizer.json").getParent())) {
                for (int start = 0; start < sound.length; start += Sound.PIECE) {
                    try (NDManager manager = encoder.getNDManager().newSubManager()) {
                        NDArray piece =
                                manager.create(
                                        Arrays.copyOfRange(sound, start, start + Sound.PIECE));
                        NDArray heard = run(encoder, new NDList(Sound.logMel(piece))).head();
                        System.out.println(tokenizer.decode(write(decoder, heard)).strip());
                    }
                }
            }
        } catch (IOException e) {
            System.err.println("error: " + e.getMessage());
            System.exit(1);
        }
    }

    private static NDList run(Model model, NDList inputs) {
        inputs.forEach(input -> input.setName(null));
        return model.getBlock().forward(new ParameterStore(), inputs, false);
    }

    /** Takes the likeliest language, and then the likeliest token each time. */
    private static long[] write(Model decoder, NDArray heard) {
        NDManager manager = heard.getManager();
        NDList cache = new NDList();
        for (Shape shape : decoder.describeInput().values()) {
            if (shape.dimension() == 4) {
                cache.add(manager.zeros(new Shape(1, shape.get(1), 0, shape.get(3))));
            }
        }
        NDArray languages =
                step(decoder, heard, cache, START).get("{}:{}", START + 1, LAST_LANGUAGE + 1);
        step(decoder, heard, cache, START + 1 + languages.argMax().getLong());
        step(decoder, heard, cache, TRANSCRIBE);
        return LongStream.iterate(
                        NO_TIMES,
                        token -> token != END,
                        token ->
                                step(decoder, heard, cache, token)
                                        .get(":{}", END + 1)
                                        .argMax()
                                        .getLong())
                .skip(1)
                .limit(MOST_TOKENS)
                .toArray();
    }

    /** Returns the next token's logits. The encoder's keys and values come only with the first. */
    private static NDArray step(Model decoder, NDArray heard, NDList cache, long token) {
        NDManager manager = heard.getManager();
        boolean hasPast = token != START;
        NDList inputs = new NDList(manager.create(new long[][] {{token}}), heard).addAll(cache);
        inputs.add(manager.create(new boolean[] {hasPast}));
        NDList outputs = run(decoder, inputs);
        for (int at = 0; at < cache.size(); at++) {
            if (!hasPast || outputs.get(1 + at).getName().contains("decoder")) {
                cache.set(at, outputs.get(1 + at)).close();
            }
        }
        return outputs.head().flatten();
    }
}
