//! What jtreg's `-verbose` prints of a test.

use jtfarm_jtreg::command_line::{Detail, Verbose};
use jtfarm_jtreg::jtr::{Jtr, Section};
use jtfarm_jtreg::status::{Status, StatusKind};
use jtfarm_model::text::printable_lines;

const RULE: &str = "--------------------------------------------------";

fn detail(verbose: Verbose, status: &Status) -> Detail {
    match status.verdict {
        StatusKind::Passed => verbose.passed,
        StatusKind::Failed => verbose.failed,
        StatusKind::Error => verbose.errors,
        StatusKind::NotRun => Detail::None,
    }
}

/// Whether more is printed of a test than its status.
pub fn needs_result_file(verbose: Verbose, status: &Status) -> bool {
    match detail(verbose, status) {
        Detail::None => false,
        Detail::Full => true,
        _ => verbose.time,
    }
}

/// `seconds` is the time of the whole run. The result is empty where nothing is to be printed.
pub fn verbose(verbose: Verbose, name: &str, status: &Status, seconds: f64, jtr: Option<&Jtr>) -> String {
    let actions =
        || jtr.iter().flat_map(|jtr| &jtr.sections).filter(|section| section.name != "script_messages");
    let mut times = String::new();
    if verbose.time {
        times.extend(actions().filter_map(|it| Some(format!("  {}: {} seconds\n", it.name, elapsed(it)?))));
        if times.is_empty() {
            times = format!("  all actions: {seconds:.3} seconds\n");
        }
    }
    let text = match detail(verbose, status) {
        Detail::None => String::new(),
        Detail::Default => format!("{times}runner finished test: {name}\n{status}"),
        Detail::Summary => match status.verdict {
            StatusKind::Passed => format!("Passed: {name}\n{times}"),
            StatusKind::Failed => format!("FAILED: {name}\n{times}"),
            _ => format!("Error:  {name}\n{times}"),
        },
        Detail::Brief => format!("TEST: {name}\n{times}TEST RESULT: {status}\n{RULE}"),
        Detail::Full => {
            let jdk =
                jtr.and_then(|jtr| jtr.properties.get("testJDK")).map(|jdk| format!("TEST JDK: {jdk}\n"));
            let body = match jtr {
                Some(_) => actions().map(action).collect(),
                None => "\njtfarm has not kept its output.\n".to_owned(),
            };
            format!("TEST: {name}\n{}{body}\nTEST RESULT: {status}\n{RULE}", jdk.unwrap_or_default())
        }
    };
    printable_lines(&text)
}

/// Only jtreg times each action.
fn elapsed(section: &Section) -> Option<&str> {
    section.message("elapsed time (seconds): ")
}

fn action(section: &Section) -> String {
    let status = section.status.as_ref().map(ToString::to_string).unwrap_or_default();
    let mut text = format!("\nACTION: {} -- {status}\n", section.name);
    text.extend(section.message("reason: ").map(|reason| format!("REASON: {reason}\n")));
    text.extend(elapsed(section).map(|seconds| format!("TIME:   {seconds} seconds\n")));
    for (name, output) in &section.streams {
        let heading = match name.as_str() {
            "System.out" => "STDOUT",
            "System.err" => "STDERR",
            name => name,
        };
        let end = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
        text += &format!("{heading}:\n{output}{end}");
    }
    text
}
