package dev.corten.onnx;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.Model;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Models beside the results of ONNX Runtime, and of the standard's own cases. */
class ReferencesTest {

    /** What docs/onnx.md lists. */
    private static final String REFUSED =
            ".*(is_1_ceil_mode_is_True|adagrad|adam|momentum|image_decoder|flexattention|pack|training_dropout|scan_sum|_mean|float8|float4|e8m0|int2|int4|_map).*";

    static List<Case> small() throws IOException {
        return Case.in(Case.REFERENCES);
    }

    @Tag("device")
    @ParameterizedTest
    @MethodSource
    void small(Case model) throws Exception {
        model.check(Case.CLOSE);
    }

    @ParameterizedTest
    @CsvSource({
        "bert-script, corten.Attention corten.Gelu corten.Linear, Softmax Erf ReduceMean MatMul",
        "bert-dynamo, corten.Attention corten.Gelu corten.Linear, Softmax Erf ReduceMean MatMul",
        "llama-script, corten.Attention corten.Normalize corten.Silu, Softmax Sigmoid ReduceMean",
        "llama-dynamo, corten.Attention corten.Normalize corten.Silu, Softmax Sigmoid ReduceMean",
        "levels, corten.Levels corten.Conv corten.IntegerLinear, MatMul QLinearConv"
                + " com.microsoft.QLinearAdd ConvInteger",
        "wide_levels, grid= corten.IntegerLinear, Gemm Pad",
        "dynamic, corten.IntegerLinear corten.Conv, MatMulInteger ConvInteger Relu",
        "spelled, corten.FoldScale HardSwish, Div",
        "norms, corten.GroupNorm flat=1, InstanceNormalization Relu",
        "margins, takes_pads=1, Pad Relu",
        "pieces, corten.EachExample, Tanh",
        "chains, corten.Chain, corten.EachExample",
        "network, corten.Conv corten.FoldNorm corten.Linear, BatchNormalization Relu Tanh Gemm"
    })
    void theRewrittenGraphIsFused(String name, String made, String gone) throws Exception {
        try (Model model = Case.named(name).load(Map.of())) {
            String text = model.getBlock().toString();
            for (String op : made.split(" ")) {
                assertTrue(text.contains(op), text);
            }
            for (String op : gone.split(" ")) {
                assertFalse(text.contains("= " + op + '('), text);
            }
        }
    }

    @Test
    @Tag("native")
    @EnabledIfSystemProperty(named = "corten.nodes", matches = ".+")
    void theStandardsCasesPassOrAreRefusedAtLoad() throws Exception {
        List<Case> all = Case.in(Path.of(System.getProperty("corten.nodes")));
        List<String> faults = new ArrayList<>();
        int passed = 0;
        for (Case node : all) {
            try {
                node.check(new Case.Tolerance(2e-3, 1e-4, 0));
                passed++;
            } catch (MalformedModelException | AssertionError | RuntimeException e) {
                if (!(e instanceof MalformedModelException && node.toString().matches(REFUSED))) {
                    faults.add(node + ": " + e.getMessage());
                }
            }
        }
        assertEquals(List.of(), faults);
        assertTrue(passed > 1800 && passed >= 0.97 * all.size(), passed + " of " + all.size());
    }

    static List<Case> networks() throws IOException {
        return Case.in(Path.of(System.getProperty("corten.networks")));
    }

    /** Rounding to 8 bits at each layer magnifies the last bit of a float. */
    @ParameterizedTest
    @MethodSource
    @EnabledIfSystemProperty(named = "corten.networks", matches = ".+")
    void networks(Case network) throws Exception {
        network.check(
                new Case.Tolerance(0, 0, network.toString().endsWith("quantized") ? 0.1 : 1e-3));
    }
}
