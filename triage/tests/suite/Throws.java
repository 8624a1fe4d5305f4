/*
 * @test id=first
 * @library /lib
 * @run main Throws first
 */

/*
 * @test id=firstAgain
 * @library /lib
 * @run main/othervm -XX:+UseSerialGC Throws first
 */

/*
 * @test id=second
 * @library /lib
 * @run main Throws second
 */

import java.util.concurrent.CompletableFuture;
import jdk.test.lib.Asserts;

/** Two causes behind one wrapper, one helper and one message. */
public class Throws {
    public static void main(String[] arguments) {
        Runnable check = arguments[0].equals("first") ? Throws::first : Throws::second;
        CompletableFuture.runAsync(check).join();
    }

    static void first() {
        Asserts.assertTrue(false, complaint());
    }

    static void second() {
        Asserts.assertTrue(false, complaint());
    }

    static String complaint() {
        return "took " + System.nanoTime() + " ns for " + new Object() + " in " + System.getProperty("user.dir");
    }
}
