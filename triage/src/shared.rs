//! Causes that lie outside the test that met them: in its environment, or in code that tests share.
//!
//! Only the one run is looked at, so that its id does not depend on what else has failed.

use jtfarm_model::{FailureKind, test_stem};

use crate::cause::Cause;
use crate::java::{Frame, Origin, Throwable, Trace, exception};
use crate::template::{says_nothing, template};
use crate::text::{after, before, contains_any, file_name, head, starts_with_any};
use crate::{FailedRun, Version};

/// What the system says when the machine lacks something, whichever call met that.
const LACKS_OF_A_MACHINE: &[&str] = &[
    "No space left on device",
    "Disk quota exceeded",
    "Read-only file system",
    "Too many open files",
    "Cannot allocate memory",
    "unable to create native thread",
    "unable to create new native thread",
    "Network is unreachable",
    "No route to host",
    "Can't connect to X11 window server",
    "Fontconfig head is null",
    "transport error 202: connect failed",
    "transport error 202: bind failed",
];
/// How jtreg starts to say that its own set-up is at fault.
const LACKS_OF_THE_HARNESS: &[&str] = &[
    "Can't find library: ",
    "Cannot get VM for test",
    "Error invoking program",
    "JUnit not available",
    "No JUnit driver",
    "TestNG not available",
];
const NOT_LOADED: &str = "Can't load test: java.lang.ClassNotFoundException: ";
/// Classes whose frames only compare what a test has given them.
const ASSERTION_CLASSES: &[&str] = &[
    "Assert",
    "OutputAnalyzer",
    "org.testng.",
    "junit.",
    "org.opentest4j.",
    "org.hamcrest.",
    "compiler.lib.",
];

/// The cause behind a trace, which groups across tests if it is none of this test's own.
pub fn exception(trace: &Trace, test: &str, version: Version) -> Cause {
    let own = exception::cause(trace);
    if own.across_tests {
        return own;
    }
    match version.if_current(|| of_environment(trace).or_else(|| in_shared_code(trace, test))) {
        Some(shared) => Cause { lines: own.lines, ..shared },
        None => own,
    }
}

/// An error of jtreg's that any test would have met.
pub fn harness_error(run: &FailedRun, kind: FailureKind, reason: &str) -> Option<Cause> {
    // jtreg says this of every test if the compiler has put its classes elsewhere.
    if reason.strip_prefix(NOT_LOADED) == Some(test_stem(run.test)) {
        return Some(Cause::shared(kind, format!("{NOT_LOADED}<the test's class>")).shown_by(run.status));
    }
    let of_harness =
        || contains_any(reason, LACKS_OF_THE_HARNESS).then(|| Cause::shared(kind, template(reason)));
    lack_of_machine(reason).or_else(of_harness).map(|cause| cause.shown_by(run.status))
}

pub fn lack_of_machine(message: &str) -> Option<Cause> {
    let message = head(message, 4096);
    // A check can quote these words as what it wanted to see.
    let is_quoted = contains_any(message, &["Expected", " expected", "missing from"]);
    let lack = LACKS_OF_A_MACHINE.iter().find(|lack| message.contains(*lack) && !is_quoted)?;
    Some(Cause::shared(FailureKind::Exception, lack.replace("new native", "native")))
}

fn of_environment(trace: &Trace) -> Option<Cause> {
    let root = trace.root();
    if let Some(cause) = lack_of_machine(root.message) {
        let title = format!("{}: {}", root.name(), cause.title);
        return Some(cause.titled(title));
    }
    let headline = || exception::headline(root, &exception::message_template(root));
    let program = trace.outwards().find_map(|it| after(it.message, "Cannot run program \""));
    let mut in_the_jdk =
        root.frames.iter().take_while(|it| matches!(it.origin(), Origin::Jdk | Origin::Plumbing));
    let key = match (root.name(), program) {
        (_, Some(program)) => {
            // `error=2, No such file`, or in later JDKs `error: 2 (No such file)`.
            let mut parts = root.message.trim_end_matches([')', ' ']).rsplit([':', ',', '(']);
            let why = parts.next().unwrap_or_default();
            format!("Cannot run program {}: {}", template(file_name(before(program, "\""))), template(why))
        }
        // The message names whichever host, call or class came first.
        ("UnknownHostException" | "HeadlessException" | "UnsupportedClassVersionError", _) => {
            root.name().to_owned()
        }
        // Unrelated tests have classes of one name in the unnamed package.
        ("ClassNotFoundException" | "NoClassDefFoundError", _) if root.message.contains(['.', '/']) => {
            headline()
        }
        ("NoSuchMethodError", _) if before(root.message, "(").matches('.').count() > 1 => headline(),
        _ if exception::strikes_anywhere(root) => return None,
        _ => {
            let initializer = in_the_jdk.find(|frame| frame.method == "<clinit>")?;
            format!("{} in {}", headline(), initializer.short_name())
        }
    };
    Some(Cause::shared(FailureKind::Exception, key))
}

/// An exception that code from another file than the test's has thrown, or got from the JDK.
fn in_shared_code(trace: &Trace, test: &str) -> Option<Cause> {
    let root = trace.root();
    let mut frames = root.frames.iter().filter(|it| matches!(it.origin(), Origin::Test | Origin::Library));
    let thrower = frames.clone().next()?;
    let site = frames.find(|frame| !contains_any(frame.class, ASSERTION_CLASSES))?;
    if test.is_empty() || is_in_file_of(site, test) || exception::strikes_anywhere(root) {
        return None;
    }
    let message = exception::message_template(root);
    // A shared check fails for as many reasons as it has callers, unless it checks what they all need.
    let is_check = thrower != site || is_named_as_check(site) || message.contains("<value>");
    let is_blank = says_nothing(&message) || crate::stock_ending::is_stock(&message, test);
    if (is_check && !tells_of_a_lack(&message)) || (is_blank && is_verdict(root)) {
        return None;
    }
    let in_jdk = root.frames.first().filter(|frame| is_blank && frame.origin() == Origin::Jdk);
    let cause = Cause::shared(FailureKind::Exception, root.class)
        .titled(format!("{} in {}", exception::headline(root, &message), site.short_name()))
        .and([message, site.name()])
        .and(site.line.filter(|_| is_blank).map(|line| line.to_string()))
        .and(in_jdk.map(Frame::name));
    Some(cause)
}

fn is_in_file_of(frame: &Frame, test: &str) -> bool {
    let outer_class = before(frame.class.rsplit('.').next().unwrap_or_default(), "$");
    [before(frame.file, "."), outer_class].contains(&test_stem(test))
}

fn is_named_as_check(frame: &Frame) -> bool {
    const VERBS: &[&str] = &[
        "check", "verify", "validate", "should", "must", "expect", "compare", "equal", "wait", "await",
        "report", "complain",
    ];
    let starts_with_word = |verb: &&str| {
        let rest = frame.method.trim_start_matches("lambda$").strip_prefix(verb);
        rest.is_some_and(|rest| !rest.trim_start_matches('s').starts_with(char::is_lowercase))
    };
    frame.is_check() || VERBS.iter().any(starts_with_word) || contains_any(frame.method, &["Check", "Verify"])
}

fn tells_of_a_lack(message: &str) -> bool {
    const WORDS: &[&str] = &[
        "not installed",
        "not available",
        "unavailable",
        "not supported",
        "not set",
        "not on the path",
        "not running",
    ];
    contains_any(&message.to_ascii_lowercase(), WORDS)
}

/// Whether tests throw its type to say that they have failed, so that the type tells nothing.
fn is_verdict(throwable: &Throwable) -> bool {
    matches!(throwable.name(), "Throwable" | "Exception" | "RuntimeException" | "Error" | "TimeoutException")
        || starts_with_any(throwable.name(), &["Assert", "Test", "Fail"])
}
