package dev.corten.examples;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.CharacterCodingException;
import java.nio.file.FileVisitOption;
import java.nio.file.FileVisitResult;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.SimpleFileVisitor;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** A paragraph of a text file, and the line where it starts. */
record Passage(Path file, int line, String text) {

    private static final Pattern TEXT_FILE =
            Pattern.compile("(?i).*\\.(txt|text|md|markdown|rst|adoc)");

    private static final Pattern HEADINGS = Pattern.compile("(#+ .*\\s+)+");
    private static final Pattern BLANK_LINE = Pattern.compile("\\n\\h*\\n");

    /** The model reads 128 tokens, which are rarely fewer characters than this. */
    private static final int MAX_LENGTH = 450;

    /** Reads one file, or the text files under a folder. Files must be UTF-8. */
    static List<Passage> readAll(Path source) throws IOException {
        if (!Files.exists(source)) {
            throw new FileNotFoundException(source + " does not exist");
        }
        List<Passage> passages = new ArrayList<>();
        for (Path file : Files.isDirectory(source) ? textFiles(source) : List.of(source)) {
            try {
                passages.addAll(split(file, Files.readString(file)));
            } catch (IOException e) {
                skip(file, e);
            }
        }
        if (passages.isEmpty()) {
            throw new IOException(
                    source + " has no paragraphs in UTF-8 .txt, .md, .rst or .adoc files");
        }
        return passages;
    }

    private static List<Path> textFiles(Path folder) throws IOException {
        List<Path> files = new ArrayList<>();
        Files.walkFileTree(
                folder,
                Set.of(FileVisitOption.FOLLOW_LINKS),
                Integer.MAX_VALUE,
                new SimpleFileVisitor<>() {
                    @Override
                    public FileVisitResult visitFile(Path file, BasicFileAttributes attributes) {
                        if (attributes.isRegularFile()
                                && TEXT_FILE.matcher(file.toString()).matches()) {
                            files.add(file);
                        }
                        return FileVisitResult.CONTINUE;
                    }

                    @Override
                    public FileVisitResult visitFileFailed(Path file, IOException cause) {
                        skip(file, cause);
                        return FileVisitResult.CONTINUE;
                    }
                });
        Collections.sort(files);
        return files;
    }

    private static void skip(Path file, IOException cause) {
        System.err.println(
                "Skipped "
                        + file
                        + ": "
                        + (cause instanceof CharacterCodingException ? "it is not UTF-8" : cause));
    }

    /** Blank lines end paragraphs. A Markdown heading stays with the text below it. */
    private static List<Passage> split(Path file, String content) {
        String text = content.replace("\uFEFF", "").lines().collect(Collectors.joining("\n"));
        List<Passage> passages = new ArrayList<>();
        int line = 1;
        int start = 0;
        while (start < text.length()) {
            int end = start + 1;
            if (!Character.isWhitespace(text.charAt(start))) {
                end = endOfPassage(text, start);
                passages.add(new Passage(file, line, text.substring(start, end).strip()));
            }
            line += (int) text.substring(start, end).chars().filter(each -> each == '\n').count();
            start = end;
        }
        return passages;
    }

    /** The end of the paragraph, or failing that of the last sentence or word within the limit. */
    private static int endOfPassage(String text, int start) {
        String window = text.substring(start, Math.min(text.length(), start + MAX_LENGTH));
        Matcher heading = HEADINGS.matcher(window);
        int body = heading.lookingAt() ? heading.end() : 0;
        Matcher blank = BLANK_LINE.matcher(window);
        if (blank.find(body)) {
            return start + blank.start();
        }
        if (start + window.length() == text.length()) {
            return text.length();
        }
        int sentence = Math.max(window.lastIndexOf(". "), window.lastIndexOf(".\n"));
        int word = Math.max(window.lastIndexOf(' '), window.lastIndexOf('\n'));
        return start + (sentence > body ? sentence + 1 : word > body ? word : window.length());
    }
}
