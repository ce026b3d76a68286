package dev.corten.table;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;

import dev.corten.Transforms;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.UnaryOperator;

/** Checks vmap against a loop over the examples. */
final class PerExample {

    private PerExample() {}

    /** Maps some of the arguments, at least one, each along any of its axes. */
    static void check(UnaryOperator<NDList> function, List<NDList> examples, Random random) {
        int count = examples.get(0).size();
        int alwaysMapped = random.nextInt(count);
        int[] axes = new int[count];
        NDList stacked = new NDList();
        for (int i = 0; i < count; i++) {
            NDArray first = examples.get(0).get(i);
            boolean mapped = i == alwaysMapped || random.nextBoolean();
            axes[i] =
                    mapped ? random.nextInt(first.getShape().dimension() + 1) : Transforms.UNMAPPED;
            stacked.add(mapped ? stack(examples, i, axes[i]) : first);
        }
        List<NDList> looped = new ArrayList<>();
        for (NDList example : examples) {
            NDList arguments = new NDList();
            for (int i = 0; i < count; i++) {
                arguments.add(axes[i] == Transforms.UNMAPPED ? stacked.get(i) : example.get(i));
            }
            looped.add(function.apply(arguments));
        }
        NDList results = Transforms.OfList.vmap(function, axes).apply(stacked);
        assertEquals(looped.get(0).size(), results.size());
        for (int i = 0; i < results.size(); i++) {
            OperationTableTest.compare(stack(looped, i, 0), results.get(i), false);
        }
    }

    static NDArray stack(List<NDList> lists, int position, int axis) {
        return NDArrays.stack(
                new NDList(lists.stream().map(list -> list.get(position)).toList()), axis);
    }
}
