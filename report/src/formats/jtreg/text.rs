//! The files under `text/` in jtreg's report directory, which makefiles and CI jobs read.

use itertools::Itertools;
use jtfarm_jtreg::status::{Status, StatusKind};
use jtfarm_model::NotRunKind;
use jtfarm_model::text::printable;

pub const TEXT_FILES: [&str; 6] =
    ["summary.txt", "stats.txt", "newfailures.txt", "other_errors.txt", "notRun.txt", "timeStats.txt"];

/// One test in a report.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub status: Status,
    pub not_run: Option<NotRunKind>,
    pub seconds: f64,
}

impl Entry {
    /// What jtreg calls the filter that left it out. `None` if it ran, or should have.
    fn filter(&self) -> Option<&'static str> {
        match self.not_run? {
            NotRunKind::ProblemList => Some("excluded"),
            NotRunKind::Keyword | NotRunKind::Ignored => Some("did not match keywords"),
            NotRunKind::Modules => Some("did not meet module requirements"),
            NotRunKind::Requires => Some("did not meet platform requirements"),
            NotRunKind::TimeLimit => Some("did not meet time-limit requirements"),
            _ => None,
        }
    }
}

/// The contents of [`TEXT_FILES`], in that order.
pub fn text_files(entries: &[Entry]) -> [String; 6] {
    let sorted = entries.iter().sorted_by_key(|entry| &entry.name);
    let (filtered, selected): (Vec<&Entry>, Vec<&Entry>) = sorted.partition(|entry| entry.filter().is_some());
    let with = |verdict| selected.iter().filter(move |entry| entry.status.verdict == verdict);
    let names = |file: &str, verdict| {
        format!("# {file}\n{}", with(verdict).map(|entry| format!("{} \n", printable(&entry.name))).join(""))
    };
    let counts = [
        ("passed", with(StatusKind::Passed).count()),
        ("failed", with(StatusKind::Failed).count()),
        ("error", with(StatusKind::Error).count()),
        ("not run", with(StatusKind::NotRun).count()),
        ("skipped", selected.iter().filter(|entry| entry.status.is_skip()).count()),
    ];
    let filters = filtered.iter().filter_map(|entry| entry.filter()).counts().into_iter().sorted();
    let counts = counts.into_iter().chain(filters).filter(|(_, count)| *count > 0);
    let stats = match selected.is_empty() {
        true => "no tests selected".to_owned(),
        false => counts.map(|(name, count)| format!("{name}: {count}")).join("; "),
    };
    [
        statuses(&selected),
        format!("Test results: {stats}\n"),
        names(TEXT_FILES[2], StatusKind::Failed),
        names(TEXT_FILES[3], StatusKind::Error),
        if filtered.is_empty() { "no tests were filtered out\n".to_owned() } else { statuses(&filtered) },
        times(
            selected
                .iter()
                .filter(|entry| entry.status.verdict != StatusKind::NotRun)
                .map(|entry| entry.seconds),
        ),
    ]
}

fn statuses(entries: &[&Entry]) -> String {
    let width = entries.iter().map(|entry| entry.name.chars().count()).max().unwrap_or(0);
    entries
        .iter()
        .map(|entry| printable(&format!("{:width$}  {}", entry.name, entry.status)) + "\n")
        .collect()
}

/// How many tests took each whole number of seconds.
fn times(seconds: impl Iterator<Item = f64>) -> String {
    let counts = seconds.map(|seconds| seconds as u64).counts().into_iter().sorted();
    format!(" time,count\n{}", counts.map(|(seconds, count)| format!("{seconds:5},{count:5}\n")).join(""))
}
