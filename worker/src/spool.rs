//! Reports and their files, kept on disk until the coordinator has them.
//!
//! Each report is one line with its own hash, so damage costs only the runs that it hits, and those are done again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jtfarm_bundle::{remove_tree, write_whole};
use jtfarm_model::{Digest, Ending, RunReport};
use jtfarm_worker_core::Files;
use tempfile::TempDir;

const HASH_DIGITS: usize = 16;

/// A run's artifacts, each named by its digest, before they are in the spool.
struct Staged(Option<TempDir>);

/// The core may drop these, and must not wait for the disk when it does.
pub fn staged(directory: TempDir) -> Files {
    Files(Box::new(Staged(Some(directory))))
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(directory) = self.0.take() {
            let _ = std::thread::Builder::new().spawn(move || drop(directory));
        }
    }
}

pub struct Spool {
    directory: PathBuf,
    journal: File,
}

impl Spool {
    /// Also gives the reports that an earlier process left. Sending one again does no harm.
    pub fn open(directory: &Path) -> io::Result<(Self, Vec<RunReport>)> {
        let journal = directory.join("journal");
        let bytes = fs::read(&journal).unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let reports: Vec<RunReport> = lines.clone().filter_map(parse).collect();
        if reports.len() < lines.count() {
            tracing::warn!("{} is damaged; the runs that it has lost will be done again", journal.display());
        }
        remove_tree(&journal);
        let spool = Self { directory: directory.to_owned(), journal: rewrite(&journal, &reports)? };
        let wanted: HashSet<PathBuf> =
            reports.iter().map(|report| spool.files(report)).chain([journal]).collect();
        for entry in directory.read_dir()?.flatten().filter(|entry| !wanted.contains(&entry.path())) {
            remove_tree(&entry.path());
        }
        Ok((spool, reports))
    }

    /// Where a report's artifacts are, each named by its digest.
    pub fn files(&self, report: &RunReport) -> PathBuf {
        self.directory.join(report.sequence.to_string())
    }

    pub fn add(&mut self, report: &RunReport, files: Option<Files>) -> io::Result<()> {
        if let Some(files) = files.and_then(|files| files.0.downcast::<Staged>().ok()?.0.take()) {
            fs::rename(files.keep(), self.files(report))?;
        }
        // A run that is merely given back is given back by a restart as well.
        if report.ending == Ending::Returned { Ok(()) } else { self.journal.write_all(&line(report)) }
    }

    /// Drops from the journal all but these reports.
    pub fn shorten(&mut self, needed: &[RunReport]) -> io::Result<()> {
        if needed.is_empty() {
            return self.journal.set_len(0);
        }
        self.journal = rewrite(&self.directory.join("journal"), needed)?;
        Ok(())
    }
}

fn rewrite(journal: &Path, reports: &[RunReport]) -> io::Result<File> {
    write_whole(journal, &reports.iter().flat_map(line).collect::<Vec<u8>>())?;
    File::options().append(true).open(journal)
}

/// It starts with a newline, so that a line that a full disk cut short spoils no other.
fn line(report: &RunReport) -> Vec<u8> {
    let json = serde_json::to_string(report).expect("a report can be encoded");
    format!("\n{}{json}", &Digest::of(json.as_bytes()).to_string()[..HASH_DIGITS]).into_bytes()
}

fn parse(line: &[u8]) -> Option<RunReport> {
    let (hash, json) = line.split_at_checked(HASH_DIGITS)?;
    serde_json::from_slice(json).ok().filter(|_| Digest::of(json).to_string().as_bytes().starts_with(hash))
}

#[cfg(test)]
mod tests {
    use jtfarm_model::{CellId, LeaseId, NotRun, NotRunKind, Run};

    use super::*;

    #[test]
    fn a_flipped_bit_or_a_cut_loses_at_most_its_neighbours_and_changes_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let report = |sequence| RunReport {
            sequence,
            lease: LeaseId(1234),
            campaign: Default::default(),
            run: Run { cell: CellId(5), ordinal: sequence as u32 },
            ending: Ending::NotRun(NotRun::new(NotRunKind::Requires, "cores")),
        };
        let reports: Vec<RunReport> = (0..4).map(report).collect();
        let whole: Vec<u8> = reports.iter().flat_map(line).collect();
        let read = |bytes: &[u8]| {
            fs::write(directory.path().join("journal"), bytes).unwrap();
            let found = Spool::open(directory.path()).unwrap().1;
            assert!(found.iter().all(|it| reports.contains(it)), "{found:?}");
            found.len()
        };
        assert_eq!((read(&whole), read(&whole[..whole.len() - 1])), (4, 3));
        for position in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[position] ^= 1 << (position % 8);
            assert!((2..4).contains(&read(&damaged)), "byte {position}");
        }
    }
}
