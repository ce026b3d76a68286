package dev.corten.models.internal;

import ai.djl.repository.Artifact;
import ai.djl.repository.MRL;
import ai.djl.repository.Repository;
import ai.djl.repository.RepositoryFactory;
import ai.djl.repository.SimpleRepository;
import ai.djl.util.Utils;

import dev.corten.models.ModelTranslatorFactory;
import dev.corten.models.internal.checkpoints.ModelFolder;

import org.slf4j.LoggerFactory;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Constructor;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.Set;

/**
 * Gives a Hugging Face folder its default translator. Criteria picks a translator before it asks
 * any engine, from the arguments of the repository alone. So this takes the place of DJL's factory
 * for local paths, lets that make each repository, and adds the one argument.
 */
public final class FolderRepositories implements RepositoryFactory {

    private static final String ARGUMENT = "translatorFactory";

    private final RepositoryFactory original = original();

    /** Returns null in a release of DJL that has no such class. */
    private static RepositoryFactory original() {
        String name =
                Repository.class.getPackageName() + ".RepositoryFactoryImpl$LocalRepositoryFactory";
        try {
            Constructor<?> constructor =
                    Class.forName(name, false, Repository.class.getClassLoader())
                            .getDeclaredConstructor();
            constructor.setAccessible(true);
            return (RepositoryFactory) constructor.newInstance();
        } catch (ReflectiveOperationException | RuntimeException e) {
            LoggerFactory.getLogger(FolderRepositories.class)
                    .warn("With this release of DJL, Criteria must name ModelTranslatorFactory", e);
            return null;
        }
    }

    @Override
    public Set<String> getSupportedScheme() {
        return original == null ? Set.of() : original.getSupportedScheme();
    }

    @Override
    public Repository newInstance(String name, URI uri) {
        Repository repository = original.newInstance(name, uri);
        try {
            if (repository instanceof SimpleRepository
                    && !repository.isRemote()
                    && wantsOne(repository.getCacheDirectory())) {
                for (MRL resource : repository.getResources()) {
                    Artifact artifact = resource.getDefaultArtifact();
                    artifact.getArguments()
                            .putIfAbsent(ARGUMENT, ModelTranslatorFactory.class.getName());
                }
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return repository;
    }

    private static boolean wantsOne(Path path) throws IOException {
        Path folder =
                Utils.getNestedModelDir(
                        Files.isRegularFile(path) ? path.toAbsolutePath().getParent() : path);
        if (!ModelFolder.isOne(folder)) {
            return false;
        }
        Properties serving = new Properties();
        Path file = folder.resolve("serving.properties");
        if (Files.isRegularFile(file)) {
            try (InputStream in = Files.newInputStream(file)) {
                serving.load(in);
            }
        }
        return !serving.containsKey(ARGUMENT) && !serving.containsKey("translator");
    }
}
