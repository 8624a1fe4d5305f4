package java.lang;

import java.util.function.IntConsumer;

/**
 * What a rewritten class of the JDK calls before a line. It is patched into java.base, where every module can see it.
 *
 * It is called from the JVM's first instructions on, so it has no initializer, and does nothing until the test has
 * started and its probe has set the target.
 */
public final class JtfarmHook {
    public static IntConsumer target;

    public static void at(int high, int low) {
        IntConsumer known = target;
        if (known != null) {
            known.accept(high << 15 | low);
        }
    }
}
