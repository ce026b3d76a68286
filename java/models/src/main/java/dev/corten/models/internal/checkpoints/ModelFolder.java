package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;
import ai.djl.util.Utils;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;

import dev.corten.internal.files.WholeFiles;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;

/**
 * The files of a model but for its main weights. They are held in memory, since the folder may
 * change before a tokenizer is needed or the model is exported.
 */
public final class ModelFolder {

    public static final String MODULES = "modules.json";
    public static final String SENTENCE_SETTINGS = "config_sentence_transformers.json";
    public static final String GENERATION_SETTINGS = "generation_config.json";
    public static final String CHAT_TEMPLATE = "chat_template.jinja";
    public static final String TOKENIZER = "tokenizer.json";
    public static final String TOKENIZER_SETTINGS = "tokenizer_config.json";

    public static final List<String> TOKENIZER_FILES =
            List.of(
                    TOKENIZER,
                    TOKENIZER_SETTINGS,
                    "special_tokens_map.json",
                    "added_tokens.json",
                    "vocab.txt",
                    "vocab.json",
                    "merges.txt");

    /** Sentence-transformers reads the first of these that a folder has. */
    public static final List<String> ENCODER_SETTINGS =
            Stream.of("bert", "roberta", "distilbert", "camembert", "xlm-roberta")
                    .map(kind -> "sentence_" + kind + "_config.json")
                    .toList();

    /** The other files beside {@code config.json} that a model may have. */
    public static final List<String> ENCODER_FILES =
            Stream.concat(TOKENIZER_FILES.stream(), Stream.of(GENERATION_SETTINGS, CHAT_TEMPLATE))
                    .toList();

    private static final long MAX_MODULE_BYTES = 1 << 30;

    /** A step of a sentence-transformers model. Its path is empty or ends in a slash. */
    public record Module(String type, String path) {

        /** The files that it may have, unless it is the encoder. */
        public List<String> files() {
            return switch (path.isEmpty() ? "" : type) {
                case "Pooling", "Normalize", "Dropout" -> List.of(path + ModelConfig.FILE);
                case "Dense", "LayerNorm" ->
                        List.of(path + ModelConfig.FILE, path + Checkpoint.SINGLE_FILE);
                default -> List.of();
            };
        }
    }

    private final Path path;
    private final List<Module> modules;
    private final String encoder;

    /** By their names from the top of the folder. */
    private final Map<String, byte[]> files = new LinkedHashMap<>();

    private ModelFolder(Path path, List<Module> modules) {
        this.path = path;
        this.modules = modules;
        encoder = encoderPath(modules);
    }

    /** A repository or a folder that holds a model has at least one of these. */
    public static final List<String> SIGNS = List.of(ModelConfig.FILE, MODULES);

    public static boolean isOne(Path folder) {
        return SIGNS.stream().map(folder::resolve).anyMatch(Files::exists);
    }

    static ModelFolder empty(Path path) {
        return new ModelFolder(path, List.of());
    }

    /** With the modules of an embedder that normalizes its vectors. */
    static ModelFolder pooling(Path path, String mode) {
        List<Module> modules =
                List.of(
                        new Module("Transformer", ""),
                        new Module("Pooling", "1_Pooling/"),
                        new Module("Normalize", "2_Normalize/"));
        List<Map<String, String>> listed =
                modules.stream()
                        .map(
                                own ->
                                        Map.of(
                                                "name",
                                                own.type,
                                                "path",
                                                own.path.replace("/", ""),
                                                "type",
                                                "sentence_transformers.models." + own.type))
                        .toList();
        return new ModelFolder(path, modules)
                .withText(MODULES, new Gson().toJson(listed))
                .withText(
                        "1_Pooling/" + ModelConfig.FILE,
                        new Gson().toJson(Map.of("pooling_mode", mode)));
    }

    /** A GGUF file counts as a folder. */
    public static ModelFolder read(Path path) throws IOException, MalformedModelException {
        if (GgufFile.isOne(path)) {
            return GgufFile.read(path).folder();
        }
        if (!Files.isDirectory(path)) {
            throw new FileNotFoundException(
                    path
                            + (Files.exists(path)
                                    ? " is a file: give the model's folder"
                                    : " does not exist"));
        }
        ModelFolder folder = new ModelFolder(path, modules(path));
        for (String name : folder.possibleFiles()) {
            Path file = path.resolve(name);
            if (Files.isRegularFile(file)) {
                boolean isWeights = name.endsWith(Checkpoint.SINGLE_FILE);
                folder.files.put(
                        name,
                        ModelConfig.bytes(
                                file, isWeights ? MAX_MODULE_BYTES : ModelConfig.MAX_FILE_BYTES));
            }
        }
        return folder;
    }

    /** Those that make a folder a model come last, so that it is one only when it is whole. */
    List<String> possibleFiles() {
        List<String> names = new ArrayList<>(List.of(SENTENCE_SETTINGS));
        modules.forEach(module -> names.addAll(module.files()));
        ENCODER_FILES.forEach(name -> names.add(encoder + name));
        ENCODER_SETTINGS.forEach(name -> names.add(encoder + name));
        names.addAll(List.of(MODULES, encoder + ModelConfig.FILE));
        return names;
    }

    public static List<Module> modules(Path folder) throws IOException, MalformedModelException {
        List<Module> modules = new ArrayList<>();
        if (Files.exists(folder.resolve(MODULES))) {
            for (ModelConfig module : ModelConfig.readList(folder.resolve(MODULES))) {
                String path = module.text("path", "");
                if (!path.isEmpty() && !Checkpoint.PLAIN_FILE_NAME.matcher(path).matches()) {
                    throw module.refusal("'" + path + "' is not the name of a folder in this one");
                }
                String type = module.text("type", "");
                // A class from elsewhere keeps its whole name, whatever it ends in.
                modules.add(
                        new Module(
                                type.replaceAll("^sentence_transformers\\.(.*\\.)?", ""),
                                path.isEmpty() ? "" : path + '/'));
            }
        }
        return modules;
    }

    /** Older models keep their encoder and its tokenizer in a folder of their own. */
    public static String encoderPath(List<Module> modules) {
        return modules.stream()
                .filter(module -> module.type.equals("Transformer"))
                .map(Module::path)
                .findFirst()
                .orElse("");
    }

    public Path path() {
        return path;
    }

    /** Where the main weights are. */
    public Path encoderFolder() {
        return path.resolve(encoder);
    }

    public List<Module> modules() {
        return modules;
    }

    public boolean pools() {
        return modules.stream().anyMatch(module -> module.type.equals("Pooling"));
    }

    /** A file beside {@code config.json}, or null. */
    public byte[] encoderFile(String name) {
        return files.get(encoder + name);
    }

    /** Settings beside {@code config.json}. A missing file has no keys. */
    public ModelConfig encoderSettings(String name) throws MalformedModelException {
        return settings(encoder + name);
    }

    /** A missing file has no keys. */
    public ModelConfig settings(String name) throws MalformedModelException {
        return ModelConfig.of(path.resolve(name), files.get(name));
    }

    public ModelConfig requiredSettings(String name) throws IOException, MalformedModelException {
        if (!files.containsKey(name)) {
            throw new FileNotFoundException(path.resolve(name) + " is missing");
        }
        return settings(name);
    }

    public ModelConfig config() throws IOException, MalformedModelException {
        return requiredSettings(encoder + ModelConfig.FILE);
    }

    /** The same files, but for one beside {@code config.json}. */
    public ModelFolder with(String name, JsonObject settings) {
        Gson gson =
                new GsonBuilder()
                        .setPrettyPrinting()
                        .serializeNulls()
                        .disableHtmlEscaping()
                        .create();
        return withText(name, gson.toJson(settings) + '\n');
    }

    private ModelFolder withText(String name, String text) {
        return with(name, text.getBytes(StandardCharsets.UTF_8));
    }

    ModelFolder with(String name, byte[] content) {
        ModelFolder copy = new ModelFolder(path, modules);
        copy.files.putAll(files);
        copy.files.put(encoder + name, content);
        return copy;
    }

    /** The encoder's files alone, at the top. */
    public ModelFolder withoutModules() {
        ModelFolder copy = new ModelFolder(encoderFolder(), List.of());
        copy.possibleFiles().stream()
                .filter(
                        name ->
                                encoderFile(name) != null
                                        && !List.of(MODULES, SENTENCE_SETTINGS).contains(name))
                .forEach(name -> copy.files.put(name, encoderFile(name)));
        return copy;
    }

    /** Whether another folder has just these files. */
    public boolean isIn(Path folder) throws IOException {
        for (Map.Entry<String, byte[]> entry : files.entrySet()) {
            Path file = folder.resolve(entry.getKey());
            byte[] own = entry.getValue();
            if (!Files.isRegularFile(file)
                    || Files.size(file) != own.length
                    || !Arrays.equals(own, Files.readAllBytes(file))) {
                return false;
            }
        }
        return strangersIn(folder).isEmpty();
    }

    /** A short name that other files would not get. */
    public String digest() {
        StringBuilder parts = new StringBuilder();
        files.forEach(
                (name, content) -> parts.append(name).append(UUID.nameUUIDFromBytes(content)));
        return Utils.hash(parts.toString()).substring(0, 12);
    }

    /** The files in another folder that would be read along with these. */
    public List<String> strangersIn(Path folder) {
        return possibleFiles().stream()
                .filter(name -> !files.containsKey(name) && Files.exists(folder.resolve(name)))
                .toList();
    }

    public Path encoderFolderIn(Path folder) {
        return folder.resolve(encoder);
    }

    public void writeTo(Path folder, boolean replaces) throws IOException {
        for (Map.Entry<String, byte[]> entry : files.entrySet()) {
            Path file = folder.resolve(entry.getKey());
            if (replaces || !Files.exists(file)) {
                createFolder(file.toAbsolutePath().getParent());
                WholeFiles.replace(file, out -> out.write(entry.getValue()));
            }
        }
    }

    /** A link to a folder will do. */
    public static void createFolder(Path folder) throws IOException {
        if (!Files.isDirectory(folder)) {
            Files.createDirectories(folder);
        }
    }
}
