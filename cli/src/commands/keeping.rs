//! What a campaign is to keep and show of its runs.

use anyhow::{Result, ensure};
use jtfarm_model::{SMALL_CAMPAIGN_CELLS, Submission};
use rustix::process::{Resource, getrlimit};

use crate::arguments::OutputArguments;

/// Adds to what the campaign's file has asked for.
pub fn apply(arguments: &OutputArguments, submission: &mut Submission, is_local: bool) -> Result<()> {
    let Submission { settings, plan } = submission;
    settings.fail_fast |= arguments.fail_fast;
    ensure!(
        !settings.fail_fast || plan.question.is_none(),
        "this command needs failures for its answer, so it cannot stop at the first; leave out --fail-fast"
    );
    ensure!(
        !settings.fail_fast || settings.stop.retries.is_none(),
        "--fail-fast would stop before a failed test is tried again; leave out either it or the retries"
    );
    // A search adds cells by the hundred.
    let is_small = plan.question.is_none() && plan.cells().nth(SMALL_CAMPAIGN_CELLS).is_none();
    let keep = &mut plan.keep;
    keep.live |= arguments.live;
    // The local farm may have been started from a shell with another limit than this one's.
    keep.cores |= arguments.cores || is_local && getrlimit(Resource::Core).current != Some(0);
    match arguments.keep_passing {
        Some(runs) => keep.passing_runs = runs.unwrap_or(u32::MAX),
        None if keep.passing_runs == 0 && is_small => (keep.passing_runs, keep.small_files_only) = (1, true),
        None => {}
    }
    if keep.passing_runs > 0 {
        keep.passing_files = vec!["*".to_owned()];
    }
    Ok(())
}
