//! javac's diagnostics.

use jtfarm_model::FailureKind;

use crate::FailedRun;
use crate::cause::Cause;
use crate::java::{Trace, exception};
use crate::template::template;
use crate::text::{after, before, file_name, lines_at};

/// The first error, since those after it often only follow from it.
pub fn cause(run: &FailedRun) -> Option<Cause> {
    [run.stderr, run.stdout]
        .into_iter()
        .find_map(|output| first_error(output).or_else(|| compiler_bug(output)))
}

fn first_error(output: &str) -> Option<Cause> {
    let (at, (place, message)) = lines_at(output).find_map(|(at, line)| Some((at, split_error(line)?)))?;
    if message.starts_with("warnings found and -Werror") {
        let warning = lines_at(output).find_map(|(at, line)| Some((at, line.split_once(": warning: ")?)));
        if let Some((at, (place, message))) = warning {
            return Some(diagnostic(place, message, &output[at..]));
        }
    }
    Some(diagnostic(place, message, &output[at..]))
}

/// The place and the message; the third form is that of `-XDrawDiagnostics`.
fn split_error(line: &str) -> Option<(&str, &str)> {
    let unplaced = || Some(("", line.strip_prefix("error: ")?));
    line.split_once(": error: ").or_else(unplaced).or_else(|| line.split_once(": compiler.err."))
}

fn diagnostic(place: &str, message: &str, report: &str) -> Cause {
    let file = before(file_name(place), ":");
    // The source line, a caret under it, and then any details.
    let rest: Vec<_> =
        report.lines().skip(1).take(4).take_while(|line| split_error(line).is_none()).collect();
    let symbol = rest.iter().find_map(|line| line.trim_start().strip_prefix("symbol:")).map(template);
    let mut title = template(message);
    if !file.is_empty() {
        title = format!("{file}: {title}");
    }
    let cause = match symbol {
        Some(symbol) => Cause::shared(FailureKind::CompileError, format!("{title}: {symbol}")),
        None => {
            // Many files are called Test.java, and the source line tells their errors apart.
            let quotes_source = rest.get(1).is_some_and(|line| line.trim() == "^");
            Cause::shared(FailureKind::CompileError, title).and(quotes_source.then(|| rest[0].trim()))
        }
    };
    cause.shown_by_lines(report.lines().take(12))
}

fn compiler_bug(output: &str) -> Option<Cause> {
    let report = ["An exception has occurred in the compiler", "The system is out of resources"]
        .into_iter()
        .find_map(|marker| after(output, marker))?;
    let cause = exception::cause(&Trace::first_in(report)?);
    let title = format!("javac threw {}", cause.title);
    Some(Cause { kind: FailureKind::CompileError, across_tests: true, ..cause.titled(title) })
}
