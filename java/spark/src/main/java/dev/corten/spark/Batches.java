package dev.corten.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.function.Function;
import java.util.function.ToIntFunction;

/** Works through a partition in batches, of which only one is in memory at a time. */
final class Batches {

    private Batches() {}

    /** A batch ends with the row that brings its weight to the limit. */
    static <T, R> Iterator<R> flatMap(
            Iterator<T> rows,
            ToIntFunction<T> weight,
            int limit,
            Function<List<T>, Iterator<R>> work) {
        return new Iterator<>() {
            private Iterator<R> results = Collections.emptyIterator();

            @Override
            public boolean hasNext() {
                while (!results.hasNext() && rows.hasNext()) {
                    List<T> batch = new ArrayList<>();
                    for (long total = 0; total < limit && rows.hasNext(); ) {
                        T row = rows.next();
                        total += weight.applyAsInt(row);
                        batch.add(row);
                    }
                    results = work.apply(batch);
                }
                return results.hasNext();
            }

            @Override
            public R next() {
                hasNext();
                return results.next();
            }
        };
    }
}
