package jtfarm;

/**
 * Pauses the threads that come to one site by holding a lock that they need. Unlike the usual pause, this can hold
 * a thread in the test's own frame. It adds a thread and makes another BLOCKED, so no run that counts has it.
 */
final class LockHolder extends Thread {
    private final int millis;
    /** It is locked before it is needed, so that a thread does not wait in jtfarm's frames for this one to run. */
    private volatile Object lock;
    private volatile boolean isAwaited;

    private LockHolder(int millis) {
        super("jtfarm");
        this.millis = millis;
        setDaemon(true);
    }

    /** Returns once the new thread has its lock. */
    static LockHolder start(int millis) {
        LockHolder holder = new LockHolder(millis);
        holder.start();
        while (holder.lock == null) {
            Thread.yield();
        }
        return holder;
    }

    /** The lock is let go one pause from now. */
    Object beginPause() {
        Object held = lock;
        isAwaited = true;
        return held;
    }

    @Override
    public void run() {
        try {
            while (true) {
                Object next = new Object();
                synchronized (next) {
                    lock = next;
                    while (!isAwaited) {
                        sleep(2);
                    }
                    sleep(millis);
                    isAwaited = false;
                }
            }
        } catch (InterruptedException byTheTest) {
            return;
        }
    }
}
