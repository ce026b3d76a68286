package dev.corten.kotlin

import ai.djl.ndarray.NDArray
import ai.djl.ndarray.NDManager
import dev.corten.internal.lifetimes.TraceScope
import java.lang.reflect.Field
import java.lang.reflect.Modifier
import java.util.Collections
import java.util.IdentityHashMap
import java.util.Optional

/**
 * Runs a block, and frees every array that this thread made in it except those in its result, variables and
 * detached ones. The result may be an array, or hold arrays to any depth in collections, maps, arrays and
 * the fields of objects.
 */
public fun <T> scoped(block: () -> T): T = TraceScope.keeping(block, ::arraysIn)

private fun arraysIn(result: Any?): List<NDArray> {
    if (result is NDArray) return listOf(result)
    val seen = Collections.newSetFromMap(IdentityHashMap<Any, Boolean>())
    val waiting = ArrayDeque(listOfNotNull(result))
    while (waiting.isNotEmpty()) {
        val next = waiting.removeLast()
        if (seen.add(next)) partsOf(next).filterNotNullTo(waiting)
    }
    return seen.filterIsInstance<NDArray>()
}

private fun partsOf(whole: Any): Iterable<Any?> = when (whole) {
    // A manager refers to every array that it owns.
    is NDArray, is NDManager -> emptyList()

    is Collection<*> -> whole

    is Array<*> -> whole.asList()

    is Map<*, *> -> whole.keys.toList() + whole.values

    is Pair<*, *> -> whole.toList()

    is Triple<*, *, *> -> whole.toList()

    is Optional<*> -> listOf(whole.orElse(null))

    else -> Fields.get(whole.javaClass).map { it.get(whole) }
}

/** The fields that may lead to an array. Those of the JDK's classes would lead to the whole heap. */
private object Fields : ClassValue<List<Field>>() {
    override fun computeValue(type: Class<*>): List<Field> = generateSequence(type) { it.superclass }
        .filterNot { it.name.startsWith("java.") }
        .flatMap { it.declaredFields.asList() }
        .filter { !it.type.isPrimitive && !Modifier.isStatic(it.modifiers) && it.trySetAccessible() }
        .toList()
}
