package dev.corten.spring;

import ai.djl.MalformedModelException;

import dev.corten.models.Embedder;
import dev.corten.models.Generator;
import dev.corten.models.Hub;
import dev.corten.models.Precision;
import dev.corten.models.Reranker;

import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Path;

/**
 * Where a property's model comes from.
 *
 * @param path null for a name on the Hub
 * @param precision null for that of the files
 */
record ModelSource(String name, Path path, Precision precision) {

    /** As in transformers, a path that exists comes before a name. */
    static ModelSource of(String model, String file, Precision precision)
            throws IOException, MalformedModelException {
        File local = new File(model);
        if (local.exists()) {
            return new ModelSource(
                    model, file == null ? local.toPath() : local.toPath().resolve(file), precision);
        }
        if (local.isAbsolute() || model.startsWith(".") || model.endsWith(".gguf")) {
            throw new FileNotFoundException("there is no model at " + local.getAbsolutePath());
        }
        return new ModelSource(model, file == null ? null : Hub.fetchFile(model, file), precision);
    }

    Generator generator() throws IOException, MalformedModelException {
        if (path == null) {
            return precision == null ? Generator.load(name) : Generator.load(name, precision);
        }
        return precision == null ? Generator.load(path) : Generator.load(path, precision);
    }

    Embedder embedder() throws IOException, MalformedModelException {
        if (path == null) {
            return precision == null ? Embedder.load(name) : Embedder.load(name, precision);
        }
        return precision == null ? Embedder.load(path) : Embedder.load(path, precision);
    }

    Reranker reranker() throws IOException, MalformedModelException {
        if (path == null) {
            return precision == null ? Reranker.load(name) : Reranker.load(name, precision);
        }
        return precision == null ? Reranker.load(path) : Reranker.load(path, precision);
    }
}
