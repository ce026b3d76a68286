package dev.corten.examples;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.CharacterCodingException;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** A paragraph of a text file, and the line where it starts. */
record Passage(Path file, int line, String text) {

    private static final Pattern TEXT_FILE =
            Pattern.compile("(?i).*\\.(txt|text|md|markdown|rst|adoc)");

    /** The model reads about this many words, so a longer paragraph is cut at the next line. */
    private static final int LONG_PARAGRAPH_WORDS = 90;

    /** Reads one file, or the text files under a folder. Files must be UTF-8. */
    static List<Passage> readAll(Path source) throws IOException {
        if (!Files.exists(source)) {
            throw new FileNotFoundException(source + " does not exist");
        }
        List<Passage> passages = new ArrayList<>();
        for (Path file : Files.isDirectory(source) ? textFiles(source) : List.of(source)) {
            try {
                passages.addAll(split(file, Files.readString(file)));
            } catch (CharacterCodingException e) {
                System.err.println("Skipped " + file + ": it is not UTF-8");
            }
        }
        if (passages.isEmpty()) {
            throw new IOException(
                    source + " has no paragraphs in UTF-8 .txt, .md, .rst or .adoc files");
        }
        return passages;
    }

    private static List<Path> textFiles(Path folder) throws IOException {
        try (Stream<Path> paths = Files.walk(folder, FileVisitOption.FOLLOW_LINKS)) {
            return paths.filter(
                            path ->
                                    Files.isRegularFile(path)
                                            && TEXT_FILE.matcher(path.toString()).matches())
                    .sorted()
                    .toList();
        } catch (UncheckedIOException e) {
            throw new IOException("cannot list " + folder + ": " + e.getCause(), e);
        }
    }

    /** Blank lines end paragraphs. A Markdown heading stays with the text below it. */
    static List<Passage> split(Path file, String content) {
        List<Passage> passages = new ArrayList<>();
        List<String> lines = content.replace("\uFEFF", "").lines().toList();
        int first = 0;
        int words = 0;
        for (int i = 0; i < lines.size(); i++) {
            String line = lines.get(i);
            if (line.isBlank() && first == i) {
                first++;
                continue;
            }
            words += line.startsWith("#") || line.isBlank() ? 0 : line.strip().split("\\s+").length;
            if (line.isBlank() && words > 0
                    || words >= LONG_PARAGRAPH_WORDS
                    || i == lines.size() - 1) {
                passages.add(
                        new Passage(
                                file,
                                first + 1,
                                String.join("\n", lines.subList(first, i + 1)).strip()));
                first = i + 1;
                words = 0;
            }
        }
        return passages;
    }
}
