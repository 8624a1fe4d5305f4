/*
 * @test id=junit
 * @run junit WithJUnit
 */

import org.junit.jupiter.api.Assertions;
import org.junit.jupiter.api.Test;

public class WithJUnit {
    @Test
    void compares() {
        Assertions.assertEquals(0L, System.nanoTime());
    }

    @Test
    void passes() {}

    @Test
    void raises() {
        throw new IllegalStateException("closed");
    }
}
