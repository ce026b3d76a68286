package dev.corten.models.internal.hub;

import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A repository such as "owner/name", with a branch, a tag or a commit.
 *
 * @param file the one file that is wanted of it, or null for its model
 */
record ModelName(String repository, String revision, String file) {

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
        return new ModelName(
                parts.group(1), Objects.requireNonNullElse(parts.group(2), MAIN), null);
    }

    ModelName at(String otherRevision) {
        return new ModelName(repository, otherRevision, file);
    }

    ModelName only(String wanted) {
        if (!isInside(wanted)) {
            throw new IllegalArgumentException(
                    "'"
                            + wanted
                            + "' is not a file's place in a repository, such as onnx/model.onnx");
        }
        return new ModelName(repository, revision, wanted);
    }

    /** Whether a path with slashes stays inside a folder on every system. */
    static boolean isInside(String path) {
        return Stream.of(path.split("/", -1))
                .allMatch(part -> part.matches("(?![. ]*$)[^\\p{Cntrl}\\\\:]+"));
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

    /** What the folders of all its revisions begin with. */
    String cacheName() {
        return flatRepository()
                + (file == null ? "" : '+' + URLEncoder.encode(file, StandardCharsets.UTF_8));
    }

    String encodedRevision() {
        return URLEncoder.encode(revision, StandardCharsets.UTF_8);
    }

    String folderName() {
        return cacheName() + (revision.equals(MAIN) ? "" : '@' + encodedRevision());
    }

    @Override
    public String toString() {
        return repository + (revision.equals(MAIN) ? "" : '@' + revision);
    }
}
