package dev.corten.examples;

import ai.djl.MalformedModelException;

import dev.corten.models.Conversation;
import dev.corten.models.Generator;
import dev.corten.models.Precision;
import dev.corten.models.Sampling;

import java.io.IOException;

/** Answers a question with a small chat model on 8-bit weights. */
public final class Generate {

    private static final String MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

    private Generate() {}

    /** Takes the words of the question. */
    public static void main(String[] args) throws MalformedModelException {
        String question = args.length > 0 ? String.join(" ", args) : "Why does iron rust?";
        try (Generator generator = Generator.load(MODEL, Precision.Q8);
                Conversation chat = generator.chat()) {
            System.out.printf("%s%n%n", question);
            Generator.Result answer = chat.send(question, Sampling.GREEDY, System.out::print);
            System.out.printf(
                    "%n%nRead the prompt in %d ms, and wrote %d tokens at %.0f tokens per"
                            + " second.%n",
                    answer.reading().toMillis(), answer.tokens().size(), answer.tokensPerSecond());
        } catch (IOException | IllegalArgumentException e) {
            System.err.println("error: " + e.getMessage());
            System.exit(1);
        }
    }
}
