//! HotSpot's IR test framework, whose own exceptions only point to the output.

use std::collections::BTreeSet;

use jtfarm_model::FailureKind;

use super::{Trace, exception};
use crate::cause::{Cause, first_and_more};
use crate::text::{after, before, find, from_line_of, head, number_after};
use crate::{FailedRun, child, start_up};

const PACKAGE: &str = "compiler.lib.ir_framework.";

pub fn cause(run: &FailedRun, thrown: &Trace) -> Option<Cause> {
    if !thrown.root().class.starts_with(PACKAGE) {
        return None;
    }
    [run.stderr, run.stdout]
        .into_iter()
        .find_map(failed_rules)
        .or_else(|| thrown_in_test_vm(run.stderr))
        .or_else(|| start_up::anywhere_in(run.stderr).map(child::at_start_up))
}

fn failed_rules(output: &str) -> Option<Cause> {
    let report = from_line_of(output, find(output, "Failed IR Rules")?);
    let mut rules = BTreeSet::new();
    let mut shown = Vec::new();
    let mut method = None;
    for line in report.lines() {
        if let Some(signature) = line.split_once(" Method \"").filter(|(bullet, _)| bullet.len() < 8) {
            method = Some(method_name(before(signature.1, "\"")));
        } else if let (Some(method), true) = (&method, line.trim_start().starts_with("* ")) {
            match number_after(line, "* @IR rule ") {
                Some(rule) => rules.insert(format!("IR rule {rule} of {method} failed")),
                None if line.contains("not compiled") => rules.insert(format!("{method} was not compiled")),
                None => continue,
            };
        } else if !line.contains("Failed comparison") {
            continue;
        }
        shown.push(line);
    }
    let title = first_and_more(rules.first()?, rules.len());
    Some(Cause::local(FailureKind::IrRule, "").titled(title).and(rules).shown_by_lines(shown))
}

/// `Class.method` from `public void a.Class.method(int)` or, in later JDKs, `a.Class::method`.
fn method_name(signature: &str) -> String {
    let qualified = before(head(signature, 400), "(").rsplit(' ').next().unwrap_or("").replace("::", ".");
    let start = qualified.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1);
    qualified[start..].to_owned()
}

/// The first exception that a test method threw. The framework quotes it as the cause of its own.
fn thrown_in_test_vm(stderr: &str) -> Option<Cause> {
    let quoted = after(stderr, "Error Output")?;
    let trace = Trace::starting(after(quoted, "\nCaused by: ")?)?;
    Some(exception::cause(&trace))
}
