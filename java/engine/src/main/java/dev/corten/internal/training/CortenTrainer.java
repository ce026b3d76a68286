package dev.corten.internal.training;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.training.EasyTrain;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import ai.djl.training.listener.EpochTrainingListener;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.optimizer.Optimizer;

import dev.corten.internal.arrays.CortenGradientCollector;

import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutorService;
import java.util.function.Supplier;

/**
 * DJL's trainer, made safe for several threads and devices, and able to say where it stands.
 *
 * <p>No field has an initializer, since DJL's constructor already hands the trainer to listeners.
 */
public final class CortenTrainer extends Trainer {

    /** A model whose weights can be replaced while it has a trainer. */
    public interface Replacing extends Model {

        /** Counts loads and casts, after which a trainer's copies on other devices are stale. */
        int replacements();
    }

    private static final StackWalker CALLERS =
            StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);

    private volatile WeakReference<CortenGradientCollector> lastCollector;
    private long steps;

    private ParameterStore store;
    private CortenParameterServer server;
    private Block listedBlock;
    private int seenReplacements;
    private List<Parameter> parameters;

    public CortenTrainer(Replacing model, TrainingConfig config) {
        super(model, config);
    }

    /**
     * EasyTrain would start a task for each device, and neither wait for them nor see their errors.
     * So it gets no executor and takes the devices in turn, which also keeps dropout repeatable.
     * Its batches are still loaded on the executor.
     */
    @Override
    public Optional<ExecutorService> getExecutorService() {
        return CALLERS.getCallerClass() == EasyTrain.class
                ? Optional.empty()
                : super.getExecutorService();
    }

    @Override
    public void initialize(Shape... shapes) {
        Model model = getModel();
        model.getBlock().initialize(model.getNDManager(), model.getDataType(), shapes);
        listedBlock = null;
        placeParameters();
        if (!model.getBlock().getParameters().values().stream()
                .allMatch(Parameter::isInitialized)) {
            // For its error, which names the parameter.
            super.initialize(shapes);
        }
    }

    @Override
    public GradientCollector newGradientCollector() {
        placeParameters();
        CortenGradientCollector collector = CortenGradientCollector.open(true);
        lastCollector = new WeakReference<>(collector);
        return collector;
    }

    @Override
    public NDList forward(NDList input) {
        return recorded(() -> super.forward(input));
    }

    @Override
    public NDList forward(NDList data, NDList labels) {
        return recorded(() -> super.forward(data, labels));
    }

    private NDList recorded(Supplier<NDList> pass) {
        placeParameters();
        CortenGradientCollector collector = lastCollector == null ? null : lastCollector.get();
        boolean isGuest = collector != null && collector.admit();
        try {
            return pass.get();
        } catch (RuntimeException | Error e) {
            if (isGuest) {
                CortenGradientCollector.dismiss();
            }
            throw e;
        }
    }

    @Override
    public NDList evaluate(NDList input) {
        placeParameters();
        return super.evaluate(input);
    }

    @Override
    public void step() {
        if (steps == 0) {
            checkHasGradients();
        }
        super.step();
        steps++;
    }

    /** DJL's own check cannot read float64, and takes gradients that cancel for none. */
    private void checkHasGradients() {
        placeParameters();
        if (parameters.stream().filter(Parameter::requiresGradient).noneMatch(this::hasGradient)) {
            throw new IllegalStateException(
                    "Gradient values are all zeros: call backward on the loss before step");
        }
        PrivateFields.set(this, Trainer.class, "gradientsChecked", true);
    }

    private boolean hasGradient(Parameter parameter) {
        try (NDManager temporaries = getManager().newSubManager()) {
            NDArray gradient = copies(parameter)[0].getGradient();
            gradient.attach(temporaries);
            return gradient.countNonzero().getLong() > 0;
        }
    }

    /**
     * Gives each device its copy of the parameters that have a new array. Left to itself, DJL does
     * so on first use, where threads race and a collector records the copying, and it goes on
     * training an array that the model has replaced.
     */
    private synchronized void placeParameters() {
        if (store == null) {
            findStore();
        }
        Block block = getModel().getBlock();
        int replacements = ((Replacing) getModel()).replacements();
        if (replacements != seenReplacements) {
            server.forgetCopies();
        }
        if (block != listedBlock || replacements != seenReplacements) {
            parameters = block.getParameters().values();
            listedBlock = block;
            seenReplacements = replacements;
        }
        parameters.forEach(this::place);
    }

    private void findStore() {
        ParameterStore found = PrivateFields.get(this, Trainer.class, "parameterStore");
        server = PrivateFields.get(found, ParameterStore.class, "parameterServer");
        // DJL lists the copies in this map's order, and looks them up by its values.
        Map<Device, Integer> positions = new LinkedHashMap<>();
        for (Device device : getDevices()) {
            positions.put(device, positions.size());
        }
        PrivateFields.set(found, ParameterStore.class, "deviceMap", positions);
        store = found;
    }

    private void place(Parameter parameter) {
        if (!parameter.isInitialized() || server.serves(parameter)) {
            return;
        }
        NDArray array = parameter.getArray();
        if (parameter.requiresGradient()) {
            array.setRequiresGradient(true);
        }
        Map<String, ?> placed = PrivateFields.get(store, ParameterStore.class, "parameterMap");
        placed.remove(parameter.getId());
        // DJL trains the model's own array only if its device is the first to ask.
        List<Device> devices = List.of(getDevices());
        Device own = array.getDevice();
        store.getValue(parameter, devices.contains(own) ? own : devices.get(0), true);
    }

    /** One for each device, in their order. */
    synchronized NDArray[] copies(Parameter parameter) {
        place(parameter);
        return Arrays.stream(getDevices())
                .map(device -> store.getValue(parameter, device, true))
                .toArray(NDArray[]::new);
    }

    /** The copy that the optimizer updates. */
    NDArray leadingCopy(Parameter parameter) {
        return server.leading(parameter.getId(), copies(parameter));
    }

    /** Call this before {@link #copies}. */
    Optimizer optimizer() {
        placeParameters();
        return server.optimizer();
    }

    long steps() {
        return steps;
    }

    void resumeAt(long steps, int epochs) {
        this.steps = steps;
        PrivateFields.set(this, Trainer.class, "gradientsChecked", true);
        // It numbers the saved models, and the highest number is the one that loads.
        List<TrainingListener> listeners = PrivateFields.get(this, Trainer.class, "listeners");
        for (TrainingListener listener : listeners) {
            if (listener instanceof EpochTrainingListener) {
                PrivateFields.set(listener, EpochTrainingListener.class, "numEpochs", epochs);
            }
        }
    }

    @Override
    public void close() {
        super.close();
        if (server != null) {
            server.close();
        }
    }

    /** A forgotten trainer must not free the float32 copies that a later one is using. */
    @Override
    @SuppressWarnings({"deprecation", "removal"})
    protected void finalize() throws Throwable {
        server = null;
        super.finalize();
    }
}
