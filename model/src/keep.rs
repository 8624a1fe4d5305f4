//! What a campaign keeps and shows of its runs, beyond the evidence of its failures.

use serde::{Deserialize, Serialize};

use crate::{CampaignId, Run};

/// In a campaign of at most this many cells, the first run of each is kept whatever its outcome.
pub const SMALL_CAMPAIGN_CELLS: usize = 20;

/// None of this changes what a test's JVM is given, so it is no part of a cell's identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keep {
    /// A run whose ordinal is below this keeps its .jtr file even if it passes or skips.
    pub passing_runs: u32,
    /// Such a run also keeps the files of its scratch directory whose names match one of these.
    pub passing_files: Vec<String>,
    /// Nobody asked for those files, so only a few small ones are worth the time that it takes to store them.
    pub small_files_only: bool,
    /// A JVM that crashes may write a core file, whatever limit the worker was started with.
    pub cores: bool,
    /// Output is sent to those who watch the campaign while its runs go.
    pub live: bool,
}

impl Keep {
    pub fn keeps_passing(&self, run: Run) -> bool {
        run.ordinal < self.passing_runs
    }
}

/// Whether a file's name matches a pattern of jtreg's `-retain`, in which only `*` is special.
pub fn matches_file_pattern(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between
        .and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1)))
        .is_some()
}

/// Lines that a run has just printed. They are passed on and never stored.
#[derive(Clone, Debug, PartialEq)]
pub struct RunOutput {
    pub campaign: CampaignId,
    pub run: Run,
    pub test: String,
    /// As a .jtr file names it, such as `System.err`.
    pub stream: String,
    pub text: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_special_in_a_file_pattern() {
        let names = ["gc.log", "gc.log.1", "gcxlog", "g", "gg"];
        let matching = |pattern| {
            names.into_iter().filter(|name| matches_file_pattern(pattern, name)).collect::<Vec<_>>()
        };
        assert_eq!(matching("*"), names);
        assert_eq!(matching("gc.log"), ["gc.log"]);
        assert_eq!(matching("*.log*"), ["gc.log", "gc.log.1"]);
        assert_eq!(matching("g*g"), ["gc.log", "gcxlog", "gg"]);
        assert_eq!(matching("*.*.*"), ["gc.log.1"]);
        assert!(matching("g?").is_empty());
    }
}
