/*
 * @test
 * @summary Two threads add to a counter under a lock. This never fails.
 * @run main/othervm Locked
 */

public class Locked {
    static final int EACH = 10_000;
    static int count;

    static void add() {
        for (int i = 0; i < EACH; i++) {
            synchronized (Locked.class) {
                count++;
            }
        }
    }

    public static void main(String[] args) throws Exception {
        Thread other = new Thread(Locked::add);
        other.start();
        add();
        other.join();
        if (count != 2 * EACH) {
            throw new AssertionError("counted " + count);
        }
    }
}
