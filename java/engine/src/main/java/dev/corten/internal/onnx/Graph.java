package dev.corten.internal.onnx;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.nn.UninitializedParameterException;
import ai.djl.training.ParameterStore;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.CortenNDArray;
import dev.corten.internal.arrays.StringArray;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.files.Archives;
import dev.corten.internal.lifetimes.NativeObject;
import dev.corten.internal.lifetimes.Pressure;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** A graph as the native library has rewritten it for one precision, with its weights. */
final class Graph implements AutoCloseable {

    final String precision;
    final NativeObject model;
    final List<Parameter> parameters = new ArrayList<>();
    final List<Port> inputs;
    final List<Port> outputs;
    private final Device home;

    /** Takes over what {@link Native#loadOnnx} returned. */
    Graph(Object[] loaded, String precision, NDManager manager) {
        this.precision = precision;
        long[] handles = (long[]) loaded[2];
        model = new NativeObject("the ONNX model", handles[0]);
        home = manager.getDevice();
        try {
            NDList weights =
                    CortenNDArray.adoptAll(manager, Arrays.copyOfRange(handles, 1, handles.length));
            Archives.moveToDevice(manager, weights);
            Set<String> taken = new HashSet<>();
            for (String own : (String[]) loaded[0]) {
                int at = parameters.size();
                // The branches of a graph may use one name for different weights.
                String name = taken.add(own) ? own : own + '#' + at;
                boolean isTrained = ((long[]) loaded[1])[at] != 0;
                Parameter.Type type = isTrained ? Parameter.Type.WEIGHT : Parameter.Type.OTHER;
                parameters.add(
                        Parameter.builder()
                                .setName(name)
                                .setType(type)
                                .optRequiresGrad(isTrained)
                                .build());
                parameters.get(at).setArray(weights.get(at));
            }
            inputs = model.use(handle -> Port.of(handle, false));
            outputs = model.use(handle -> Port.of(handle, true));
        } catch (RuntimeException e) {
            close();
            throw e;
        }
    }

    NDList run(ParameterStore store, NDList given, boolean isTraining) {
        try {
            return runWithWeights(store, given, isTraining);
        } catch (UninitializedParameterException e) {
            // If the model was closed, this says so.
            throw model.use(handle -> e);
        }
    }

    private NDList runWithWeights(ParameterStore store, NDList given, boolean isTraining) {
        Feed feed = Feed.of(inputs, given);
        NDManager owner = given.isEmpty() ? store.getManager() : given.head().getManager();
        Device device =
                given.isEmpty() || given.head().getDevice().equals(Device.cpu())
                        ? home
                        : given.head().getDevice();
        int count = feed.arrays().size();
        NDArray[] arrays = feed.arrays().toArray(new NDArray[count + parameters.size()]);
        for (int at = 0; at < parameters.size(); at++) {
            arrays[count + at] = store.getValue(parameters.get(at), device, isTraining);
        }
        long[] areText = new long[count];
        List<String> words = new ArrayList<>();
        try (NDList standIns = new NDList()) {
            for (int at = 0; at < count; at++) {
                if (arrays[at].getDataType() == DataType.STRING) {
                    areText[at] = 1;
                    Collections.addAll(words, arrays[at].toStringArray());
                    arrays[at] = owner.zeros(arrays[at].getShape(), DataType.BOOLEAN);
                    standIns.add(arrays[at]);
                }
            }
            String[] texts = words.toArray(String[]::new);
            int code = Devices.code(device);
            return results(
                    owner,
                    model.use(
                            own ->
                                    Pressure.retrying(
                                            () ->
                                                    Calls.value(
                                                            h ->
                                                                    Native.runOnnx(
                                                                            own,
                                                                            code,
                                                                            h,
                                                                            feed.counts(),
                                                                            areText,
                                                                            texts),
                                                            arrays))));
        }
    }

    private NDList results(NDManager owner, Object[] parts) {
        NDList results = CortenNDArray.adoptAll(owner, (long[]) parts[2]);
        long[] kinds = (long[]) parts[1];
        int word = 0;
        for (int at = 0; at < results.size(); at++) {
            if (kinds[2 * at + 1] != 0) {
                Shape shape = results.get(at).getShape();
                String[] own =
                        Arrays.copyOfRange((String[]) parts[0], word, word + (int) shape.size());
                word += own.length;
                results.set(at, StringArray.create(owner, own, shape)).close();
            }
            if (kinds[2 * at] >= 0) {
                results.get(at).setName(outputs.get((int) kinds[2 * at]).name());
            }
        }
        return results;
    }

    NDArray[] weights() {
        return parameters.stream().map(Parameter::getArray).toArray(NDArray[]::new);
    }

    @Override
    public void close() {
        model.close();
        parameters.forEach(Parameter::close);
    }
}
