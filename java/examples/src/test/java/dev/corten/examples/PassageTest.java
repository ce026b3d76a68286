package dev.corten.examples;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dev.corten.testing.Links;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

class PassageTest {

    @TempDir Path folder;

    private List<String> read() throws IOException {
        return Passage.readAll(folder).stream()
                .map(passage -> passage.line() + ":" + passage.text())
                .toList();
    }

    @ParameterizedTest
    @ValueSource(strings = {"\n", "\r\n", "\r"})
    void headingsStayWithTheirParagraphWhateverEndsALine(String end) throws IOException {
        Files.writeString(
                folder.resolve("Notes.MD"),
                "\uFEFF\n# Café\n\nOne\ntwo.\n \n\nThree.".replace("\n", end));
        assertEquals(List.of("2:# Café\n\nOne\ntwo.", "8:Three."), read());
    }

    @Test
    void aLongParagraphIsCutBetweenSentencesAndNothingIsLost() throws IOException {
        String sentence = "word ".repeat(40) + "end.";
        Files.writeString(
                folder.resolve("long.txt"), (sentence + ' ').repeat(3) + "\n\n#todo\n\n#done");
        assertEquals(
                List.of("1:" + sentence + ' ' + sentence, "1:" + sentence, "3:#todo", "5:#done"),
                read());
    }

    @Test
    void otherEncodingsAreSkippedAndNothingToReadIsAnError() throws IOException {
        Files.writeString(folder.resolve("old.txt"), "Café au lait", StandardCharsets.ISO_8859_1);
        assertThrows(IOException.class, this::read);
        Files.writeString(folder.resolve("new.txt"), "Tea\n");
        Links.create(folder.resolve("loop"), folder);
        assertEquals(List.of("1:Tea"), read());
    }
}
