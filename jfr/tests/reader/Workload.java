import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.TreeMap;
import jdk.jfr.Configuration;
import jdk.jfr.Event;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedMethod;
import jdk.jfr.consumer.RecordingFile;

/**
 * "record DIR" writes finished.jfr and live.jfr, then reads the first. "read FILE" only reads.
 * Reading prints what the JDK finds, as lines of "figure", a name and a number, between tabs.
 */
public class Workload {
    static class Marker extends Event {
        long number;
        char letter = '\u00df';
        float ratio = 0.5f;
        String text;
        Class<?> type = Workload.class;
    }

    static volatile long sink;

    public static void main(String[] args) throws Exception {
        Path path = Path.of(args[1]);
        read(args[0].equals("record") ? record(path) : path);
    }

    static Path record(Path directory) throws Exception {
        try (Recording recording = new Recording(Configuration.getConfiguration("profile"))) {
            for (String name : new String[] {"Compilation", "SafepointBegin", "ExecuteVMOperation"}) {
                recording.enable("jdk." + name).withThreshold(Duration.ZERO);
            }
            recording.start();
            emitMarkers();
            copyLiveChunk(directory.resolve("live.jfr"));
            // Starting and stopping another recording begins new chunks.
            try (Recording other = new Recording()) {
                other.start();
                System.gc();
            }
            spin();
            System.gc();
            recording.stop();
            recording.dump(directory.resolve("finished.jfr"));
        }
        return directory.resolve("finished.jfr");
    }

    static void emitMarkers() {
        String[] texts = {null, "", "short", "gr\u00f6\u00dfer \u20ac", "long enough for the pool of strings", "x".repeat(300)};
        for (int i = 0; i < 3000; i++) {
            Marker marker = new Marker();
            marker.number = -1L >>> i;
            marker.text = texts[i % texts.length];
            marker.commit();
        }
    }

    static void spin() {
        for (long end = System.nanoTime() + 400_000_000; System.nanoTime() < end; ) {
            for (int i = 0; i < 1_000_000; i++) {
                sink += i;
            }
        }
    }

    /** Copies the chunk that is being written, as a killed JVM would leave it after a flush. */
    static void copyLiveChunk(Path target) throws Exception {
        try (var files = Files.list(Path.of(System.getProperty("jdk.jfr.repository")))) {
            Path chunk = files.sorted().findFirst().orElseThrow();
            while (true) {
                byte[] bytes = Files.readAllBytes(chunk);
                var header = java.nio.ByteBuffer.wrap(bytes);
                if (bytes.length > 68 && header.getLong(24) != 0 && header.getLong(8) <= bytes.length && bytes[64] > 0) {
                    Files.write(target, bytes);
                    return;
                }
                Thread.sleep(50);
            }
        }
    }

    static final Map<String, Long> figures = new TreeMap<>();

    static void add(String name, long amount) {
        figures.merge(name, amount, Long::sum);
    }

    static void read(Path file) throws Exception {
        for (RecordedEvent event : RecordingFile.readAllEvents(file)) {
            String type = event.getEventType().getName();
            add("event " + type, 1);
            add("nanos " + type, event.getDuration().toNanos());
            if (type.equals("jdk.GarbageCollection")) {
                add("cause " + event.getString("cause"), 1);
                add("collector " + event.getString("name"), 1);
                add("pause nanos", event.getDuration("sumOfPauses").toNanos());
            } else if (type.equals("jdk.GCHeapSummary")) {
                figures.merge("peak heap", event.getLong("heapUsed"), Math::max);
            } else if (type.equals("jdk.CompilerStatistics")) {
                figures.merge("compilations", event.getLong("compileCount"), Math::max);
            } else if (type.equals("jdk.ExecuteVMOperation") && event.getBoolean("safepoint")) {
                add("operation " + event.getString("operation"), 1);
            } else if (type.equals("jdk.ExecutionSample") && event.getStackTrace() != null) {
                RecordedMethod top = event.getStackTrace().getFrames().get(0).getMethod();
                add("method " + top.getType().getName() + "." + top.getName(), 1);
            }
        }
        figures.forEach((name, value) -> System.out.println("figure\t" + name + "\t" + value));
    }
}
