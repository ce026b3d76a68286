package dev.corten.internal.training;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;
import ai.djl.nn.Parameter;
import ai.djl.training.Trainer;
import ai.djl.util.Pair;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.CortenNDArray;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.files.Archives;
import dev.corten.internal.lifetimes.OwningManager;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;

/**
 * A trainer's state as a safetensors file. DJL's ids differ from run to run, so the file goes by
 * the parameters' names in their block:
 *
 * <ul>
 *   <li>{@code weight/NAME}, and {@code float32/NAME} for a 16-bit one that has taken a step
 *   <li>{@code device1/NAME} and so on, for statistics that each device keeps for itself
 *   <li>{@code state.SLOT/NAME} for the optimizer's arrays
 *   <li>in the metadata, {@code updates/NAME}, and {@code parts/NAME}, which lists the above
 * </ul>
 */
public final class TrainingState {

    private final CortenTrainer trainer;
    private final OptimizerState optimizer;
    private final Map<String, Parameter> parameters = new LinkedHashMap<>();

    public TrainingState(Trainer trainer) {
        if (!(trainer instanceof CortenTrainer own)) {
            throw new IllegalArgumentException(
                    "a checkpoint needs a trainer from newTrainer of a Corten model");
        }
        if (!trainer.getManager().isOpen()) {
            throw new IllegalStateException("a checkpoint needs an open trainer");
        }
        this.trainer = own;
        optimizer = new OptimizerState(own.optimizer());
        for (Pair<String, Parameter> named : trainer.getModel().getBlock().getParameters()) {
            if (!named.getValue().isInitialized()) {
                throw new IllegalStateException(
                        "the parameter '"
                                + named.getKey()
                                + "' has no values: call initialize on the trainer first");
            }
            if (parameters.put(named.getKey(), named.getValue()) != null) {
                throw new IllegalArgumentException(
                        "a checkpoint cannot tell apart two parameters named '"
                                + named.getKey()
                                + "'");
            }
        }
    }

    public void save(Path file) throws IOException {
        if (!file.toString().endsWith(".safetensors")) {
            throw new IllegalArgumentException(
                    "a checkpoint's name must end in .safetensors, unlike " + file);
        }
        RandomState random = RandomState.now();
        Map<String, String> facts = new TreeMap<>();
        facts.put(CheckpointFile.FORMAT_KEY, CheckpointFile.FORMAT);
        facts.put("optimizer", optimizer.kind());
        facts.put("steps", Long.toString(trainer.steps()));
        facts.put("epochs", Integer.toString(trainer.getTrainingResult().getEpoch()));
        facts.put("updates", Integer.toString(optimizer.updates()));
        facts.put("seed", Long.toString(random.seed()));
        facts.put("draws", Long.toString(random.draws()));
        facts.put("shuffleSeed", Long.toString(random.shuffleSeed()));
        try (NDManager scratch = OwningManager.root().newSubManager(Device.cpu())) {
            NDList arrays = new NDList();
            parameters.forEach(
                    (name, parameter) -> {
                        Integer count = optimizer.counts().get(parameter.getId());
                        if (count != null) {
                            facts.put("updates/" + name, count.toString());
                        }
                        Map<String, NDArray> parts = partsOf(parameter, scratch);
                        facts.put("parts/" + name, String.join(" ", new TreeSet<>(parts.keySet())));
                        parts.forEach((part, array) -> array.setName(part + "/" + name));
                        arrays.addAll(parts.values());
                    });
            Archives.write(file, arrays, facts);
        }
    }

    /** New arrays, which share their memory with the trainer's. */
    private Map<String, NDArray> partsOf(Parameter parameter, NDManager owner) {
        Map<String, NDArray> parts = new LinkedHashMap<>();
        CortenNDArray weight = (CortenNDArray) trainer.leadingCopy(parameter);
        parts.put("weight", snapshot(weight, owner));
        NDArray float32 = weight.float32Copy(owner);
        if (float32 != null && float32.getShape().equals(weight.getShape())) {
            parts.put("float32", float32);
        }
        NDArray[] copies = trainer.copies(parameter);
        for (int device = 0; device < copies.length; device++) {
            if (copies[device] != weight && !parameter.requiresGradient()) {
                parts.put("device" + device, snapshot(copies[device], owner));
            }
        }
        for (String slot : optimizer.slots()) {
            NDArray state = optimizer.get(slot, parameter.getId(), weight.getDevice());
            if (state != null) {
                parts.put("state." + slot, snapshot(state, owner));
            }
        }
        return parts;
    }

    private static NDArray snapshot(NDArray array, NDManager owner) {
        return Calls.array(owner, h -> Native.snapshot(h[0]), array);
    }

    /** Returns the number of steps taken. */
    public long restore(Path file) throws IOException, MalformedModelException {
        try (NDManager scratch = OwningManager.root().newSubManager(Device.cpu())) {
            CheckpointFile saved = new CheckpointFile(file, Archives.read(scratch, file));
            saved.checkKind(optimizer.kind());
            saved.checkNames(parameters.keySet());
            long steps = saved.number("steps");
            int epochs = saved.count("epochs");
            int updates = saved.count("updates");
            optimizer.checkCanReturnTo(updates);
            RandomState random =
                    new RandomState(
                            saved.number("seed"),
                            saved.number("draws"),
                            saved.number("shuffleSeed"));
            List<Runnable> changes = new ArrayList<>();
            for (Map.Entry<String, Parameter> named : parameters.entrySet()) {
                plan(saved, named.getKey(), named.getValue(), changes);
            }
            changes.forEach(Runnable::run);
            optimizer.setUpdates(updates);
            trainer.resumeAt(steps, epochs);
            random.restore();
            return steps;
        }
    }

    /** Checks what the file has for a parameter, and changes nothing yet. */
    private void plan(
            CheckpointFile saved, String name, Parameter parameter, List<Runnable> changes)
            throws MalformedModelException {
        String id = parameter.getId();
        CortenNDArray weight = (CortenNDArray) trainer.leadingCopy(parameter);
        Map<String, NDArray> parts = saved.partsOf(name, weight, optimizer.slots());
        NDArray values = parts.get("weight");
        changes.add(() -> CortenParameterServer.overwrite(parameter.getArray(), values));
        NDArray[] copies = trainer.copies(parameter);
        for (int device = 0; device < copies.length; device++) {
            NDArray copy = copies[device];
            NDArray own = copy == weight ? values : parts.getOrDefault("device" + device, values);
            changes.add(() -> CortenParameterServer.overwrite(copy, own));
        }
        changes.add(() -> weight.setFloat32Copy(parts.get("float32")));
        for (String slot : optimizer.slots()) {
            NDArray state = parts.get("state." + slot);
            changes.add(() -> optimizer.set(slot, id, unowned(state, weight.getDevice())));
        }
        String key = "updates/" + name;
        Integer count = saved.has(key) ? saved.count(key) : null;
        changes.add(() -> optimizer.counts().compute(id, (same, old) -> count));
    }

    /** An optimizer's state belongs to no manager or scope. */
    private static NDArray unowned(NDArray state, Device device) {
        if (state == null) {
            return null;
        }
        int code = Devices.code(device);
        NDArray moved = Calls.array(state, x -> Native.toDevice(x, code));
        moved.detach();
        NDScope.unregister(moved);
        return moved;
    }
}
