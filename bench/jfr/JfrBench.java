import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import jdk.jfr.Configuration;
import jdk.jfr.Event;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordingFile;

/** "write FILE EVENTS" makes a recording; "read FILE" counts its events with RecordingFile. */
public class JfrBench {
    static class Request extends Event {
        long id;
        int status;
        String path;
        String client;
        Class<?> handler;
    }

    static class Query extends Event {
        long rows;
        double cost;
        boolean cached;
        String table;
        String key;
    }

    public static void main(String[] args) throws Exception {
        Path file = Path.of(args[1]);
        if (args[0].equals("write")) {
            write(file, Long.parseLong(args[2]));
        } else {
            read(file);
        }
    }

    static void read(Path file) throws Exception {
        long events = 0;
        try (RecordingFile recording = new RecordingFile(file)) {
            for (; recording.hasMoreEvents(); events++) {
                recording.readEvent();
            }
        }
        System.out.println(events);
    }

    static void write(Path file, long events) throws Exception {
        try (Recording recording = new Recording(Configuration.getConfiguration("profile"))) {
            recording.start();
            List<Thread> threads = new ArrayList<>();
            for (int seed = 0; seed < 2; seed++) {
                Random random = new Random(seed);
                threads.add(new Thread(() -> {
                    for (long i = 0; i < events / 2; i++) {
                        descend(random.nextInt(24), random);
                        // Lets the recorder's thread catch up, or it would drop events.
                        if (i % 20_000 == 0) {
                            java.util.concurrent.locks.LockSupport.parkNanos(10_000_000);
                        }
                    }
                }));
            }
            threads.forEach(Thread::start);
            for (Thread thread : threads) {
                thread.join();
            }
            recording.stop();
            Files.deleteIfExists(file);
            recording.dump(file);
        }
    }

    static final Class<?>[] HANDLERS = {String.class, List.class, Path.class, Thread.class};

    /** Varies the depth, so that events refer to many stack traces. */
    static void descend(int depth, Random random) {
        if (depth > 0) {
            descend(depth - 1, random);
        } else if (random.nextBoolean()) {
            Request request = new Request();
            request.begin();
            request.id = random.nextLong() >>> 24;
            request.status = 200 + random.nextInt(300);
            request.path = "/orders/" + random.nextInt(1_000_000);
            request.client = "client-" + random.nextInt(10_000);
            request.handler = HANDLERS[random.nextInt(HANDLERS.length)];
            request.commit();
        } else {
            Query query = new Query();
            query.begin();
            query.rows = random.nextInt(100_000);
            query.cost = random.nextDouble();
            query.cached = random.nextBoolean();
            query.table = "orders_by_customer_and_day";
            query.key = Long.toHexString(random.nextLong() >>> 4);
            query.commit();
        }
    }
}
