package dev.corten.models.internal.text;

import ai.djl.ndarray.NDArray;
import ai.djl.util.StringPair;

import dev.corten.FusedActivation;
import dev.corten.models.internal.text.TextSettings.Prompt;
import dev.corten.models.internal.weights.Weight;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** A task that makes a row of numbers of each input. The text classes and translators share it. */
public interface RowTask<I> {

    TextTokenizer tokenizer();

    List<Tokens> encode(List<I> inputs);

    /** Makes (batch, values) from the model's first output and the attention mask. */
    NDArray finish(NDArray output, NDArray mask);

    static List<float[]> rows(NDArray matrix) {
        float[] values = matrix.toFloatArray();
        int width = (int) matrix.getShape().tail();
        return IntStream.range(0, (int) matrix.size(0))
                .mapToObj(row -> Arrays.copyOfRange(values, row * width, (row + 1) * width))
                .toList();
    }

    /** Bounds the copies that a prompt makes of long texts. */
    private static List<Tokens> prompted(
            TextTokenizer tokenizer, Prompt prompt, List<String> firsts, List<String> seconds) {
        if (prompt.text().isEmpty()) {
            return tokenizer.encode(firsts, seconds, prompt.maxTokens());
        }
        TextTokenizer.checkPresent(firsts);
        List<Tokens> rows = new ArrayList<>();
        while (rows.size() < firsts.size()) {
            List<String> some = new ArrayList<>();
            int start = rows.size();
            for (long characters = 0;
                    characters < 1 << 20 && start + some.size() < firsts.size(); ) {
                some.add(prompt.text().concat(firsts.get(start + some.size())));
                characters += some.get(some.size() - 1).length();
            }
            rows.addAll(
                    tokenizer.encode(
                            some,
                            seconds == null ? null : seconds.subList(start, start + some.size()),
                            prompt.maxTokens()));
        }
        return rows;
    }

    record Embedding(TextTokenizer tokenizer, Prompt prompt, SentenceModules modules)
            implements RowTask<String> {

        @Override
        public List<Tokens> encode(List<String> texts) {
            return prompted(tokenizer, prompt, texts, null);
        }

        @Override
        public NDArray finish(NDArray states, NDArray mask) {
            return modules.embed(states, mask, modules.poolsPrompt() ? 0 : promptTokens());
        }

        /** With the start token, and without the end token. */
        private int promptTokens() {
            if (prompt.text().isEmpty()) {
                return 0;
            }
            long[] texts = tokenizer.encode(prompt.text(), prompt.maxTokens()).texts();
            return texts.length - (texts.length > 0 && texts[texts.length - 1] < 0 ? 1 : 0);
        }
    }

    record Scoring(TextTokenizer tokenizer, Prompt prompt, FusedActivation activation)
            implements RowTask<StringPair> {

        @Override
        public List<Tokens> encode(List<StringPair> pairs) {
            return prompted(
                    tokenizer,
                    prompt,
                    pairs.stream().map(StringPair::getKey).toList(),
                    pairs.stream().map(StringPair::getValue).toList());
        }

        @Override
        public NDArray finish(NDArray logits, NDArray mask) {
            return Weight.activate(logits, activation);
        }
    }
}
