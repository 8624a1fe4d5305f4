//! What the end of a jtreg process says about the tests that it gave no result for.

use jtfarm_model::text::shorten;
use jtfarm_model::{NotRun, NotRunKind, PROBE_FAILED, Test, WorkerFault};
use jtfarm_worker_core::Unusable;

use crate::context::Context;
use crate::keeper::Ended;

/// A launcher that fails also exits with 1, so jtreg's closing line is needed too.
pub fn ran_to_its_end(ended: &Ended) -> bool {
    (0..=3).contains(&ended.code) && ended.stdout.lines().any(|line| line.starts_with("Test results: "))
}

pub fn probe_failed(ended: &Ended) -> bool {
    let signs = [PROBE_FAILED, "cannot determine version for JDK"];
    signs.iter().any(|sign| ended.stderr.contains(sign) || ended.stdout.contains(sign))
}

/// Why jtreg would not start on this job, where no JVM under test is to blame.
pub fn refusal(ended: &Ended, context: &Context) -> Option<Unusable> {
    let lines = || ended.stderr.lines().chain(ended.stdout.lines());
    // OpenJDK's probe makes a map of the `-X` flags.
    if let Some((_, key)) = lines().find_map(|line| line.split_once("Duplicate key vm.opt.x.")) {
        let flag = key.split(' ').next().unwrap_or(key);
        let detail = format!("the suite's probe fails when -{flag} is given twice");
        return Some(NotRun::new(NotRunKind::InvalidFlags, shorten(&detail, 500)).into());
    }
    let unusable = [
        "error while loading shared libraries",
        "Cannot run program",
        "Error: dl failure",
        "Error: could not open",
    ];
    if let Some(cause) = lines().find(|line| unusable.iter().any(|sign| line.contains(sign))) {
        return Some(WorkerFault::new(shorten(&format!("it cannot start Java: {cause}"), 500)).into());
    }
    if let Err(fault) = context.check_directories() {
        return Some(fault.into());
    }
    if ended.code > 128 || probe_failed(ended) {
        return None;
    }
    let cause = lines().find(|line| !line.trim().is_empty() && !line.starts_with("Directory \""));
    let detail = format!("jtreg stopped: {}", cause.unwrap_or_default());
    Some(NotRun::new(NotRunKind::SetupFailed, shorten(&detail, 500)).into())
}

/// Keywords and problem lists were applied when the campaign was planned, so these are what is left.
pub fn filtered(test: &Test) -> NotRun {
    match (test.requires.as_str(), test.modules.as_str()) {
        ("", "") => NotRun::new(NotRunKind::SetupFailed, "jtreg did not select it"),
        ("", modules) => {
            NotRun::new(NotRunKind::Modules, format!("the JDK lacks one of its modules: {modules}"))
        }
        (requires, _) => NotRun::new(NotRunKind::Requires, requires),
    }
}
