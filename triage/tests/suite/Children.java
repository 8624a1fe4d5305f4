/*
 * @test id=write
 * @library /lib
 * @build Faults
 * @run main Children write
 */

/*
 * @test id=option
 * @library /lib
 * @build Faults
 * @run main Children option
 */

/*
 * @test id=throw
 * @library /lib
 * @build Faults
 * @run main Children throw
 */

/*
 * @test id=deliberate
 * @library /lib
 * @build Faults
 * @run main Children deliberate
 */

import jdk.test.lib.process.OutputAnalyzer;

public class Children {
    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "option":
                new OutputAnalyzer("-XX:+NoSuchOption", "-version").shouldHaveExitValue(0);
                break;
            case "deliberate":
                OutputAnalyzer child = new OutputAnalyzer("Faults", "write");
                child.shouldContain("SIGSEGV");
                throw new AssertionError("the report lacks a section");
            default:
                new OutputAnalyzer("Faults", arguments[0]).shouldHaveExitValue(0);
        }
    }
}
