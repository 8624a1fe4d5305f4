//! A suite, a data directory and a place for tests to leave notes, all thrown away afterwards.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use rustix::process::{Pid, Signal};
use serde_json::Value;

/// What the body of every test can use. `turn` counts its runs from 0, and `replayed` sees who started it.
const HELPERS: &str = r#"
    static final Path NOTES = Path.of("@NOTES@");
    static final String JAVA = System.getProperty("test.jdk") + "/bin/java";

    static int turn() throws Exception {
        for (int turn = 0; ; turn++) {
            try {
                Files.createFile(NOTES.resolve("@NAME@.turn." + turn));
                return turn;
            } catch (FileAlreadyExistsException taken) {
            }
        }
    }

    static boolean replayed() throws Exception {
        long parent = ProcessHandle.current().parent().get().pid();
        return Files.readString(Path.of("/proc/" + parent + "/comm")).startsWith("jt-keeper");
    }

    static void crash() throws Exception {
        var field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
        field.setAccessible(true);
        field.getType().getMethod("putAddress", long.class, long.class).invoke(field.get(null), 8L, 0L);
    }
"#;

/// jtreg knows a skip by this class's name.
pub const SKIPPED_EXCEPTION: &str =
    "package jtreg; public class SkippedException extends RuntimeException {}";

pub struct Lab {
    directory: tempfile::TempDir,
}

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self { directory: tempfile::Builder::new().prefix("lab").tempdir().unwrap() };
        lab.write("suite/TEST.ROOT", "requiredVersion=6+1\nkeys=slow\nallowSmartActionArgs=true\n");
        fs::create_dir(lab.path("notes")).unwrap();
        lab
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().canonicalize().unwrap().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes `suite/PATH.java`. `tags` follow `@test`, and `body` is that of `main`.
    pub fn test(&self, path: &str, tags: &str, body: &str) {
        let name = path.rsplit('/').next().unwrap();
        let helpers =
            HELPERS.replace("@NOTES@", self.path("notes").to_str().unwrap()).replace("@NAME@", name);
        let main = format!("public static void main(String[] args) throws Exception {{\n{body}\n}}");
        let source = format!(
            "/* @test\n{tags}\n*/\nimport java.nio.file.*;\npublic class {name} {{\n{main}\n{helpers}}}\n"
        );
        self.write(&format!("suite/{path}.java"), &source);
    }

    /// The notes whose names start so, in the order of their names.
    pub fn notes(&self, prefix: &str) -> Vec<String> {
        let mut paths: Vec<PathBuf> =
            self.path("notes").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix));
        paths.sort();
        paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_jtfarm"));
        command.args(shlex::split(line).unwrap()).current_dir(self.path("")).stdin(Stdio::null());
        command
            .env("JTFARM_DATA_DIR", self.path("data"))
            .env("LANG", "C.UTF-8")
            .env_remove("JTFARM_COORDINATOR");
        command
    }

    pub fn jtfarm(&self, line: &str) -> Finished {
        self.command(line).output().unwrap().into()
    }

    pub fn json(&self, line: &str) -> Value {
        self.jtfarm(&format!("--json {line}")).json()
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running(Some(self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// The processes whose command lines have both this lab's path and these words.
    pub fn processes(&self, words: &str) -> Vec<Pid> {
        let root = self.path("").display().to_string();
        let matching = |entry: fs::DirEntry| {
            let line = String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?).into_owned();
            Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
                .filter(|_| line.contains(&root) && line.contains(words))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(matching).collect()
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Finished {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON in {:?}\n{}", self.stdout, self.stderr))
    }
}

/// Killed when it is dropped, so that a failing test leaves nothing behind.
pub struct Running(pub Option<Child>);

impl Running {
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub fn finish(mut self) -> Finished {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !holds() {
        assert!(Instant::now() < deadline, "it did not happen");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn cells(report: &Value) -> &[Value] {
    report["cells"].as_array().unwrap()
}

#[track_caller]
pub fn cell<'a>(report: &'a Value, test: &str) -> &'a Value {
    cells(report).iter().find(|cell| cell["test"].as_str().unwrap().starts_with(&format!("{test}."))).unwrap()
}

/// A cell in a few words: `2 passed, 1 replayed`, or why it did not run.
pub fn counts(cell: &Value) -> String {
    let names = ["passed", "failed", "crashed", "timed_out", "skipped", "host_faults", "replayed"];
    let counts = names.iter().filter(|name| cell[**name] != 0).map(|name| format!("{} {name}", cell[*name]));
    itertools::join(counts.chain(cell["not_run"]["kind"].as_str().map(str::to_owned)), ", ")
}

/// Each signature's id and title, with the tests that have it.
pub fn causes(report: &Value) -> Vec<(&str, &str, Vec<&Value>)> {
    let cause = |signature| {
        let signature: &Value = signature;
        let cells = signature["occurrences"].as_array().unwrap().iter().map(|it| &it["cell"]).collect();
        (text(&signature["id"]), text(&signature["title"]), cells)
    };
    report["signatures"].as_array().unwrap().iter().map(cause).sorted_by_key(|(id, ..)| *id).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

pub fn jdk() -> PathBuf {
    jtfarm_jtreg::install::default_jdk().unwrap().canonicalize().unwrap()
}

/// A JDK at `home` that shares the real one's libraries, but whose other files can be changed.
pub fn copy_jdk(home: &Path) {
    fs::create_dir_all(home.join("bin")).unwrap();
    for file in ["bin/java", "bin/javac", "release"] {
        fs::copy(jdk().join(file), home.join(file)).unwrap();
    }
    for directory in ["lib", "conf"] {
        std::os::unix::fs::symlink(jdk().join(directory), home.join(directory)).unwrap();
    }
}
