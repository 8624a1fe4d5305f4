//! Single failures.

use jtfarm_model::text::{printable, shorten};
use jtfarm_model::{ARM, FailureReport, Signature};
use jtfarm_report::rerun::{FIRST_BUILD, is_on_baseline_build};

/// One line, for a failure that has just happened.
pub fn line(FailureReport { label, failure, counted }: &FailureReport, signature: &Signature) -> String {
    // The name of a rerun's build says these two already.
    let is_said = |axis: &str| axis == FIRST_BUILD || axis == ARM && is_on_baseline_build(label);
    let flags =
        label.axes.iter().filter(|(axis, flags)| !flags.is_empty() && !is_said(axis)).map(|(_, flags)| flags);
    let place = itertools::join([&label.jdk, &label.platform.to_string()].into_iter().chain(flags), " ");
    let (run, title) = (failure.id.short(), shorten(&signature.title, 160));
    let uncounted = if *counted { "" } else { " (not counted)" };
    printable(&format!(
        "{} {run}{uncounted} {} [{place}]: {title}",
        failure.outcome.to_string().to_uppercase(),
        label.test
    ))
}
