/*
 * @test
 * @summary Chooses its own collector, so a campaign that chooses another does not run it.
 * @run main/othervm -XX:+UseSerialGC NeedsSerial
 */

public class NeedsSerial {
    public static void main(String[] args) {
        java.lang.ref.WeakReference<Object> garbage = new java.lang.ref.WeakReference<>(new Object());
        System.gc();
        if (garbage.get() != null) {
            throw new AssertionError("a full collection left garbage");
        }
    }
}
