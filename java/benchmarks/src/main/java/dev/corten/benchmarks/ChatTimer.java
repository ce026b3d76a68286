package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterStore;

import dev.corten.Ops;
import dev.corten.models.Generator;
import dev.corten.models.Precision;
import dev.corten.models.Sampling;
import dev.corten.models.Tokenizer;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** Corten's side of compare/chat.py. Each command prints its figures on one line. */
public final class ChatTimer {

    private static final int WINDOW = 512;

    private ChatTimer() {}

    /**
     * {@code perplexity model text windows [precision]}, {@code speed file phase...}, or {@code
     * turns file}, which serves tasks of so many tokens from the start of a text.
     */
    public static void main(String[] args) throws Exception {
        Path model = Path.of(args[1]);
        if (args[0].equals("perplexity")) {
            Map<String, ?> options = args.length > 4 ? Map.of(Precision.OPTION, args[4]) : Map.of();
            printPerplexity(
                    model, options, Files.readString(Path.of(args[2])), Integer.parseInt(args[3]));
            return;
        }
        Engine.getInstance();
        long idle = peakBytes();
        try (Generator generator = Generator.load(model)) {
            if (args[0].equals("turns")) {
                Commands.serve(Engine.getInstance(), (manager, words) -> writing(generator, words));
            }
            for (String phase : List.of(args).subList(2, args.length)) {
                System.out.print(rate(generator, phase) + " ");
            }
        }
        System.out.println(peakBytes() - idle);
    }

    /** The prompt's one token is a pass over the weights too. */
    private static Task writing(Generator generator, List<String> words) {
        int passes = Integer.parseInt(words.get(0));
        return new Task(Task.repeating(() -> write(generator, 1, passes - 1)));
    }

    private static long peakBytes() throws IOException {
        String status = Files.readString(Path.of("/proc/self/status"));
        return 1024 * Long.parseLong(status.replaceFirst("(?s).*VmHWM:\\s*(\\d+).*", "$1"));
    }

    /** The median tokens per second of "prompt tokens,new tokens,threads,rounds". */
    private static double rate(Generator generator, String phase) {
        int[] sizes = Stream.of(phase.split(",")).mapToInt(Integer::parseInt).toArray();
        double[] rates = new double[sizes[3]];
        for (int round = 0; round < rates.length; round++) {
            List<CompletableFuture<Generator.Result>> all = new ArrayList<>();
            for (int thread = 0; thread < sizes[2]; thread++) {
                all.add(
                        CompletableFuture.supplyAsync(
                                () -> write(generator, sizes[0], sizes[1]),
                                work -> new Thread(work).start()));
            }
            List<Generator.Result> results = all.stream().map(CompletableFuture::join).toList();
            rates[round] =
                    sizes[1] == 0
                            ? sizes[0] * 1e9 / results.get(0).reading().toNanos()
                            : sizes[2]
                                    * results.stream()
                                            .mapToDouble(Generator.Result::tokensPerSecond)
                                            .min()
                                            .orElseThrow();
        }
        Arrays.sort(rates);
        return rates[rates.length / 2];
    }

    private static Generator.Result write(Generator generator, int prompt, int tokens) {
        Generator.Result result =
                generator.generate(
                        " the".repeat(prompt), Sampling.GREEDY.withMaxTokens(tokens + 1));
        if (result.promptTokens() != prompt || result.isFinished()) {
            throw new IllegalStateException(
                    "the text has other lengths than were asked for: " + result);
        }
        return result;
    }

    /**
     * As llama-perplexity, which scores the second half of each window. The weights' bytes follow.
     */
    private static void printPerplexity(Path path, Map<String, ?> options, String text, int windows)
            throws IOException, MalformedModelException {
        try (Model model = Model.newInstance("decoder");
                Tokenizer tokenizer = Tokenizer.load(path)) {
            model.load(path, null, options);
            long[] all = tokenizer.encode(text);
            double loss = 0;
            for (int first = 0; first < windows * WINDOW; first += WINDOW) {
                try (NDManager manager = model.getNDManager().newSubManager()) {
                    NDArray ids = manager.create(Arrays.copyOfRange(all, first, first + WINDOW));
                    NDArray logits =
                            model.getBlock()
                                    .forward(
                                            new ParameterStore(manager, false),
                                            new NDList(ids),
                                            false)
                                    .head();
                    NDArray chances = logits.get("{}:-1", WINDOW / 2).logSoftmax(1);
                    loss -=
                            Ops.takeAlongAxis(chances, ids.get("{}:, null", WINDOW / 2 + 1), 1)
                                    .mean()
                                    .getFloat();
                }
            }
            long bytes =
                    model.getBlock().getParameters().values().stream()
                            .map(Parameter::getArray)
                            .mapToLong(array -> array.size() * array.getDataType().getNumOfBytes())
                            .sum();
            System.out.println(Math.exp(loss / windows) + " " + bytes);
        }
    }
}
