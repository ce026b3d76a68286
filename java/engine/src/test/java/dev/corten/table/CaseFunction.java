package dev.corten.table;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDResource;
import ai.djl.ndarray.types.DataType;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/** A case of the table as a function of all the arrays among its arguments. */
final class CaseFunction implements UnaryOperator<NDList> {

    private final JsonArray row;
    private final Map<Integer, NDArray> held = new HashMap<>();
    private final List<JsonObject> references = new ArrayList<>();

    CaseFunction(JsonArray row) {
        this.row = row;
        collect(row.get(1));
    }

    private void collect(JsonElement value) {
        if (value.isJsonArray()) {
            value.getAsJsonArray().forEach(this::collect);
        } else if (Call.has(value, "array")) {
            references.add(value.getAsJsonObject());
        } else if (value.isJsonObject()) {
            value.getAsJsonObject().asMap().values().forEach(this::collect);
        }
    }

    String method() {
        return row.get(0).getAsString();
    }

    /** The function of the other arguments, with this one captured. */
    CaseFunction holding(int position, NDArray argument) {
        CaseFunction rest = new CaseFunction(row);
        rest.held.put(position, argument);
        return rest;
    }

    /**
     * A complex eigenvector or singular vector has an arbitrary phase, so only its size is smooth.
     */
    UnaryOperator<NDList> withoutPhases() {
        return !method().matches("Ops.(eigh|svd)")
                ? this
                : arguments ->
                        Derivatives.map(
                                apply(arguments),
                                x -> x.getDataType() == DataType.COMPLEX64 ? x.abs() : x);
    }

    boolean takesAndGivesArrays() {
        return !references.isEmpty() && row.get(2).isJsonArray();
    }

    NDList arguments(NDManager manager) {
        return new NDList(references.stream().map(each -> Table.array(manager, each)).toList());
    }

    @Override
    public NDList apply(NDList free) {
        NDList arguments = new NDList(free);
        held.forEach(arguments::add);
        Map<JsonObject, NDArray> copies = new IdentityHashMap<>();
        for (int i = 0; i < arguments.size(); i++) {
            // Some methods work in place.
            copies.put(references.get(i), arguments.get(i).duplicate());
        }
        try {
            Object result = new Call(free.head().getManager(), copies::get).invoke(row);
            return new NDList(((NDResource) result).getResourceNDArrays());
        } catch (ReflectiveOperationException e) {
            throw e.getCause() instanceof RuntimeException cause
                    ? cause
                    : new IllegalStateException(e);
        }
    }

    @Override
    public String toString() {
        return row.get(0) + " " + row.get(1);
    }
}
