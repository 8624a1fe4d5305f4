//! OpenJ9's crash output and its javacore files.

use jtfarm_model::FailureKind;

use super::Crash;
use crate::Version;
use crate::cause::Cause;
use crate::java::{Throwable, Trace, exception};
use crate::template::template;
use crate::text::{after, before, field, file_name, find, first_line, from_line_of, head, starts_with_any};

const ASSERTION: &str = "** ASSERTION FAILED ** at ";
const JIT_ASSERTION: &str = "Assertion failed at ";
const FAULT: &str = " vmState=0x";
const ABORT: &str = "Processing dump event \"abort\"";
const MOST_FRAMES: usize = 64;

/// The first event in `output`, since writing the dumps often sets off more, and where it starts.
pub fn from_output(output: &str, version: Version) -> Option<(usize, Crash<'static>)> {
    let events = [ASSERTION, JIT_ASSERTION, FAULT, ABORT].into_iter().filter_map(|marker| {
        let at = find(output, marker)?;
        let report = head(&output[at + marker.len()..], 16 * 1024);
        let cause = match marker {
            ASSERTION => assertion(report),
            // A test can print these words too, but not what the VM puts under them.
            JIT_ASSERTION => report.contains("VMState: 0x").then(|| assertion(report))?,
            FAULT => fault_on_console(head(from_line_of(output, at), 16 * 1024), version)?,
            _ => Cause::shared(FailureKind::OpenJ9, "abort").titled("OpenJ9 abort"),
        };
        Some((at, cause))
    });
    let (at, cause) = events.min_by_key(|(at, _)| *at)?;
    let report = from_line_of(output, at);
    let is_registers = |line: &&str| line.starts_with("xmm") || line.matches("=0").count() > 2;
    let cause = cause.shown_by_lines(report.lines().take(200).filter(|line| !is_registers(line)).take(24));
    Some((at, Crash { pid: pid_in_dump_name(report), ..Crash::new(cause) }))
}

/// A javacore is also written on request and for an `OutOfMemoryError`; those are no crashes.
pub fn from_javacore(log: &str, version: Version) -> Option<Crash<'_>> {
    let event = before(after(field(log, "1TISIGINFO")?, "\"")?, "\"");
    let cause = match event {
        "gpf" => {
            let signal = match field(log, " Signal_Number: ").and_then(hexadecimal) {
                Some(4) => "Illegal instruction",
                Some(7) => "Bus error",
                Some(8) => "Floating point error",
                Some(11) => "Segmentation error",
                _ => "Fault",
            };
            let thread = after(log, "1XMCURTHDINFO").map_or("", |rest| before(rest, "\n1XMTHDINFO"));
            let stack = thread.lines().filter_map(|line| line.strip_prefix("4XENATIVESTACK"));
            let place = Place {
                module: field(log, " Module: "),
                symbol: field(log, " Symbol: "),
                compiled_method: field(log, " Compiled method: "),
                backtrace: stack.take(MOST_FRAMES).collect(),
            };
            fault(signal, field(log, "VM flags:"), &place, version)
        }
        "traceassert" | "abort" => match after(log, ASSERTION) {
            Some(report) => assertion(report),
            None => Cause::shared(FailureKind::OpenJ9, event).titled(format!("OpenJ9 {event}")),
        },
        _ => return None,
    };
    let shown = log.lines().filter(|line| line.starts_with("1TISIGINFO") || line.starts_with("1XH"));
    let cause = cause.shown_by_lines(shown);
    Some(Crash { pid: pid_in_dump_name(log), command_line: field(log, "1CICMDLINE"), ..Crash::new(cause) })
}

/// The exception, such as an `OutOfMemoryError`, for which a javacore was written.
pub fn exception_in_javacore(log: &str) -> Option<Cause> {
    let line = field(log, "1TISIGINFO")?;
    let mut quoted = line.split('"').skip(1).step_by(2);
    let (event, class) = (quoted.next()?, quoted.next()?.replace('/', "."));
    if !["systhrow", "throw", "uncaught"].contains(&event) {
        return None;
    }
    let header = format!("{class}: {}", quoted.next().unwrap_or(""));
    Some(exception::cause(&Trace::of(Throwable::from_header(&header))).shown_by(line))
}

/// `report` starts with `path:line: expression`.
fn assertion(report: &str) -> Cause {
    let (place, expression) = first_line(report).split_once(": ").unwrap_or((first_line(report), ""));
    let file = before(file_name(place), ":");
    Cause::shared(FailureKind::OpenJ9, format!("OpenJ9 assertion {} ({file})", expression.trim()))
}

/// `report` starts with `Type=Segmentation error vmState=0x…`.
fn fault_on_console(report: &str, version: Version) -> Option<Cause> {
    let (signal, state) = first_line(report).split_once("Type=")?.1.split_once(" vmState=")?;
    // Writing the dumps can fault too, and what that prints is not about the first fault.
    let report = version.if_current(|| Some(before(report, "Unhandled exception"))).unwrap_or(report);
    let word = |marker| field(report, marker).map(|rest| before(rest, " "));
    let backtrace = after(report, " Stack Backtrace ").unwrap_or("").lines().skip(1);
    let place = Place {
        module: word("Module="),
        symbol: word("Symbol="),
        compiled_method: word("Compiled_method="),
        backtrace: backtrace.take_while(|line| line.contains("(0x")).take(MOST_FRAMES).collect(),
    };
    Some(fault(signal, Some(state), &place, version))
}

/// What a report says of the code that faulted.
struct Place<'a> {
    module: Option<&'a str>,
    /// It is there only if the module exports it.
    symbol: Option<&'a str>,
    compiled_method: Option<&'a str>,
    /// Lines such as `name+0x18 (0x00007F00 [libj9vm29.so+0x84cd8])`, where the name may be missing.
    backtrace: Vec<&'a str>,
}

impl Place<'_> {
    /// The function that faulted, or else the nearest caller that has a name.
    fn function(&self) -> Option<String> {
        const HANDLERS: &[&str] = &["mainSynchSignalHandler", "masterSynchSignalHandler"];
        if let Some(method) = self.compiled_method {
            let method = before(method, "(");
            let method = if method.contains("$$Lambda") { template(method) } else { method.to_owned() };
            return Some(format!("compiled {}", method.replace('/', ".")));
        }
        if let Some(symbol) = self.symbol {
            return Some(symbol.to_owned());
        }
        // A backtrace that was made in the signal's handler starts with that, and with the C library's frame.
        let handler = self.backtrace.iter().position(|line| starts_with_any(line.trim_start(), HANDLERS));
        let frames = self.backtrace.iter().skip(handler.map_or(0, |index| index + 2));
        let names = frames.map(|line| before(before(line, "(0x"), "+0x").split_whitespace().last());
        let (depth, name) = names.enumerate().find_map(|(depth, name)| Some((depth, name?)))?;
        Some(if depth == 0 { name.to_owned() } else { format!("under {name}") })
    }
}

fn fault(signal: &str, state: Option<&str>, place: &Place, version: Version) -> Cause {
    let function = match version {
        Version::First => place.symbol.map(str::to_owned),
        Version::Current => place.function(),
    };
    let state = state.and_then(hexadecimal).map(|state| format!(", vmState {:#010x}", state as u32));
    let parts = [place.module.map(file_name), function.as_deref()].into_iter().flatten();
    let parts: String = parts.flat_map(|part| [", ", part]).collect();
    Cause::shared(
        FailureKind::OpenJ9,
        format!("OpenJ9 {}{}{parts}", template(signal), state.unwrap_or_default()),
    )
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(before(text.trim(), " ").trim_start_matches("0x"), 16).ok()
}

/// Dumps are named `javacore.DATE.TIME.PID.SEQUENCE.txt`.
fn pid_in_dump_name(text: &str) -> Option<i64> {
    field(text, "javacore.")?.split('.').nth(2)?.parse().ok()
}
