//! Single failures.

use jtfarm_model::text::{printable, shorten};
use jtfarm_model::{FailureReport, Signature};

/// One line, for a failure that has just happened.
pub fn line(FailureReport { label, failure, counted }: &FailureReport, signature: &Signature) -> String {
    let flags = label.axes.values().filter(|flags| !flags.is_empty());
    let place = itertools::join([&label.jdk, &label.platform.to_string()].into_iter().chain(flags), " ");
    let (run, title) = (failure.id.short(), shorten(&signature.title, 160));
    let uncounted = if *counted { "" } else { " (not counted)" };
    printable(&format!(
        "{} {run}{uncounted} {} [{place}]: {title}",
        failure.outcome.to_string().to_uppercase(),
        label.test
    ))
}
