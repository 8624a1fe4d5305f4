package jtfarm;

import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.util.function.IntConsumer;

/**
 * What a rewritten class calls before a line. It runs inside the test, on any JDK from 8 on, so a run that
 * counts gets no thread from it. It prints nothing, and uses only classes that every JVM has loaded already.
 *
 * jtfarm holds this class in compiled form, so that it can be built without a JDK. Run `make probe` after a change.
 */
public final class Probe implements IntConsumer {
    /** A line is logged this often in each JVM. After that it costs next to nothing. */
    private static final int MOST_LOGGED = 200;
    /** The JDK has far more lines. One is logged at its hits 1, 4, 16 and this, and a few times when the thread changes. */
    private static final int MOST_COUNTED_IN_JDK = 64;
    private static final int MOST_LOGGED_IN_JDK = 10;

    /**
     * jtfarm replaces this text. Its lines are the directory for logs, the number of probes, whether the JDK has
     * any, and whether `lockAt` itself waits. Then comes one for each probe, unless they only observe: its pause in
     * milliseconds or 0 for a collection, its first and last hit, and the pattern of its threads.
     */
    private static final String[] SETTINGS = "@settings@".split("\n");
    private static final int FIRST_SITE = 4;
    private static final boolean LOCKS_IN_PROBE = Boolean.parseBoolean(SETTINGS[3]);
    /** The named pipes at which a paused thread waits. The second ticks at least once in that time. */
    private static final String OFTEN = SETTINGS[0] + "/often";
    private static final String SELDOM = SETTINGS[0] + "/seldom";
    private static final long LONGEST_TICK_NANOS = 50_000_000;
    /** Bytes, since the JDK has some hundred thousand probes, and a test may have a small heap. */
    private static final byte[] LOGGED = new byte[Integer.parseInt(SETTINGS[1])];
    private static final byte[] LAST_THREAD = new byte[LOGGED.length];
    private static final byte[] HITS_IN_JDK = new byte[LOGGED.length];
    private static final Probe[] SITES = readSites();
    private static final FileOutputStream LOG = openLog();
    /** Set while a thread is in a probe, since the JDK code that it calls from there may have probes too. */
    private static final ThreadLocal<Object> IN_PROBE = Boolean.parseBoolean(SETTINGS[2]) ? new ThreadLocal<>() : null;
    /** The threads that are reading IN_PROBE, each at a place that its hash chooses. */
    private static final Thread[] ASKING = new Thread[256];
    private static volatile boolean hasHolders;

    static {
        if (IN_PROBE != null) {
            reachIntoJdk();
        }
    }

    private final int millis;
    private final int firstHit;
    private final int lastHit;
    private final String threads;
    private int hits;
    private volatile LockHolder holder;

    private Probe(String... words) {
        millis = Integer.parseInt(words[0]);
        firstHit = Integer.parseInt(words[1]);
        lastHit = Integer.parseInt(words[2]);
        threads = words[3];
    }

    /** A line of the test or its libraries. The number comes in two parts, as no short instruction holds it whole. */
    public static void at(int high, int low) {
        int probe = high << 15 | low;
        if (SITES.length == 0 ? (LOGGED[probe] & 0xff) < MOST_LOGGED : SITES[probe].mayBeDue()) {
            hit(probe);
        }
    }

    /** Takes the place of `at` to find out whether this class's frames fail a test. The caller locks the result. */
    public static Object lockAt(int high, int low) {
        if (!hasHolders) {
            startHolders();
        }
        Probe site = SITES[high << 15 | low];
        if (!site.mayBeDue() || !site.isDue()) {
            return new Object();
        }
        if (site.holder == null) {
            site.disturb();
            return new Object();
        }
        Object lock = site.holder.beginPause();
        if (LOCKS_IN_PROBE) {
            synchronized (lock) {
                return lock;
            }
        }
        return lock;
    }

    private static synchronized void startHolders() {
        for (Probe site : SITES) {
            if (site.millis > 0 && site.holder == null) {
                site.holder = LockHolder.start(site.millis);
            }
        }
        hasHolders = true;
    }

    /** A line of the JDK. */
    @Override
    public void accept(int probe) {
        if (SITES.length == 0 ? isNews(probe) : SITES[probe].mayBeDue()) {
            hit(probe);
        }
    }

    private static boolean isNews(int probe) {
        if (HITS_IN_JDK[probe] < MOST_COUNTED_IN_JDK) {
            int hits = ++HITS_IN_JDK[probe];
            if (hits == 1 || hits == 4 || hits == 16 || hits == MOST_COUNTED_IN_JDK) {
                return true;
            }
        }
        return (LOGGED[probe] & 0xff) < MOST_LOGGED_IN_JDK && LAST_THREAD[probe] != tag(Thread.currentThread());
    }

    private static byte tag(Thread thread) {
        return (byte) (System.identityHashCode(thread) | 1);
    }

    private boolean mayBeDue() {
        return hits < lastHit && matches(threads, 0, Thread.currentThread().getName(), 0);
    }

    private static void hit(int probe) {
        if (IN_PROBE == null) {
            act(probe);
        } else if (!isInProbe()) {
            IN_PROBE.set(SITES);
            try {
                act(probe);
            } finally {
                IN_PROBE.set(null);
            }
        }
    }

    /** A thread's first look at IN_PROBE makes a weak reference, which from JDK 28 on runs code that has probes. */
    private static boolean isInProbe() {
        Thread thread = Thread.currentThread();
        int place = tag(thread) & 0xff;
        if (ASKING[place] == thread) {
            return true;
        }
        ASKING[place] = thread;
        try {
            return IN_PROBE.get() != null;
        } finally {
            ASKING[place] = null;
        }
    }

    private static void act(int probe) {
        if (SITES.length == 0) {
            log(probe);
        } else if (SITES[probe].isDue()) {
            log(probe);
            SITES[probe].disturb();
        }
    }

    /** A child JVM that was started without the test's options has an unpatched JDK, and so no hook. */
    private static void reachIntoJdk() {
        // Loading a class runs JDK code, so those that a probe needs before it has set IN_PROBE are loaded now.
        IN_PROBE.set(Thread.currentThread().getName().length() + System.identityHashCode(SITES));
        IN_PROBE.set(null);
        try {
            JtfarmHook.target = new Probe("0", "0", "0", "");
        } catch (NoClassDefFoundError unpatched) {
            return;
        }
    }

    private synchronized boolean isDue() {
        return hits < lastHit && ++hits >= firstHit;
    }

    private void disturb() {
        if (millis == 0) {
            System.gc();
        } else {
            waitUntil(System.nanoTime() + millis * 1_000_000L);
        }
    }

    /**
     * To the test, the thread looks like one that the kernel holds back: it stays RUNNABLE, and keeps its interrupt
     * status and its permit. Opening one of the pipes blocks until jtfarm's next tick.
     */
    private static void waitUntil(long end) {
        for (long left; (left = end - System.nanoTime()) > 0; ) {
            if (!awaitTick(left > LONGEST_TICK_NANOS ? SELDOM : OFTEN)) {
                Thread.yield();
            }
        }
    }

    /** False if it cannot. A security manager is not asked for leave, since the test could tell that it was. */
    private static boolean awaitTick(String pipe) {
        try {
            if (System.getSecurityManager() != null) {
                return false;
            }
            new FileInputStream(pipe).close();
            return true;
        } catch (IOException | SecurityException forbidden) {
            return false;
        }
    }

    private static boolean matches(String pattern, int from, String name, int at) {
        if (from == pattern.length()) {
            return at == name.length();
        }
        char wanted = pattern.charAt(from);
        boolean hasMore = at < name.length();
        if (wanted == '*') {
            return matches(pattern, from + 1, name, at) || hasMore && matches(pattern, from, name, at + 1);
        }
        return hasMore && (wanted == '?' || wanted == name.charAt(at)) && matches(pattern, from + 1, name, at + 1);
    }

    /** Each hit is written at once, since a JVM may halt or be killed. */
    private static void log(int probe) {
        int count = LOGGED[probe] & 0xff;
        if (count >= MOST_LOGGED) {
            return;
        }
        Thread thread = Thread.currentThread();
        LOGGED[probe] = (byte) (count + 1);
        LAST_THREAD[probe] = tag(thread);
        if (LOG == null) {
            return;
        }
        String name = thread.getName().replace('\n', ' ');
        String line = probe + " " + HITS_IN_JDK[probe] + " " + System.nanoTime() + " "
                + System.identityHashCode(thread) + " " + name + "\n";
        try {
            LOG.write(line.getBytes("UTF-8"));
        } catch (IOException diskIsFull) {
            LOGGED[probe] = (byte) MOST_LOGGED;
        }
    }

    private static Probe[] readSites() {
        Probe[] sites = new Probe[SETTINGS.length - FIRST_SITE];
        for (int probe = 0; probe < sites.length; probe++) {
            sites[probe] = new Probe(SETTINGS[FIRST_SITE + probe].split(" "));
        }
        return sites;
    }

    /** Without a log jtfarm takes it that no line of this JVM has run, and the test goes on unharmed. */
    private static FileOutputStream openLog() {
        try {
            return new FileOutputStream(SETTINGS[0] + "/" + System.nanoTime(), true);
        } catch (IOException | SecurityException forbidden) {
            return null;
        }
    }
}
