//! The cause behind one stack trace.

use jtfarm_model::FailureKind;

use super::{Frame, Origin, Throwable, Trace};
use crate::cause::Cause;
use crate::template::{assertion_template, says_nothing, template};
use crate::text::{after, before, contains_any, file_name, starts_with_any};

pub fn cause(trace: &Trace) -> Cause {
    match trace.outwards().find_map(of_the_vm).or_else(|| of_the_recording_reader(trace)) {
        Some(cause) => with_lines(cause, trace),
        None => described(trace, trace.root().message),
    }
}

/// The root cause by its type, `message` and place.
pub fn described(trace: &Trace, message: &str) -> Cause {
    let root = trace.root();
    let message = message_template(&Throwable { message, frames: Vec::new(), ..*root });
    // Lines move between versions of a test, so they count only when nothing else tells checks apart.
    let needs_lines = says_nothing(&message);
    let places = site(trace).into_iter().map(|frame| match frame.line {
        Some(line) if needs_lines && frame.origin() == Origin::Test => format!("{}:{line}", frame.name()),
        _ => frame.name(),
    });
    let thrower = root.frames.first().filter(|frame| needs_lines && frame.origin() == Origin::Jdk);
    let cause = Cause::local(FailureKind::Exception, root.class)
        .titled(format!("{}{}", headline(root, &message), place(trace)))
        .and([&message])
        .and(thrower.filter(|_| !strikes_anywhere(root)).map(Frame::name))
        .and(places);
    with_lines(cause, trace)
}

pub fn message_template(throwable: &Throwable) -> String {
    match throwable.name() {
        "UnknownHostException" => String::new(),
        // Which of these a full heap gives depends on the collector and the compiler.
        "OutOfMemoryError" if starts_with_any(throwable.message, &["Java heap space", "GC overhead"]) => {
            "Java heap space".to_owned()
        }
        _ => assertion_template(throwable.message),
    }
}

/// ` in Class.method`, for a title.
pub fn place(trace: &Trace) -> String {
    site(trace).last().map(|frame| format!(" in {}", frame.short_name())).unwrap_or_default()
}

/// An error that is about the JVM's set-up, whichever test met it.
pub fn of_the_vm(throwable: &Throwable) -> Option<Cause> {
    let message = throwable.message;
    if throwable.class.ends_with("Error") && message.contains("Out of space in CodeCache") {
        return Some(Cause::full_code_cache());
    }
    if throwable.name() != "UnsatisfiedLinkError" {
        return None;
    }
    let file = match message.split_once(": cannot open shared object file") {
        Some((start, _)) => start.rsplit(' ').next(),
        None => message.strip_prefix("Can't load library: "),
    };
    let from_file = file.map(|file| before(file_name(file).trim_start_matches("lib"), ".so"));
    from_file.or_else(|| Some(before(message.strip_prefix("no ")?, " in "))).map(Cause::missing_library)
}

/// The JDK's JFR parser gave up on a recording.
fn of_the_recording_reader(trace: &Trace) -> Option<Cause> {
    let root = trace.root();
    let frame = root
        .frames
        .iter()
        .find(|frame| !starts_with_any(frame.class, &["java.", "sun.", "jdk.internal."]))?;
    let in_parser = frame.class.starts_with("jdk.jfr.internal.")
        && contains_any(
            frame.class,
            &["Parser", "ChunkHeader", "RecordingInput", "ConstantMap", "MetadataReader"],
        );
    if !in_parser || strikes_anywhere(root) {
        return None;
    }
    let pool = trace.outwards().find_map(|wrapper| after(wrapper.message, "constant pool type "));
    let pool = pool.map(|pool| format!(", pool {}", template(before(pool, " ")))).unwrap_or_default();
    let words: Vec<_> =
        root.message.split(' ').filter(|word| !word.contains(".jfr") || word.contains("jdk.")).collect();
    let headline = headline(root, &template(&words.join(" ")));
    Some(Cause::shared(FailureKind::Jfr, format!("JFR reader: {headline} in {}{pool}", frame.short_name())))
}

/// The first frame of the test's code, and its callers for as long as it is an assertion helper.
/// A cause thrown on a pool's thread may have none, and then its wrapper's serves.
fn site<'a>(trace: &Trace<'a>) -> Vec<Frame<'a>> {
    if strikes_anywhere(trace.root()) {
        return Vec::new();
    }
    for throwable in trace.outwards() {
        let own: Vec<_> =
            throwable.frames.iter().filter(|frame| frame.origin() == Origin::Test).take(4).collect();
        if !own.is_empty() {
            let helpers = own.iter().take_while(|frame| frame.is_check()).count();
            return own.into_iter().take(helpers + 1).copied().collect();
        }
    }
    let is_telling = |frame: &&Frame| frame.origin() != Origin::Plumbing && !frame.is_check();
    trace.root().frames.iter().find(is_telling).copied().into_iter().collect()
}

/// Where memory or stack runs out is chance.
pub fn strikes_anywhere(throwable: &Throwable) -> bool {
    matches!(throwable.name(), "OutOfMemoryError" | "StackOverflowError")
}

pub fn headline(throwable: &Throwable, message: &str) -> String {
    let separator = if message.is_empty() { "" } else { ": " };
    format!("{}{separator}{message}", throwable.name())
}

fn with_lines(cause: Cause, trace: &Trace) -> Cause {
    let is_telling = |line: &&str| Frame::parse(line).is_none_or(|frame| frame.origin() != Origin::Plumbing);
    trace.outwards().enumerate().fold(cause, |cause, (depth, throwable)| {
        let most = if depth == 0 { 16 } else { 4 };
        cause.shown_by_lines(throwable.raw.lines().filter(is_telling).take(most))
    })
}
