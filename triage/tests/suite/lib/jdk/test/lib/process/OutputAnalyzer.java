package jdk.test.lib.process;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Runs a child JVM, and reports on it in the format of the JDK's class of this name. */
public class OutputAnalyzer {
    private final String out;
    private final String err;
    private final int exit;

    public OutputAnalyzer(String... arguments) throws Exception {
        List<String> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(List.of("-XX:-CreateCoredumpOnCrash", "-cp", System.getProperty("test.class.path")));
        command.addAll(List.of(arguments));
        Path errors = Files.createTempFile(Path.of("."), "child", ".err");
        Process child = new ProcessBuilder(command).redirectError(errors.toFile()).start();
        out = new String(child.getInputStream().readAllBytes());
        exit = child.waitFor();
        err = Files.readString(errors);
    }

    public void shouldHaveExitValue(int wanted) {
        require(exit == wanted, "Expected to get exit value of [" + wanted + "]");
    }

    public void shouldContain(String wanted) {
        require((out + err).contains(wanted), "'" + wanted + "' missing from stdout/stderr");
    }

    private void require(boolean holds, String complaint) {
        if (!holds) {
            System.err.printf(" stdout: [%s];%n stderr: [%s]%n exitValue = %d%n%n", out, err, exit);
            throw new RuntimeException(complaint);
        }
    }
}
