package jdk.test.lib;

/** Stands where the JDK's assertion helper would be in a stack trace. */
public class Asserts {
    public static void assertTrue(boolean holds, String message) {
        if (!holds) {
            throw new RuntimeException(message);
        }
    }
}
