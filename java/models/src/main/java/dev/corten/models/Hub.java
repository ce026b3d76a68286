package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.training.util.ProgressBar;
import ai.djl.util.Progress;

import dev.corten.internal.UsageReport;
import dev.corten.models.internal.TextModel;
import dev.corten.models.internal.hub.HubSettings;
import dev.corten.models.internal.hub.ModelFetch;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Path;

/**
 * Fetches models from the Hugging Face Hub into a local cache.
 *
 * <p>A name is such as "sentence-transformers/all-MiniLM-L6-v2". It may end in {@code @} and a
 * branch, a tag or a commit. The cache is {@code CORTEN_CACHE}, or {@code .cache/corten} in the
 * user's home folder. The token, mirror, proxy and offline settings are huggingface_hub's, and what
 * its cache holds is not fetched again. Each setting is an environment variable or a system
 * property.
 */
public final class Hub {

    static {
        // DJL's tokenizers report too, and may get the folder before any engine is asked for.
        UsageReport.turnOffUnlessAskedFor();
    }

    private Hub() {}

    /** Returns the folder of a model, showing a progress bar if it has to be downloaded. */
    public static Path fetch(String name) throws IOException {
        return fetch(name, usualProgress());
    }

    private static Progress usualProgress() {
        return HubSettings.showsProgress() ? new ProgressBar() : null;
    }

    /**
     * Returns the folder of a model. A cached one needs no network; delete its folder to fetch it
     * anew. The folder appears only once it is complete, and a later call goes on where a failed
     * one stopped. Threads and processes that ask at once share one download.
     *
     * @param progress told of each file's bytes, or null for silence
     * @throws InterruptedIOException if the thread is interrupted
     */
    public static Path fetch(String name, Progress progress) throws IOException {
        return new ModelFetch(name, progress).folder();
    }

    /** Returns one file of a repository, showing a progress bar if it has to be downloaded. */
    public static Path fetchFile(String name, String file) throws IOException {
        return fetchFile(name, file, usualProgress());
    }

    /**
     * Returns one file of a repository, such as "onnx/model_quantized.onnx". An ONNX file comes
     * with its external data. It is cached as a model is.
     *
     * @param progress told of each file's bytes, or null for silence
     */
    public static Path fetchFile(String name, String file, Progress progress) throws IOException {
        return new ModelFetch(name, progress).file(file);
    }

    /**
     * Returns the name with the commit that {@link #fetch} would give here, as "owner/name@commit",
     * which means the same files on every machine. It downloads nothing. The name comes back as it
     * is if neither the cache nor the Hub tells the commit.
     */
    public static String pin(String name) throws IOException {
        return new ModelFetch(name, null).pinnedName();
    }

    /** For the text classes. A model refused on its way is as malformed as one in a folder. */
    static Path fetchToLoad(String name) throws IOException, MalformedModelException {
        return fetchToLoad(name, TextModel::check);
    }

    static Path fetchToLoad(String name, ModelFetch.Check check)
            throws IOException, MalformedModelException {
        try {
            return new ModelFetch(name, usualProgress()).folder(check);
        } catch (IOException e) {
            if (e.getCause() instanceof MalformedModelException) {
                throw new MalformedModelException(e.getMessage(), e);
            }
            throw e;
        }
    }
}
