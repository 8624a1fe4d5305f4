//! OpenJ9's crash output and its javacore files.

use jtfarm_model::FailureKind;

use super::Crash;
use crate::cause::Cause;
use crate::template::template;
use crate::text::{after, before, field, file_name, find, first_line, from_line_of, head};

const ASSERTION: &str = "** ASSERTION FAILED ** at ";
const JIT_ASSERTION: &str = "Assertion failed at ";
const FAULT: &str = " vmState=0x";
const ABORT: &str = "Processing dump event \"abort\"";

/// The first event in `output`, since writing the dumps often sets off more, and where it starts.
pub fn from_output(output: &str) -> Option<(usize, Crash<'static>)> {
    let events = [ASSERTION, JIT_ASSERTION, FAULT, ABORT].into_iter().filter_map(|marker| {
        let at = find(output, marker)?;
        let report = head(&output[at + marker.len()..], 16 * 1024);
        let cause = match marker {
            ASSERTION => assertion(report),
            // A test can print these words too, but not what the VM puts under them.
            JIT_ASSERTION => report.contains("VMState: 0x").then(|| assertion(report))?,
            FAULT => fault_on_console(head(from_line_of(output, at), 16 * 1024))?,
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
pub fn from_javacore(log: &str) -> Option<Crash<'_>> {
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
            fault(signal, field(log, "VM flags:"), field(log, " Module: "), field(log, " Symbol: "))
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

/// `report` starts with `path:line: expression`.
fn assertion(report: &str) -> Cause {
    let (place, expression) = first_line(report).split_once(": ").unwrap_or((first_line(report), ""));
    let file = before(file_name(place), ":");
    Cause::shared(FailureKind::OpenJ9, format!("OpenJ9 assertion {} ({file})", expression.trim()))
}

/// `report` starts with `Type=Segmentation error vmState=0x…`.
fn fault_on_console(report: &str) -> Option<Cause> {
    let (signal, state) = first_line(report).split_once("Type=")?.1.split_once(" vmState=")?;
    let word = |marker| field(report, marker).map(|rest| before(rest, " "));
    Some(fault(signal, Some(state), word("Module="), word("Symbol=")))
}

fn fault(signal: &str, state: Option<&str>, module: Option<&str>, symbol: Option<&str>) -> Cause {
    let state = state.and_then(hexadecimal).map(|state| format!(", vmState {:#010x}", state as u32));
    let place = [module.map(file_name), symbol].into_iter().flatten().map(|part| format!(", {part}"));
    let title =
        format!("OpenJ9 {}{}{}", template(signal), state.unwrap_or_default(), place.collect::<String>());
    Cause::shared(FailureKind::OpenJ9, title)
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(before(text.trim(), " ").trim_start_matches("0x"), 16).ok()
}

/// Dumps are named `javacore.DATE.TIME.PID.SEQUENCE.txt`.
fn pid_in_dump_name(text: &str) -> Option<i64> {
    field(text, "javacore.")?.split('.').nth(2)?.parse().ok()
}
