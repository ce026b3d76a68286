package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import java.util.function.Function;

/** How arguments and results are held: as one array, or as a list. */
record Form<T>(Function<T, NDList> toList, Function<NDList, T> fromList) {

    static final Form<NDArray> ARRAY = new Form<>(NDList::new, NDList::head);
    static final Form<NDList> LIST = new Form<>(list -> list, list -> list);

    Function<NDList, NDList> onLists(Function<T, T> function) {
        return fromList.andThen(function).andThen(toList);
    }
}
