import ai.djl.Device
import ai.djl.ndarray.NDManager
import ai.djl.ndarray.types.Shape
import dev.corten.Corten
import dev.corten.kotlin.all
import dev.corten.kotlin.get
import dev.corten.kotlin.grad
import dev.corten.kotlin.matmul
import dev.corten.kotlin.minus
import dev.corten.kotlin.scoped
import dev.corten.kotlin.times
import dev.corten.kotlin.topK
import dev.corten.kotlin.unaryMinus
import dev.corten.models.Embedder

/** Learns to tell animals from metals on four sentences, and labels two others. */
fun main() {
    val known = listOf("Cats purr.", "Dogs bark.", "Iron rusts.", "Copper conducts.")
    val unknown = listOf("Steel is an alloy.", "The puppy chased a kitten.")
    val vectors = Embedder.load("sentence-transformers/all-MiniLM-L6-v2").use { it.embed(known + unknown) }
    NDManager.newBaseManager().use { manager ->
        val x = manager.create(vectors)
        val labels = manager.create(intArrayOf(0, 0, 1, 1)).oneHot(2)
        val weights = manager.zeros(Shape(x.size(1), 2))
        val slope = grad { w -> -((x[0..3, all] matmul w).logSoftmax(1) * labels).mean() }
        val arraysBefore = Corten.memory(Device.cpu()).liveArrays()
        repeat(100) { scoped { weights.intern(weights - 5 * slope(weights)) } }
        check(Corten.memory(Device.cpu()).liveArrays() == arraysBefore) { "the steps left arrays behind" }
        val (confidence, label) = (x[4..5, all] matmul weights).softmax(1).topK(1)
        println("Labels ${label.toLongArray().toList()} with confidence ${confidence.toFloatArray().toList()}")
        check(label.toLongArray().toList() == listOf(1L, 0L)) { "the labels are wrong" }
    }
}
