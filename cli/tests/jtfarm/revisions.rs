//! `bisect` and `compare` on the commits of a small repository, whose JDK says in a file whether it has the bug.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::lab::{Lab, jdk, text, wait_until};
use crate::remote::Remote;

const BUILD: &str = "--build-command 'sh build.sh' --build-output out/jdk";
/// It fails every second time on a JDK with the bug.
const BODY: &str = r#"
    String jdk = Files.readString(Path.of(System.getProperty("test.jdk"), "state"));
    if (jdk.contains("bug") && turn() % 2 == 0) throw new AssertionError("lost update");"#;

struct Repository<'a>(&'a Lab);

impl<'a> Repository<'a> {
    /// Its first commit has the tag `start`. A build waits for as long as there is a note `hold`.
    fn new(lab: &'a Lab) -> Self {
        let (jdk, notes) = (jdk().display().to_string(), lab.path("notes").display().to_string());
        let script = format!(
            r#"set -e
            test "$(git rev-parse HEAD)" = "$JTFARM_COMMIT" || test -e uncommitted
            echo >>{notes}/built.$JTFARM_COMMIT
            if [ -e {notes}/hold ]; then sh -c 'while :; do sleep 0.1; done' {notes}/held; fi
            if grep -q typo src/state; then echo "src/state:1: error: a typo"; exit 1; fi
            mkdir -p out/jdk/bin
            cp {jdk}/bin/java {jdk}/bin/javac out/jdk/bin
            ln -sf {jdk}/lib {jdk}/conf {jdk}/release ../../src/state out/jdk"#
        );
        lab.write("build.sh", &script);
        lab.write(".gitignore", "/*\n!/.gitignore\n!/build.sh\n!/src\n!/suite\n!/uncommitted\n");
        lab.test("Racy", "", BODY);
        let repository = Self(lab);
        repository.git("init -q -b main");
        repository.commit("start", "src/state", "sound");
        repository
    }

    fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(line.split(' '));
        let output = git.current_dir(self.0.path("")).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    /// `name` is its subject and its tag.
    fn commit(&self, name: &str, file: &str, content: &str) {
        self.0.write(file, content);
        self.git("add --all");
        self.git(&format!("commit -qm {name}"));
        self.git(&format!("tag {name}"));
    }

    fn builds(&self) -> usize {
        self.0.notes("built.").concat().len()
    }

    /// The name, size and time of every file, also of git's own.
    fn fingerprint(&self) -> Vec<String> {
        let files =
            [".git", "src", "suite", "out"].into_iter().flat_map(|it| walkdir::WalkDir::new(self.0.path(it)));
        let describe = |file: walkdir::DirEntry| {
            // git touches an object that it is asked to write again.
            let time = file
                .metadata()
                .unwrap()
                .modified()
                .ok()
                .filter(|_| !file.path().starts_with(self.0.path(".git/objects")));
            format!("{:?} {} {time:?}", file.path(), file.metadata().unwrap().len())
        };
        files.flatten().map(describe).collect()
    }
}

fn subjects(commits: &Value) -> Vec<&str> {
    commits.as_array().unwrap().iter().map(|it| text(&it["subject"])).collect()
}

#[test]
fn a_killed_bisection_goes_on_to_a_commit_on_a_merged_branch_and_leaves_the_checkout_alone() {
    let lab = Lab::new();
    let repository = Repository::new(&lab);
    repository.commit("one", "src/one", "");
    repository.git("checkout -qb branch");
    repository.commit("typo", "src/state", "typo");
    repository.commit("mended", "src/state", "sound again");
    repository.commit("culprit", "src/state", "bug");
    repository.git("checkout -q main");
    repository.commit("other-test", "suite/data.txt", "");
    repository.git("merge -q --no-ff -m merge branch");
    repository.commit("last", "src/last", "");
    lab.write("src/state", "an edit that is not committed");
    let (before, line) =
        (repository.fingerprint(), format!("--json bisect --good start {BUILD} suite/Racy.java"));

    let killed = lab.spawn(&line);
    wait_until(|| repository.builds() >= 2 && !lab.notes("Racy.turn").is_empty());
    lab.write("notes/hold", "");
    wait_until(|| !lab.processes("notes/held").is_empty());
    killed.signal(Signal::KILL);
    wait_until(|| lab.processes("notes/held").is_empty());
    fs::remove_file(lab.path("notes/hold")).unwrap();
    assert_eq!(repository.fingerprint(), before);

    let finished = lab.jtfarm(&line);
    let answer = finished.json();
    assert_eq!((finished.code, text(&answer["commit"]["subject"])), (0, "culprit"), "{answer:#}");
    assert!(finished.stderr.contains("Going on from"), "{}", finished.stderr);
    assert!(
        answer["probability"].as_f64().unwrap() >= 0.999 && answer["good_side"]["failures"] == 0,
        "{answer:#}"
    );
    assert_eq!(lab.notes(&format!("built.{}", repository.git("rev-parse start"))), ["\n"]);
    assert_eq!(repository.fingerprint(), before);
    let counted = ["good_side", "bad_side"].map(|side| answer[side]["trials"].as_u64().unwrap());
    let runs = |campaign: &Value| ["passed", "failed"].map(|it| campaign["totals"][it].as_u64().unwrap());
    let of_farm: u64 = lab.json("list").as_array().unwrap().iter().flat_map(runs).sum();
    assert!(counted[0] + counted[1] <= of_farm && counted[0] + counted[1] > answer["runs"].as_u64().unwrap());

    let builds = repository.builds();
    let again = lab.jtfarm(&format!("bisect --good start --bad culprit --rate 50% {BUILD} suite/Racy.java"));
    assert!(again.stdout.contains(&format!(
        "The first bad commit is {} culprit",
        repository.git("rev-parse --short=11 culprit")
    )));
    assert!(repository.builds() <= builds + 1, "{}", again.stderr);
}

#[test]
fn a_fix_is_found_on_a_shared_farm_as_nearly_as_the_builds_allow() {
    let (remote, _coordinator) = Remote::start("");
    let (lab, _worker) = (&remote.lab, remote.worker("one", ""));
    let repository = Repository::new(lab);
    repository.commit("broken", "src/state", "bug");
    repository.commit("typo", "src/state", "typo");
    repository.commit("fix", "src/state", "sound");
    repository.commit("last", "suite/data.txt", "");
    remote.wait_for_workers(1);

    let finished =
        remote.jtfarm(&format!("--json bisect --bad broken --good HEAD --rate 50% {BUILD} suite/Racy.java"));
    let answer = finished.json();
    assert_eq!(
        (finished.code, text(&answer["goal"]), text(&answer["outcome"])),
        (3, "fix", "several"),
        "{answer:#}"
    );
    assert_eq!(subjects(&answer["suspects"]), ["typo", "fix"]);
    let skipped = text(&answer["tried"][1]["skipped"]);
    let (reason, log) = skipped.split_once(". Its log is ").unwrap();
    assert_eq!(reason, "does not build: src/state:1: error: a typo");
    assert!(fs::read_to_string(log).unwrap().contains("a typo"));
    // The last two commits have the same JDK.
    assert_eq!(repository.builds(), 3);
    let sent = finished
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("Sending ")?.split(' ').next()?.parse().ok());
    assert!(sent.skip(1).all(|files: u32| files <= 2), "{}", finished.stderr);
}

#[test]
fn a_change_to_the_tests_library_is_found_and_ends_that_do_not_differ_are_reported() {
    let lab = Lab::new();
    let repository = Repository::new(&lab);
    let library = |value: u32| format!("public class Limit {{ static final int MOST = {value}; }}");
    lab.test("Uses", "@library /lib", "if (Limit.MOST < 5) throw new AssertionError();");
    repository.commit("adds", "suite/lib/Limit.java", &library(9));
    repository.commit("culprit", "suite/lib/Limit.java", &library(1));
    repository.commit("listed", "suite/ProblemList.txt", "Uses.java 1 generic-all\n");
    let bisect = |ends: &str| {
        lab.json(&format!(
            "bisect {ends} --rate 100% --jdk {} -exclude:suite/ProblemList.txt suite/Uses.java",
            jdk().display()
        ))
    };
    let answer = bisect("--good start");
    assert_eq!((text(&answer["commit"]["subject"]), &answer["builds"]), ("culprit", &0.into()), "{answer:#}");
    assert_eq!(bisect("--good culprit")["outcome"], "good_fails");
    assert_eq!(bisect("--good start --bad adds")["outcome"], "bad_passes");
}

#[test]
fn a_hunts_reproducer_finds_the_commit_that_brought_its_line() {
    let lab = Lab::new();
    let repository = Repository::new(&lab);
    let test = |body: &str| {
        format!("/* @test */ public class Weak {{ public static void main(String[] args) {{\n{body}\n}} }}")
    };
    repository.commit("sound", "suite/Weak.java", &test(""));
    let race = "var weak = new java.lang.ref.WeakReference<>(new Object());
        if (weak.get() == null) throw new AssertionError();";
    repository.commit("culprit", "suite/Weak.java", &test(race));
    repository.commit("moves", "suite/Weak.java", &test(&format!("// A comment.\n{race}")));
    let on_jdk = format!("--jdk {} suite/Weak.java", jdk().display());
    lab.write("gc.toml", r#"candidates = [{ condition = "disturb=gc" }]"#);
    assert_eq!(lab.jtfarm(&format!("hunt --no-default-candidates --candidates gc.toml {on_jdk}")).code, 0);
    let finished = lab.jtfarm(&format!("bisect --good sound --reproducer last {on_jdk}"));
    assert!(
        finished.code == 0 && finished.stdout.contains(" culprit\n  By Test"),
        "{}{}",
        finished.stdout,
        finished.stderr
    );
    assert!(finished.stdout.contains("It ran without the reproducer's disturbance"), "{}", finished.stdout);
}

#[test]
fn the_working_tree_is_compared_with_a_revision_that_lacks_the_test() {
    let lab = Lab::new();
    let repository = Repository::new(&lab);
    repository.commit("broken", "src/state", "bug");
    lab.write("src/state", "sound");
    lab.write("uncommitted", "");
    lab.test("New", "", &BODY.replace("turn() % 2 == 0", "true"));
    let before = repository.fingerprint();
    let answer = lab.json(&format!("compare --a HEAD {BUILD} suite/New.java"));
    assert_eq!(answer["verdict"], "a_fails_more", "{answer:#}");
    assert_eq!([&answer["cells"][0]["jdk"], &answer["cells"][1]["jdk"]], ["HEAD", "working-tree"]);
    assert_eq!((repository.builds(), repository.fingerprint()), (2, before));
}

#[test]
fn mistakes_are_named_before_anything_is_built() {
    let lab = Lab::new();
    let repository = Repository::new(&lab);
    repository.commit("typo", "src/state", "typo");
    for (line, message) in [
        ("bisect --good nonsense BUILD", "`nonsense` is no commit"),
        ("bisect --good=--all BUILD", "`--all` is no commit"),
        ("bisect --good HEAD BUILD", "are the same commit"),
        ("bisect --good start", "there is no build here"),
        ("bisect --good start --path elsewhere BUILD", "no commit of the range changes elsewhere"),
        ("bisect --good start -n 5 BUILD", "--budget or --duration"),
        ("bisect --good start --match ( BUILD", "regular expression"),
        ("bisect --good start --reproducer last BUILD", "no hunt of yours"),
        ("bisect BUILD", "--good and --bad"),
        ("compare --a nonsense BUILD", "no JDK, no build directory and no git revision"),
        ("compare --a HEAD BUILD", "have the same JDK and tests"),
    ] {
        let finished = lab.jtfarm(&format!("{} suite/Racy.java", line.replace("BUILD", BUILD)));
        assert!(finished.code == 2 && finished.stderr.contains(message), "{line}: {}", finished.stderr);
    }
    assert_eq!(repository.builds(), 0);
    let finished = lab.jtfarm(&format!("bisect --good start {BUILD} suite/Racy.java"));
    assert!(
        finished.code == 2 && finished.stderr.contains("(the bad end) does not build"),
        "{}",
        finished.stderr
    );
}
