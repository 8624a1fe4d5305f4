/*
 * @test
 * @summary A server replies before it counts the request. The client gives it 10 ms, which is enough as a rule.
 * @run main/othervm RepliesTooEarly
 */

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

public class RepliesTooEarly {
    static final BlockingQueue<String> replies = new LinkedBlockingQueue<>();
    static volatile int served;

    static void serve() {
        String reply = "200 OK";
        replies.add(reply);
        served++;
    }

    public static void main(String[] args) throws Exception {
        Thread server = new Thread(RepliesTooEarly::serve, "server");
        server.start();
        String reply = replies.take();
        System.out.println(reply);
        Thread.sleep(10);
        if (served != 1) {
            throw new AssertionError("the request has not been counted");
        }
    }
}
