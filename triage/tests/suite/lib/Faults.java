import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;

/** Ways for a JVM to go wrong, shared by tests and their children. */
public class Faults {
    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "write":
                Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
                field.setAccessible(true);
                field.getType().getMethod("putInt", long.class, int.class).invoke(field.get(null), 0L, 1);
                break;
            case "fill":
                System.out.println(new long[100_000_000].length);
                break;
            case "throw":
                throw new IllegalStateException("child " + ProcessHandle.current().pid() + " gave up");
            case "library":
                System.loadLibrary("absent");
                break;
            case "recording":
                Path file = Files.createTempFile(Path.of("."), "broken", ".jfr");
                jdk.jfr.consumer.RecordingFile.readAllEvents(Files.write(file, new byte[200]));
                break;
            case "kill":
                new ProcessBuilder("sh", "-c", "kill -9 " + ProcessHandle.current().pid()).start().waitFor();
                break;
            default:
                Runtime.getRuntime().halt(Integer.parseInt(arguments[0]));
        }
    }
}
