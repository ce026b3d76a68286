package dev.corten.spring;

import org.springframework.ai.document.Document;

/** What a model reads of a document: its text, without the metadata. */
final class Documents {

    private Documents() {}

    static String text(Document document) {
        if (!document.isText()) {
            throw new IllegalArgumentException(
                    "the document " + document.getId() + " holds media, and the model reads text");
        }
        return document.getText();
    }
}
