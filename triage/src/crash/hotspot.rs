//! HotSpot's error report: an hs_err file, or the head of one that the JVM prints.

use jtfarm_model::FailureKind;
use jtfarm_model::text::shorten;

use super::native_frame::{NativeFrame, c_library_function};
use super::{Crash, abort};
use crate::Version;
use crate::cause::Cause;
use crate::template::template;
use crate::text::{
    after, before, contains_any, field, file_name, find, first_line, from_line_of, number_after, rfind,
    starts_with_any,
};

const FATAL: &str = "# A fatal error has been detected by the Java Runtime Environment";
const NO_MEMORY: &str = "# There is insufficient memory for the Java Runtime Environment";
const PROVOKING_FLAGS: &[&str] = &[
    "-XX:ErrorHandlerTest",
    "-XX:CICrashAt",
    "-XX:+CrashOnOutOfMemoryError",
    "AbortVMOn",
    "-XX:HandshakeTimeout",
    "-XX:DiagnoseSyncOnValueBasedClasses=1",
];

pub fn from_log(log: &str, version: Version) -> Option<Crash<'_>> {
    let at = [FATAL, NO_MEMORY].into_iter().filter_map(|banner| find(log, banner)).min()?;
    let report = Report::read(&log[at..], stack_of(log), version);
    let command_line = field(log, "\nCommand Line: ");
    let provoked = command_line.is_some_and(|line| contains_any(line, PROVOKING_FLAGS))
        || report.stack.iter().any(|line| line.contains("VMError::controlled_crash"));
    Some(Crash { pid: report.pid(), command_line, provoked, ..Crash::new(report.cause()) })
}

/// The last report in `output`, and where it starts.
pub fn from_output(output: &str, version: Version) -> Option<(usize, Crash<'static>)> {
    let at = [FATAL, NO_MEMORY].into_iter().filter_map(|banner| rfind(output, banner)).max()?;
    // With -XX:+ErrorFileToStdout the whole log is here.
    let report = Report::read(&output[at..], stack_of(&output[at..]), version);
    let quoted = !from_line_of(output, at).starts_with('#');
    Some((at, Crash { pid: report.pid(), quoted, ..Crash::new(report.cause()) }))
}

/// The lines of the native frames, and after them those of the Java frames.
fn stack_of(log: &str) -> Vec<&str> {
    ["\nNative frames: ", "\nJava frames: "]
        .into_iter()
        .filter_map(|heading| after(log, heading))
        .flat_map(|rest| rest.lines().skip(1).take_while(|line| !line.trim().is_empty()).take(40))
        .collect()
}

struct Report<'a> {
    /// The lines that start with `#`, without it. The first is the banner.
    header: Vec<&'a str>,
    stack: Vec<&'a str>,
    version: Version,
}

impl<'a> Report<'a> {
    fn read(text: &'a str, stack: Vec<&'a str>, version: Version) -> Self {
        // Other threads may print in between, and a parent may put a prefix on every line.
        let lines = text.lines().take(60).take_while(|line| !line.starts_with("-----"));
        let header =
            lines.filter_map(|line| Some(line.split_once('#')?.1.trim())).filter(|line| !line.is_empty());
        Self { header: header.collect(), stack, version }
    }

    fn pid(&self) -> Option<i64> {
        self.header
            .iter()
            .find_map(|line| number_after(line, ", pid=").or_else(|| number_after(line, "hs_err_pid")))
    }

    fn line(&self, index: usize) -> &'a str {
        self.header.get(index).copied().unwrap_or("")
    }

    fn frames(&self) -> impl Iterator<Item = NativeFrame<'a>> {
        self.stack.iter().filter_map(|line| NativeFrame::parse(line)).filter(|frame| !frame.reports_errors())
    }

    fn problematic_frame(&self) -> Option<NativeFrame<'a>> {
        NativeFrame::parse(
            self.header.iter().skip_while(|line| !line.starts_with("Problematic frame")).nth(1)?,
        )
    }

    /// Whether the report ends before it has said what went wrong.
    fn is_cut_short(&self) -> bool {
        let has_versions = self.header.iter().any(|line| line.starts_with("JRE version"));
        // Where a parent quotes the report, its closing bracket follows the last line.
        let has_message = self.line(2).contains(char::is_alphabetic);
        !(has_versions || has_message && self.line(1).contains("Error"))
    }

    fn cause(&self) -> Cause {
        let what = self.line(1);
        let cause = if self.line(0).contains("insufficient memory") {
            let is_told = self.version == Version::First || what.contains(char::is_alphabetic);
            if is_told { out_of_memory(what) } else { abort::cut_short() }
        } else if starts_with_any(what, &["SIG", "EXCEPTION_"]) {
            self.signal(what)
        } else if self.version == Version::Current && self.is_cut_short() {
            let place = Some(source_file(what)).filter(|file| !file.is_empty());
            abort::cut_short().and(place)
        } else {
            self.internal_error(what)
        };
        let is_advice = |line: &&str| {
            starts_with_any(line, &["Core dump", "No core", "CreateCore", "If you", "Possible"])
        };
        let header = self.header.iter().copied().skip(1).take_while(|line| !is_advice(line));
        cause.shown_by_lines(header.take(8)).shown_by_lines(self.stack.iter().copied().take(14))
    }

    fn internal_error(&self, what: &str) -> Cause {
        let file = source_file(what);
        let message = Some(self.line(2)).filter(|line| !line.starts_with("JRE version")).unwrap_or("");
        if contains_any(message, &["CodeCache is full", "Out of space in CodeCache", "CodeCache: no room"]) {
            return Cause::full_code_cache();
        }
        // The message is left out, as it may hold names; but `assert(false)` has nothing else.
        let check = match message.split_once(") failed") {
            Some((check, _)) if !["(false", "(0"].iter().any(|always| check.ends_with(always)) => {
                format!("{check})")
            }
            _ => template(message),
        };
        let printed =
            || self.version.if_current(|| self.problematic_frame().filter(|it| !it.reports_errors()));
        let function =
            self.frames().next().or_else(printed).and_then(|frame| frame.symbol).unwrap_or_default();
        let headline = if message.is_empty() { "Internal Error".to_owned() } else { headline(message) };
        let place =
            [file, &function].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
        let title = if place.is_empty() { headline } else { format!("{headline} ({place})") };
        Cause::shared(FailureKind::VmError, file).and([check, function]).titled(title)
    }

    fn signal(&self, what: &str) -> Cause {
        let signal = before(what, " ");
        // The sender is `kill`, or from JDK 26 on the handler of a handshake's or a safepoint's timeout.
        let sender = after(what, "(sent by ").map(|rest| before(rest, ")"));
        if let Some(sender) = sender.filter(|&sender| sender == "kill" || self.version == Version::Current) {
            // Where the thread happened to be says nothing.
            return Cause::local(FailureKind::Signal, format!("{signal} sent by {sender}"));
        }
        let Some(top) = self.problematic_frame().or_else(|| self.frames().next()) else {
            return Cause::local(FailureKind::Signal, format!("{signal} in an unknown frame"));
        };
        let callers = |count| {
            let mut names = Vec::new();
            let frames = self.frames().filter(|frame| !frame.is_plumbing() && !frame.is_in_c_library());
            // The Java frames repeat some of the native ones.
            for name in frames.filter_map(|frame| frame.symbol) {
                if names.len() < count && !names.contains(&name) {
                    names.push(name);
                }
            }
            names
        };
        let (place, callers, across_tests) = match &top.symbol {
            // Unrelated bugs all crash in memcpy.
            Some(symbol) if top.is_in_c_library() => {
                let callers = callers(1);
                let has_caller = !callers.is_empty();
                let function = match self.version {
                    Version::First => before(symbol.trim_start_matches('_'), "_"),
                    Version::Current => c_library_function(symbol),
                };
                (function, callers, has_caller)
            }
            Some(symbol) => (symbol.as_str(), Vec::new(), true),
            None => (top.library.unwrap_or("unknown code"), callers(2), false),
        };
        let key = format!("{signal} in {} {place}", top.kind);
        let title = callers.first().map_or(key.clone(), |caller| format!("{key}, under {caller}"));
        Cause { across_tests, ..Cause::shared(FailureKind::Signal, key).and(callers).titled(title) }
    }
}

/// `a.cpp` from `Internal Error (/src/a.cpp:12), pid=1, tid=2`.
fn source_file(what: &str) -> &str {
    after(what, "(").map_or("", |place| before(before(file_name(before(place, ")")), ":"), ","))
}

/// An assert's expression as it is written, and the template of the rest.
fn headline(message: &str) -> String {
    let line = match message.split_once(") failed") {
        Some((check, detail)) => format!("{check}) failed{}", template(detail)),
        None => template(message),
    };
    shorten(&line, 130)
}

/// `Native memory allocation (malloc) failed to allocate 8 bytes`, then `for PURPOSE` or, in later
/// versions, `. Error detail: PURPOSE`.
fn out_of_memory(what: &str) -> Cause {
    if what.contains("CodeCache") {
        return Cause::full_code_cache();
    }
    let key = match what.strip_prefix("Native memory allocation (") {
        Some(rest) => {
            let purpose = after(rest, "Error detail: ").or_else(|| after(rest, " bytes for ")).unwrap_or("");
            let purpose = template(first_line(purpose).trim_end_matches('.'));
            format!("{} failed{}{purpose}", before(rest, ")"), if purpose.is_empty() { "" } else { " for " })
        }
        None => template(what),
    };
    Cause::shared(FailureKind::NativeOutOfMemory, &key).titled(format!("Out of native memory: {key}"))
}
