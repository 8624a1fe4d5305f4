/*
 * @test id=hang
 * @run main/timeout=2 Hangs
 */

public class Hangs {
    public static void main(String[] arguments) throws Exception {
        awaitReply();
    }

    static void awaitReply() throws Exception {
        new java.util.concurrent.CountDownLatch(1).await();
    }
}
