package jtfarm;

import com.sun.javatest.regtest.TimeoutHandler;
import java.io.File;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;

/** Runs jstack at a timeout, and also saves the virtual threads that jstack leaves out. */
public class ThreadDumps extends TimeoutHandler {
    public ThreadDumps(PrintWriter log, File outputDir, File testJdk) {
        super(log, outputDir, testJdk);
    }

    @Override
    protected void runActions(Process process, long pid) throws InterruptedException {
        // The process of a shell action is no JVM.
        if (!process.info().command().orElse("").endsWith("/java")) {
            return;
        }
        log.println("Running jstack on process " + pid);
        run(new File(testJdk, "bin/jstack").getPath(), Long.toString(pid));
        File dump = new File(outputDir, "JavaThread.dump." + pid + ".0");
        String jcmd = new File(testJdk, "bin/jcmd").getPath();
        run(jcmd, Long.toString(pid), "Thread.dump_to_file", "-format=json", dump.getAbsolutePath());
    }

    private void run(String... command) throws InterruptedException {
        try {
            Process tool = new ProcessBuilder(command).redirectErrorStream(true).start();
            log.print(new String(tool.getInputStream().readAllBytes(), StandardCharsets.UTF_8));
            tool.waitFor();
        } catch (IOException failure) {
            log.println("Cannot run " + command[0] + ": " + failure);
        }
    }
}
