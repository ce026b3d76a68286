package dev.corten.examples;

import ai.djl.MalformedModelException;

import dev.corten.models.Conversation;
import dev.corten.models.Generator;
import dev.corten.models.Precision;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;

/** A conversation in the terminal. */
public final class Chat {

    private static final String MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

    private Chat() {}

    /** Takes a model's name, its folder or a GGUF file. */
    public static void main(String[] args) {
        Charset terminal = Charset.forName(System.getProperty("native.encoding"));
        try (Generator generator = load(args.length > 0 ? args[0] : MODEL);
                Conversation chat = generator.chat();
                BufferedReader lines =
                        new BufferedReader(new InputStreamReader(System.in, terminal))) {
            System.out.print("Type a message, or an empty line to leave.\n\n> ");
            for (String line = lines.readLine();
                    line != null && !line.isBlank();
                    line = lines.readLine()) {
                Generator.Result reply =
                        chat.send(
                                line, generator.defaults().withMaxTokens(1024), System.out::print);
                System.out.printf(
                        "%n[read %d tokens, wrote %d at %.0f a second]%n%n> ",
                        reply.promptTokens() - reply.reusedTokens(),
                        reply.tokens().size(),
                        reply.tokensPerSecond());
            }
        } catch (IOException
                | MalformedModelException
                | IllegalArgumentException
                | IllegalStateException e) {
            System.err.println("error: " + e.getMessage());
            System.exit(1);
        }
    }

    private static Generator load(String model) throws IOException, MalformedModelException {
        Path path = Path.of(model);
        if (model.endsWith(".gguf")) {
            return Generator.load(path);
        }
        return Files.exists(path)
                ? Generator.load(path, Precision.Q8)
                : Generator.load(model, Precision.Q8);
    }
}
