package dev.corten.internal.onnx;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * A call's arrays in the order of the graph's inputs.
 *
 * @param counts how many of them each input takes: a sequence any number, and an optional perhaps
 *     none
 */
record Feed(List<NDArray> arrays, long[] counts) {

    static Feed of(List<Port> ports, NDList given) {
        int named = 0;
        for (NDArray array : given) {
            if (array == null) {
                throw refusal("an input is null", ports);
            }
            named += array.getName() == null || array.getName().isEmpty() ? 0 : 1;
        }
        if (named > 0 && named < given.size()) {
            throw refusal("either all inputs or none must have names", ports);
        }
        return named > 0 ? byName(ports, given) : inOrder(ports, given);
    }

    private static Feed byName(List<Port> ports, NDList given) {
        Feed feed = new Feed(new ArrayList<>(), new long[ports.size()]);
        for (int at = 0; at < ports.size(); at++) {
            for (NDArray array : given) {
                if (ports.get(at).name().equals(array.getName())) {
                    feed.arrays.add(array);
                    feed.counts[at]++;
                }
            }
        }
        boolean fits = feed.arrays.size() == given.size();
        for (int at = 0; at < ports.size(); at++) {
            Port port = ports.get(at);
            fits &=
                    port.isSequence()
                            || feed.counts[at] == 1
                            || feed.counts[at] == 0 && port.isOptional();
        }
        if (!fits) {
            throw refusal("got the inputs " + given.stream().map(NDArray::getName).toList(), ports);
        }
        return feed;
    }

    /** A lone sequence takes what the other inputs leave. */
    private static Feed inOrder(List<Port> ports, NDList given) {
        long[] counts = new long[ports.size()];
        Arrays.fill(counts, 1);
        int surplus = given.size() - ports.size();
        if (surplus != 0) {
            List<Port> free =
                    ports.stream()
                            .filter(port -> port.isSequence() || port.isOptional() && surplus < 0)
                            .toList();
            if (free.size() != 1 || surplus < -1) {
                throw refusal("got " + given.size() + " inputs", ports);
            }
            counts[ports.indexOf(free.get(0))] += surplus;
        }
        return new Feed(given, counts);
    }

    private static IllegalArgumentException refusal(String reason, List<Port> ports) {
        return new IllegalArgumentException(
                "onnx: "
                        + reason
                        + ", and the model takes "
                        + ports.stream().map(Port::name).toList());
    }
}
