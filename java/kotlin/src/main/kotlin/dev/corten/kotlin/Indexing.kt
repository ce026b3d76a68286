package dev.corten.kotlin

import ai.djl.ndarray.NDArray
import ai.djl.ndarray.index.NDIndex

/** An item of an index that Kotlin has no literal for. */
public class IndexItem internal constructor(internal val addTo: (NDIndex) -> Unit)

/** A whole axis: NumPy's `:`. */
public val all: IndexItem = IndexItem { it.addAllDim() }

/** A new axis of size 1: NumPy's `None`. */
public val newAxis: IndexItem = IndexItem { it.addIndices("null") }

/** All the axes that the other items leave: NumPy's `...`. */
public val ellipsis: IndexItem = IndexItem {
    require(it.ellipsisIndex < 0) { "an index can have only one ellipsis" }
    it.addEllipseDim()
}

/** NumPy's `start:stop:step`, where the stop is left out and a negative bound counts from the end. */
public fun slice(start: Long? = null, stop: Long? = null, step: Long = 1): IndexItem {
    // Bounds are clamped, so a missing one is one beyond the end.
    val beforeFirst = if (step > 0) Long.MIN_VALUE else Long.MAX_VALUE
    return IndexItem { it.addSliceDim(start ?: beforeFirst, stop ?: beforeFirst.inv(), step) }
}

/**
 * Reads as NumPy does, as in `a[1..3, all]`. An item is a whole number, a range or progression, an array of
 * positions or booleans, or an [IndexItem]. Ranges include their end, and negative positions count from the last.
 */
public operator fun NDArray.get(vararg items: Any): NDArray = get(indexOf(items))

/** Writes values, which broadcast, where [get] would read. */
public operator fun NDArray.set(vararg items: Any, values: NDArray): Unit = set(indexOf(items), values)

/** Writes one value wherever [get] would read. */
public operator fun NDArray.set(vararg items: Any, value: Number): Unit = set(indexOf(items), value)

private fun indexOf(items: Array<out Any>): NDIndex {
    val index = NDIndex()
    for (item in items) {
        when (item) {
            is Int -> index.addIndices(item.toLong())

            is Long -> index.addIndices(item)

            is IntProgression -> sliceOf(item.first.toLong(), item.last.toLong(), item.step.toLong()).addTo(index)

            is LongProgression -> sliceOf(item.first, item.last, item.step).addTo(index)

            is NDArray -> index.addIndices("{}", item)

            is IndexItem -> item.addTo(index)

            else -> throw IllegalArgumentException(
                "cannot index by $item (${item.javaClass.name}): give an Int, a Long, a range, an NDArray, " +
                    "all, newAxis, ellipsis or a slice",
            )
        }
    }
    return index
}

private fun sliceOf(first: Long, last: Long, step: Long): IndexItem {
    // `0..<0` is the same object as `0..-1`, so -1 cannot stand for the last position there.
    if (if (step > 0) first > last else first < last) return slice(0, 0)
    require(first < 0 == last < 0) {
        "the range from $first to $last counts from both ends of the axis: use slice(start, stop)"
    }
    val stop = if (step > 0) last + 1 else last - 1
    return slice(first, stop.takeIf { it < 0 == last < 0 }, step)
}
