/*
 * @test
 * @summary Two threads ask for a singleton that is made without a lock. Now and then each gets its own.
 * @run main/othervm LazyInit
 */

import java.util.concurrent.atomic.AtomicInteger;

public class LazyInit {
    static final int ROUNDS = 6;
    static final Object[] instances = new Object[ROUNDS];
    static final AtomicInteger arrivals = new AtomicInteger();

    static Object instance(int round) {
        if (instances[round] == null) {
            instances[round] = new Object();
        }
        return instances[round];
    }

    static void askEachRound(Object[] answers) {
        for (int round = 0; round < ROUNDS; round++) {
            arrivals.incrementAndGet();
            while (arrivals.get() < 2 * (round + 1)) {
                Thread.yield();
            }
            answers[round] = instance(round);
        }
    }

    public static void main(String[] args) throws Exception {
        Object[] mine = new Object[ROUNDS];
        Object[] theirs = new Object[ROUNDS];
        Thread other = new Thread(() -> askEachRound(theirs));
        other.start();
        askEachRound(mine);
        other.join();
        for (int round = 0; round < ROUNDS; round++) {
            if (mine[round] != theirs[round]) {
                throw new AssertionError("two instances of a singleton in round " + round);
            }
        }
    }
}
