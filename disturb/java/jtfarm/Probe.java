package jtfarm;

import java.io.FileOutputStream;
import java.io.IOException;

/**
 * What a rewritten class calls before a line. It runs inside the test, on any JDK from 8 on, so it starts no
 * thread, prints nothing, and uses only classes that every JVM has loaded already.
 *
 * jtfarm holds this class in compiled form, so that it can be built without a JDK. Run `make probe` after a change.
 */
public final class Probe {
    /** A line is logged this often in each JVM. After that it costs next to nothing. */
    private static final int MOST_LOGGED = 200;

    /**
     * jtfarm replaces this text. Its lines are the directory for logs and the number of probes, and then one for
     * each probe, unless they only observe: its pause in milliseconds or 0 for a collection, its first and last
     * hit, and the pattern of its threads.
     */
    private static final String[] SETTINGS = "@settings@".split("\n");
    private static final int[] LOGGED = new int[Integer.parseInt(SETTINGS[1])];
    private static final Probe[] SITES = readSites();
    private static final FileOutputStream LOG = openLog();

    private final int millis;
    private final int firstHit;
    private final int lastHit;
    private final String threads;
    private int hits;

    private Probe(String[] words) {
        millis = Integer.parseInt(words[0]);
        firstHit = Integer.parseInt(words[1]);
        lastHit = Integer.parseInt(words[2]);
        threads = words[3];
    }

    public static void at(int probe) {
        if (SITES.length == 0) {
            log(probe);
            return;
        }
        Probe site = SITES[probe];
        if (site.hits < site.lastHit && matches(site.threads, 0, Thread.currentThread().getName(), 0) && site.isDue()) {
            log(probe);
            site.disturb();
        }
    }

    private synchronized boolean isDue() {
        return hits < lastHit && ++hits >= firstHit;
    }

    /** The patch that jtfarm prints does just the same. */
    private void disturb() {
        if (millis == 0) {
            System.gc();
            return;
        }
        try {
            Thread.sleep(millis);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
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
        if (LOGGED[probe] >= MOST_LOGGED || LOG == null) {
            return;
        }
        LOGGED[probe]++;
        Thread thread = Thread.currentThread();
        String name = thread.getName().replace('\n', ' ');
        String line = probe + " " + System.nanoTime() + " " + System.identityHashCode(thread) + " " + name + "\n";
        try {
            LOG.write(line.getBytes("UTF-8"));
        } catch (IOException diskIsFull) {
            LOGGED[probe] = MOST_LOGGED;
        }
    }

    private static Probe[] readSites() {
        Probe[] sites = new Probe[SETTINGS.length - 2];
        for (int probe = 0; probe < sites.length; probe++) {
            sites[probe] = new Probe(SETTINGS[probe + 2].split(" "));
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
