package dev.corten.onnx;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.training.ParameterStore;

import dev.corten.ArrayFiles;
import dev.corten.Corten;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** A model with its runs, as tests/generate/graphs/cases.py writes them. */
record Case(Path file) {

    static final Path REFERENCES = Path.of(System.getProperty("corten.references", ""), "onnx");

    static final Tolerance CLOSE = new Tolerance(1e-4, 1e-6, 1e-5);

    record Run(NDList inputs, NDList outputs) {}

    static List<Case> in(Path folder) throws IOException {
        try (Stream<Path> files = Files.list(folder)) {
            return files.filter(file -> file.toString().endsWith(".onnx"))
                    .sorted()
                    .map(Case::new)
                    .toList();
        }
    }

    static Case named(String name) {
        return new Case(REFERENCES.resolve(name + ".onnx"));
    }

    static NDList forward(Model model, NDList inputs) {
        return model.getBlock()
                .forward(new ParameterStore(model.getNDManager(), false), inputs, false);
    }

    Model load(Map<String, ?> options) throws IOException, MalformedModelException {
        Model model = Model.newInstance(toString(), Corten.ENGINE_NAME);
        try {
            model.load(file, null, options);
            return model;
        } catch (IOException | MalformedModelException | RuntimeException e) {
            model.close();
            throw e;
        }
    }

    private Path runFile(int number) {
        return file.resolveSibling(this + "." + number + ".npz");
    }

    Run run(NDManager manager, int number) throws IOException {
        Run run = new Run(new NDList(), new NDList());
        for (NDArray array : ArrayFiles.load(manager, runFile(number)).arrays()) {
            String[] words = array.getName().split(" ", 3);
            array.setName(words.length > 2 ? words[2] : null);
            (words.length > 2 ? run.inputs : run.outputs).add(array);
        }
        return run;
    }

    /** An element may be off by a share of itself, a fixed amount, and a share of the largest. */
    record Tolerance(double relative, double absolute, double ofLargest) {}

    void check(Tolerance tolerance) throws IOException, MalformedModelException {
        assertTrue(Files.exists(runFile(0)));
        try (Model model = load(Map.of())) {
            for (int number = 0; Files.exists(runFile(number)); number++) {
                try (NDManager manager = model.getNDManager().newSubManager()) {
                    Run run = run(manager, number);
                    compare(run.outputs, forward(model, run.inputs), tolerance);
                }
            }
        }
    }

    static void compare(NDList expected, NDList actual, Tolerance tolerance) {
        assertEquals(expected.size(), actual.size(), "outputs");
        for (int at = 0; at < expected.size(); at++) {
            NDArray wanted = expected.get(at);
            NDArray got = actual.get(at);
            String name = "output " + at;
            assertEquals(wanted.getDataType(), got.getDataType(), name);
            assertEquals(wanted.getShape(), got.getShape(), name);
            if (wanted.getDataType() == DataType.STRING) {
                assertArrayEquals(wanted.toStringArray(), got.toStringArray(), name);
            } else if (wanted.getDataType().isFloating()) {
                compare(name, doubles(wanted), doubles(got), tolerance);
            } else {
                assertEquals(
                        wanted.toByteBuffer(),
                        got.toByteBuffer(),
                        () -> name + ": " + wanted + got);
            }
        }
    }

    private static double[] doubles(NDArray array) {
        return array.toType(DataType.FLOAT64, true).toDoubleArray();
    }

    private static void compare(String name, double[] wanted, double[] got, Tolerance tolerance) {
        double largest =
                Arrays.stream(wanted).map(Math::abs).filter(Double::isFinite).max().orElse(0);
        for (int at = 0; at < wanted.length; at++) {
            double allowed =
                    tolerance.absolute
                            + tolerance.ofLargest * largest
                            + tolerance.relative * Math.abs(wanted[at]);
            boolean isNear =
                    Double.isFinite(wanted[at]) && Math.abs(wanted[at] - got[at]) <= allowed;
            if (!isNear && Double.compare(wanted[at], got[at]) != 0) {
                fail(
                        name
                                + " at "
                                + at
                                + " is "
                                + got[at]
                                + ", not "
                                + wanted[at]
                                + " (the largest is "
                                + largest
                                + ')');
            }
        }
    }

    @Override
    public String toString() {
        return file.getFileName().toString().replaceAll("\\.onnx$", "");
    }
}
