package dev.corten.models.internal.hub;

import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A repository such as "owner/name", with a branch, a tag or a commit. */
record ModelName(String repository, String revision) {

    private static final String MAIN = "main";

    /** The Hub allows no "--", which stands for the slash in a folder's name. */
    private static final Pattern FORM =
            Pattern.compile(
                    "(?!.*\\.\\.)(?![^@]*--)((?:\\w[\\w.-]*/)?\\w[\\w.-]*)"
                            + "(?:@(?!/)([^\\s\\p{Cntrl}\\\\:*?~^\\[]+))?");

    static ModelName parse(String name) {
        Matcher parts = FORM.matcher(name);
        if (!parts.matches()) {
            throw new IllegalArgumentException(
                    "'"
                            + name
                            + "' is not a model's name, such as"
                            + " sentence-transformers/all-MiniLM-L6-v2 or owner/name@revision. Give"
                            + " a folder as a Path.");
        }
        return new ModelName(parts.group(1), Objects.requireNonNullElse(parts.group(2), MAIN));
    }

    ModelName at(String otherRevision) {
        return new ModelName(repository, otherRevision);
    }

    boolean namesCommit() {
        return revision.matches("[0-9a-f]{40}");
    }

    /** Whether a text from a server or a file can be a commit, and so a part of a path. */
    static boolean mayBeCommit(String text) {
        return text != null && text.matches("[\\w-]{1,64}");
    }

    String flatRepository() {
        return repository.replace("/", "--");
    }

    String encodedRevision() {
        return URLEncoder.encode(revision, StandardCharsets.UTF_8);
    }

    String folderName() {
        return flatRepository() + (revision.equals(MAIN) ? "" : '@' + encodedRevision());
    }

    @Override
    public String toString() {
        return repository + (revision.equals(MAIN) ? "" : '@' + revision);
    }
}
