package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * The head that an encoder gets, from its settings, its weights and the options.
 *
 * @param labels none for a task without them
 * @param isOwn whether it is the head that the settings name
 */
record HeadChoice(Task task, List<String> labels, boolean isOwn) {

    /** Puts the weights of a new head into the checkpoint. */
    static HeadChoice of(ModelFolder folder, BertSettings settings, Checkpoint weights)
            throws IOException, MalformedModelException {
        ModelConfig config = folder.config();
        LoadOptions options = settings.options();
        Family family = settings.family();
        Task named = Task.ofClass(config.className());
        Task stored = stored(folder, named, family, weights);
        Task task = options.head() == null ? stored : options.head();
        if (options.labels() != null && !task.hasLabels()) {
            task = Task.SEQUENCES;
        }
        if (task.givesStates()) {
            if (options.head() == null && stored == Task.NONE && !folder.pools()) {
                refuseOtherHeads(config, family, weights);
            }
            return new HeadChoice(task, List.of(), task == named);
        }
        String classifier = family.classifier(task);
        List<String> own = task == stored ? labels(config, weights, classifier) : null;
        List<String> labels = options.labels() == null ? own : options.labels();
        if (labels == null && task.hasLabels()) {
            throw new IllegalArgumentException(
                    "a new head for " + task + " needs the option labels, such as 'spam,ham'");
        }
        boolean isOwn = own != null && own.equals(labels);
        if (!isOwn) {
            float deviation = (float) config.positive("initializer_range", 0.02);
            int width = settings.width();
            weights.renew(classifier, task.hasLabels() ? labels.size() : 2, width, deviation);
            boolean isModern = family == Family.MODERNBERT;
            if ((task == Task.SEQUENCES || isModern) && !weights.has(family.pooler + ".weight")) {
                weights.renew(family.pooler, width, width, deviation);
                if (isModern) {
                    weights.renewNorm(family.words.norm(), width);
                }
            }
        }
        return new HeadChoice(task, task.hasLabels() ? labels : List.of(), isOwn);
    }

    /** Settings are often copied from a base model, so the weights have their say. */
    private static Task stored(ModelFolder folder, Task named, Family family, Checkpoint weights) {
        if (weights.isBlank()) {
            return named;
        }
        if (named.givesStates()) {
            return weights.has(family.words.transform() + ".weight") ? Task.WORDS : Task.NONE;
        }
        return folder.pools() && !weights.has(family.classifier(named) + ".weight")
                ? Task.NONE
                : named;
    }

    private static void refuseOtherHeads(ModelConfig config, Family family, Checkpoint weights)
            throws MalformedModelException {
        List<String> others =
                weights.names().stream()
                        .filter(
                                name ->
                                        !Family.isOfEncoder(name)
                                                && !name.equals(family.words.bias()))
                        .limit(4)
                        .toList();
        if (!others.isEmpty()) {
            throw config.refusal(
                    "the weights "
                            + others
                            + " belong to a head that Corten does not know for "
                            + config.texts("architectures")
                            + ": load the encoder alone with the option head=none");
        }
    }

    private static List<String> labels(ModelConfig config, Checkpoint weights, String classifier)
            throws MalformedModelException {
        ModelConfig names = config.section("id2label");
        int count =
                !weights.isBlank()
                        ? weights.rows(classifier + ".weight")
                        : names.keys().isEmpty()
                                ? config.size("num_labels", 2)
                                : names.keys().size();
        List<String> labels = new ArrayList<>();
        for (int label = 0; label < count; label++) {
            labels.add(names.text(Integer.toString(label), "LABEL_" + label));
        }
        return List.copyOf(labels);
    }
}
