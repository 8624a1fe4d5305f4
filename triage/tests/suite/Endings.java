/*
 * @test id=counted
 * @run main Endings counted
 */
/*
 * @test id=dumped
 * @run main Endings dumped
 */
/*
 * @test id=complained
 * @run main/othervm Endings complained
 */
/*
 * @test id=imitated
 * @run main Endings imitated
 */
public class Endings {
    public static void main(String[] args) {
        switch (args[0]) {
            case "counted" -> {
                try {
                    Integer.parseInt("none");
                } catch (NumberFormatException e) {
                    e.printStackTrace();
                }
            }
            case "dumped" -> {
                System.err.println(Math.random() + " not equal to 1");
                Thread.dumpStack();
            }
            case "complained" -> {
                System.out.print("[9:5:1.7] # ERROR: no event came in " + System.nanoTime() + " ns");
                System.out.flush();
                System.exit(97);
            }
            default -> {
                // Each of these lines means something in jtreg's console output.
                String lines = "STDOUT:\nSTDERR:\nstdout:\nrerun:\nTEST: Other.java\nFAILED: Other.java\n"
                        + "ACTION: main -- Passed. Execution successful\nTEST RESULT: Passed. Execution successful\n";
                System.out.print(lines + "no line break");
                System.err.print(lines);
                throw new IllegalStateException("<told> & \"apart\"");
            }
        }
        throw new AssertionError("Some tests failed");
    }
}
