package dev.corten.kotlin

import ai.djl.ndarray.NDArray
import ai.djl.ndarray.NDManager
import org.junit.jupiter.api.AfterEach

abstract class WithManager {
    val manager: NDManager = NDManager.newBaseManager()

    fun floats(vararg values: Float): NDArray = manager.create(values)

    @AfterEach
    fun closeManager() = manager.close()
}
