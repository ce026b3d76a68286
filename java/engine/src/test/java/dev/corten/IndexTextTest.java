package dev.corten;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;

import org.junit.jupiter.api.Test;

/** Indices given as text, whose parsed forms are kept. */
class IndexTextTest extends WithManager {

    @Test
    void oneTextServesEveryShape() {
        for (int rows = 2; rows < 6; rows++) {
            NDArray x = manager.arange(rows * 4).reshape(rows, 4);
            for (String text : new String[] {"-1", "1:, ::2", "..., -2", ":-1"}) {
                assertEquals(x.get(new NDIndex(text)), x.get(text), text);
            }
        }
    }

    @Test
    void manyTextsAndArgumentsEachKeepTheirMeaning() {
        NDArray x = manager.arange(600);
        for (int at = 0; at < 1200; at++) {
            assertEquals(at % 600, x.get(Integer.toString(at % 600)).getInt());
            assertEquals(at % 600, x.get("{}", at % 600).getInt());
        }
    }

    @Test
    void aWrongTextIsRefusedEveryTime() {
        NDArray x = manager.arange(4);
        assertThrows(IllegalArgumentException.class, () -> x.get("one"));
        assertThrows(IllegalArgumentException.class, () -> x.get("one"));
    }
}
