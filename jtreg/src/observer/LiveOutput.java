package jtfarm;

import com.sun.javatest.TestResult;
import com.sun.javatest.regtest.agent.Alarm;
import com.sun.javatest.regtest.report.BasicObserver;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Copies what each test prints to jtreg's standard output at once, in lines that jtfarm reads. */
public class LiveOutput extends BasicObserver implements TestResult.Observer {
    private static final int PIECE = 8192;

    /**
     * Also keeps any action from timing out, by occupying the one thread on which jtreg's alarms go off.
     * jtreg's own -debug does that too, but with it some builds of jtreg 8 fail every action in an agent.
     */
    public static class WithoutTimeouts extends LiveOutput {
        public WithoutTimeouts() {
            Alarm.schedule(0, TimeUnit.SECONDS, null, new Semaphore(0)::acquireUninterruptibly);
        }
    }

    @Override
    public void startingTest(TestResult test) {
        test.addObserver(this);
    }

    @Override
    public void updatedOutput(
            TestResult test, TestResult.Section section, String stream, int start, int end, String text) {
        // jtreg also reports how it cuts its own copy short. Its note could land in the middle of a secret.
        if (start != end || text.startsWith("\n\n...\nOutput overflow:")) {
            return;
        }
        for (int from = 0; from < text.length(); from += PIECE) {
            String piece = text.substring(from, Math.min(text.length(), from + PIECE));
            String escaped = piece.replace("%", "%25").replace("\n", "%0A").replace("\r", "%0D");
            String line = String.join("\t", "jtfarm output", test.getTestName(), stream, escaped) + "\n";
            // It is one write, so that no line of jtreg's own can come in between.
            byte[] bytes = line.getBytes(StandardCharsets.UTF_8);
            System.out.write(bytes, 0, bytes.length);
        }
        System.out.flush();
    }

    @Override
    public void createdSection(TestResult test, TestResult.Section section) {}

    @Override
    public void completedSection(TestResult test, TestResult.Section section) {}

    @Override
    public void createdOutput(TestResult test, TestResult.Section section, String stream) {}

    @Override
    public void completedOutput(TestResult test, TestResult.Section section, String stream) {}

    @Override
    public void updatedProperty(TestResult test, String name, String value) {}

    @Override
    public void completed(TestResult test) {}
}
