//! The instrument on real classes in real JVMs.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Instant;

use jtfarm_disturb::{CannotDisturb, Effect, Instrument, JdkClasses, RunEnd, SourcePath};
use jtfarm_model::{Disturbed, Variation};
use tempfile::TempDir;

/// It has every kind of branch and frame that an inserted call moves. Its threads meet without any timing,
/// except that it fails if `late` is seen in a pause.
const RACE: &str = r#"import java.lang.ref.WeakReference;

public class Race {
    static String shapes(int n) {
        StringBuilder all = new StringBuilder(n > 2 ?
            "big" : "small");
        for (int i = 0; i < n; i++) {
            switch (i) {
                case 0:
                    all.append('a');
                case 1: case 2:
                    all.append('b');
                    break;
                default:
                    continue;
            }
            switch (i * 1000) {
                case 1000:
                    all.append(1L << 40);
                    break;
                case 90000:
                    all.append(0.5);
            }
            try {
                synchronized (all) {
                    all.append(6 / i);
                }
            } catch (ArithmeticException zero) {
                all.append('!');
            } finally {
                all.append(';');
            }
        }
        return all.toString();
    }

    public static void main(String[] args) throws Exception {
        if (!shapes(4).equals("bigab!;b10995116277766;b3;")) throw new Error(shapes(4));
        Thread late = new Thread(() -> {
            shapes(1);
        }, "late one");
        late.start();
        while (late.isAlive()) {
            if (java.util.Arrays.toString(late.getStackTrace()).matches(".*(sleep|waitUntil).*")) throw new Error("slept");
            Thread.yield();
        }
        WeakReference<Object> weak = new WeakReference<>(new Object());
        weak.get().hashCode();
    }
}
"#;

fn java_home() -> PathBuf {
    let on_path = || {
        let directories = std::env::var_os("PATH").unwrap();
        let javac = std::env::split_paths(&directories).find_map(|it| it.join("javac").canonicalize().ok());
        javac.unwrap().ancestors().nth(2).unwrap().to_owned()
    };
    std::env::var_os("JAVA_HOME").map_or_else(on_path, PathBuf::from)
}

fn tool(name: &str) -> Command {
    Command::new(java_home().join("bin").join(name))
}

fn succeed(command: &mut Command) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&[stdout, stderr].concat()));
}

struct Test {
    directory: TempDir,
    instrument: Instrument,
}

impl Test {
    /// It has had its observed run.
    fn observed(source: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let top = directory.path().to_owned();
        fs::write(top.join("Race.java"), source).unwrap();
        succeed(
            tool("javac")
                .args(["-J-XX:TieredStopAtLevel=1", "-g", "-d", "classes", "Race.java"])
                .current_dir(&top),
        );
        let sources = SourcePath { test: top.clone(), libraries: Vec::new(), top: top.clone() };
        let jdk = JdkClasses::of(&java_home(), &top).map(Arc::new);
        let test = Self { directory, instrument: Instrument::new(&top.join("classes"), &sources, jdk) };
        assert_eq!(test.run("", 0).unwrap(), (Effect::Observed, String::new()));
        test
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Also gives the first line of its error output that is no warning.
    fn run(&self, condition: &str, seed: u64) -> Result<(Effect, String), CannotDisturb> {
        let run = TempDir::new().unwrap();
        succeed(Command::new("cp").arg("-r").arg(self.path("classes")).arg(run.path()));
        let (classes, wanted) = (run.path().join("classes"), Variation::of_conditions(condition).unwrap());
        let armed = self.instrument.arm(&wanted.disturbances, seed, &classes, &run.path().join("logs"))?;
        // The shell stands for the keeper, so that no other test's JVM is among its descendants.
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#""$@" -cp "$0" Race 2>"$0/errors"; exit $?"#])
            .arg(&classes)
            .arg(tool("java").get_program());
        let (started, mut shell) = (Instant::now(), shell.args(armed.jvm_options()).spawn().unwrap());
        armed.watch(shell.id() as i32).unwrap();
        let end =
            if shell.wait().unwrap().success() { RunEnd::Passed } else { RunEnd::Failed { signature: "" } };
        let errors = fs::read_to_string(classes.join("errors")).unwrap();
        let error = errors.lines().find(|line| !line.starts_with("WARNING")).unwrap_or_default();
        Ok((armed.finish(end, started.elapsed()), error.to_owned()))
    }

    fn disturbed(&self, condition: &str, seed: u64) -> (Disturbed, String) {
        match self.run(condition, seed).unwrap() {
            (Effect::Disturbed(disturbed), error) => (disturbed, error),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_site_acts_in_its_thread_at_its_hit_and_its_patch_does_the_same() {
    let test = Test::observed(RACE);
    assert!(test.disturbed("gc=Race.java:48", 0).1.contains("NullPointerException"));
    assert_eq!(test.disturbed("gc=Race.java:47 pause=Race.java:34:50ms:thread=main", 0).1, "");
    let in_loop_and_after = "pause=Race.java:8:20ms:thread=main pause=Race.java:34:50ms:thread=main";
    assert_eq!(test.disturbed(in_loop_and_after, 0).0.held_millis, 4 * 20 + 50);
    assert_eq!(test.run("pause=Race.java:34:1s:thread=late*:hits=2", 0).unwrap().0, Effect::Void);
    let refusal = |condition| test.run(condition, 0).unwrap_err().to_string();
    assert_eq!(refusal("gc=Race.java:2"), "Race.java:2 has no code");
    assert!(refusal("gc=Other.java:2").starts_with("Other.java is not among"));
    assert!(refusal("gc=Race.java:48:text=000000000000000").contains("has been changed or removed"));

    let (Disturbed { patch, .. }, error) =
        test.disturbed("pause=Race.java:34:1s:thread=late?one:hits=1 gc=Race.java:38", 0);
    assert!(error.ends_with("slept"), "{error}");
    assert!(patch.contains("Thread.sleep(1200)"), "{patch}");
    fs::write(test.path("race.patch"), &patch).unwrap();
    succeed(Command::new("git").args(["apply", "race.patch"]).current_dir(test.path("")));
    let patched = tool("java").arg("-XX:TieredStopAtLevel=1").arg(test.path("Race.java")).output().unwrap();
    assert!(String::from_utf8_lossy(&patched.stderr).contains("Error: slept"), "{patch}\n{patched:?}");

    let drawn = |seed| test.disturbed("disturb=gc", seed).0.disturbances;
    assert!(!drawn(1).is_empty() && drawn(1) != drawn(2));
}

#[test]
fn a_paused_thread_stays_runnable_and_keeps_its_interrupt() {
    let test = Test::observed(
        r#"public class Race {
            static volatile boolean hasArrived, mayEnd;
            static long millis;
            public static void main(String[] args) throws Exception {
                Thread held = new Thread(() -> {
                    long start = System.nanoTime(); hasArrived = true;
                    millis = (System.nanoTime() - start) / 1_000_000;
                    while (!mayEnd) Thread.yield();
                });
                held.start();
                while (!hasArrived) Thread.yield();
                for (int look = 0; look < 20; look++, Thread.sleep(1)) {
                    if (held.getState() != Thread.State.RUNNABLE) throw new Error(held.getState().name());
                    if (look > 10 && !held.isInterrupted()) throw new Error("not interrupted");
                    if (look == 10) held.interrupt();
                }
                mayEnd = true;
                held.join();
                if (millis >= 2000) System.err.println("held");
            }
        }"#,
    );
    assert_eq!(test.disturbed("pause=Race.java:7:2s", 0).1, "held");
}

/// The first thing that `held` does is line 5, and the main thread fails if `looks_wrong` holds during a pause there.
fn looking_at_a_paused_thread(looks_wrong: &str) -> Test {
    Test::observed(&format!(
        r#"public class Race {{
            static volatile boolean isDone;
            public static void main(String[] args) throws Exception {{
                Thread held = new Thread(() -> {{
                    isDone = true;
                }});
                held.setDaemon(true); held.start(); held.join(1000);
                if (!isDone && {looks_wrong}) throw new Error("wrong");
            }}
        }}"#
    ))
}

#[test]
fn a_failure_that_needs_the_frames_of_the_probe_ends_the_pauses_and_no_other_does() {
    let runs_after_failure = |looks_wrong| {
        let test = looking_at_a_paused_thread(looks_wrong);
        let run = || test.run("pause=Race.java:5:60s", 0).map(|(effect, _)| effect);
        assert!(test.disturbed("pause=Race.java:5:60s", 0).1.ends_with("wrong"));
        let mut runs = std::iter::repeat_with(run).enumerate();
        let (checks, next) = runs.find(|(_, it)| !matches!(it, Ok(Effect::Observed))).unwrap();
        (checks, next.err().map(|it| matches!(it, CannotDisturb::SeesFrames)))
    };
    assert_eq!(runs_after_failure("held.getStackTrace()[0].getLineNumber() != 5"), (8, Some(true)));
    assert_eq!(runs_after_failure("true"), (1, None));
    assert_eq!(runs_after_failure("held.getState() == Thread.State.RUNNABLE"), (2, None));
}

#[test]
fn a_security_manager_is_not_asked_about_a_pause() {
    let test = Test::observed(
        r#"public class Race {
            public static void main(String[] args) {
                if (Runtime.version().feature() > 17) return;
                System.setSecurityManager(new SecurityManager() { public void checkRead(String file) { if (!file.endsWith(".class")) throw new Error(file); } });
                long start = System.nanoTime();
                if (System.nanoTime() - start < 0) throw new Error();
            }
        }"#,
    );
    assert_eq!(test.disturbed("pause=Race.java:3:10ms pause=Race.java:6:100ms", 0).1, "");
}

#[test]
fn a_line_of_the_jdk_can_be_a_site_once_the_test_has_borne_probes_there() {
    // The weak reference is all that is left of the object once `add` has begun.
    let test = Test::observed(
        r#"public class Race {
            public static void main(String[] args) {
                var queue = new java.util.concurrent.ConcurrentLinkedQueue<java.lang.ref.Reference<Object>>();
                queue.add(new java.lang.ref.WeakReference<>(new Object()));
                queue.peek().get().hashCode();
            }
        }"#,
    );
    assert_eq!(test.run("disturb=jdk-gc", 0).unwrap(), (Effect::Observed, String::new()));
    let (Disturbed { disturbances, .. }, error) = test.disturbed("disturb=jdk-gc", 0);
    assert!(error.contains("NullPointerException"), "{disturbances:?}");
    let sites = disturbances.iter().map(ToString::to_string);
    let in_queue = sites.filter(|it| it.starts_with("gc=java/util/concurrent/ConcurrentLinkedQueue.java:"));
    // Its text finds a line whose number is no longer right.
    let moved = in_queue.map(|it| it.replace(".java:", ".java:1").replace("java/util/", ""));
    assert!(test.disturbed(&moved.collect::<Vec<_>>().join(" "), 0).1.contains("NullPointerException"));
    let refusal = test.run("gc=Timer.java:200", 0).unwrap_err().to_string();
    assert!(refusal.starts_with("Timer.java is not among"), "it has not been loaded: {refusal}");
}

#[test]
fn a_field_that_the_jdk_sets_lazily_gets_a_pause_before_its_write_and_one_between_calls() {
    let test = Test::observed(
        r#"public class Race {
            public static void main(String[] args) throws Exception {
                var uri = new java.net.URI("a://b/c");
                for (int i = 0; i < 20; i++) {
                    Thread thread = new Thread(() -> uri.getPath());
                    thread.start();
                    thread.join();
                }
            }
        }"#,
    );
    assert_eq!(test.run("disturb=jdk-pauses", 0).unwrap().0, Effect::Observed);
    let has_both = |seed| {
        let Ok((Effect::Disturbed(drawn), _)) = test.run("disturb=jdk-pauses", seed) else { return false };
        let sites: Vec<String> = drawn.disturbances.iter().map(ToString::to_string).collect();
        let in_uri = || sites.iter().filter(|it| it.contains("/URI.java:") && it.contains("hits=1-200"));
        [":10ms", ":100ms"].iter().all(|pause| in_uri().any(|it| it.contains(pause)))
    };
    assert!((0..6).any(has_both));
}

#[test]
fn a_stall_stops_one_thread_or_a_whole_child() {
    // It ends once it has seen both stopped, and the observed run once it has seen the probes' class.
    let test = Test::observed(
        r#"import java.nio.file.*;
        public class Race {
            static void await(String stat, String state) throws Exception {
                for (int look = 0; !Files.readString(Path.of("/proc", stat, "stat")).contains(") " + state); look++) {
                    if (look > 10_000) throw new Error(stat + " is never in state " + state);
                    Thread.sleep(5);
                }
            }
            public static void main(String[] args) throws Exception {
                if (Race.class.getResource("jtfarm/Probe.class") != null) return;
                var self = new java.util.concurrent.CompletableFuture<Path>();
                Thread victim = new Thread(() -> {
                    try {
                        self.complete(Files.readSymbolicLink(Path.of("/proc/thread-self")));
                        Thread.sleep(600_000);
                    } catch (Exception e) {}
                }, "victim 7");
                victim.setDaemon(true);
                victim.start();
                String task = self.get().toString();
                await(task, "t");
                await(task, "S");
                Process child = new ProcessBuilder("sleep", "120").start();
                await("" + child.pid(), "T");
                await("" + child.pid(), "S");
                child.destroy();
            }
        }"#,
    );
    let stalls = "stall=victim*:1500ms:after=500ms stall=children:1500ms:after=500ms";
    let (Disturbed { disturbances, .. }, error) = test.disturbed(&format!("stall=nobody:1s {stalls}"), 0);
    assert_eq!(
        (Variation { disturbances, ..Variation::default() }.to_string().as_str(), &*error),
        (stalls, "")
    );
}

#[test]
fn make_probe_has_been_run_since_the_probe_was_changed() {
    succeed(Command::new("sha256sum").args(["--check", "compiled.sha256"]).current_dir("java"));
}
