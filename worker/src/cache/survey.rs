//! Takes a test's class files from jtreg's work directory, and sees whether the test has changed them.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jtfarm_jtreg::capture::ClassDirectories;
use jtfarm_jtreg::jtr::Jtr;
use walkdir::{DirEntry, WalkDir};

use crate::compile::{ClassFiles, is_class, is_own};

/// The times of files lag the clock by up to a tick.
const TICK: Duration = Duration::from_millis(10);

/// The class directories of a test that has just run.
pub struct Survey {
    pub classes: ClassFiles,
    /// The test changed them while it ran.
    pub shows_writes: bool,
    /// Even those that other tests use.
    pub shows_shared_writes: bool,
}

impl Survey {
    /// `ended` is when jtreg wrote its result. `None` if jtreg's next test is already compiling into them.
    pub fn take(directories: &ClassDirectories, jtr: &Jtr, ended: SystemTime) -> io::Result<Option<Self>> {
        let base = Path::new(&directories.base);
        let mut classes = ClassFiles::default();
        let mut entries: Vec<(PathBuf, Metadata)> = Vec::new();
        classes
            .directories
            .extend(directories.used.iter().map(PathBuf::from).filter(|it| base.join(it).is_dir()));
        for entry in class_entries(directories) {
            let Ok((relative, entry)) = entry else { return Ok(None) };
            if entry.file_type().is_file() && is_class(&relative) {
                let Ok(bytes) = fs::read(entry.path()) else { return Ok(None) };
                classes.files.insert(relative.clone(), bytes);
            }
            // This comes after the reading, so that it shows a change during that.
            let Ok(metadata) = entry.metadata() else { return Ok(None) };
            if metadata.is_file() && metadata.modified()? > ended {
                return Ok(None);
            }
            entries.push((relative, metadata));
        }
        let mut shows_writes =
            entries.iter().any(|(path, metadata)| is_own(path) && !metadata.is_dir() && !is_class(path));
        let mut shows_shared_writes = false;
        for (start, ran_for) in running_times(directories, jtr, ended) {
            let end = ran_for.map_or(ended, |ran_for| start + ran_for);
            // A directory's time shows a deletion, but also jtreg's preparing for the next compilation.
            let telling = entries
                .iter()
                .filter(|(path, metadata)| !metadata.is_dir() || is_own(path) && ran_for.is_none());
            for (path, _) in
                telling.filter(|(_, it)| it.modified().is_ok_and(|time| start < time && time <= end))
            {
                shows_writes = true;
                shows_shared_writes |= !is_own(path);
            }
        }
        Ok(Some(Self { classes, shows_writes, shows_shared_writes }))
    }
}

/// All that is in a test's class directories, each with its path from their base.
pub fn class_entries(
    directories: &ClassDirectories,
) -> impl Iterator<Item = io::Result<(PathBuf, DirEntry)>> {
    let base = Path::new(&directories.base);
    let existing = directories.used.iter().map(Path::new).filter(|used| base.join(used).exists());
    let entries = existing.flat_map(|used| {
        let is_another_tests =
            |entry: &DirEntry| entry.depth() > 0 && !is_own(used) && is_own(Path::new(entry.file_name()));
        WalkDir::new(base.join(used)).into_iter().filter_entry(move |entry| !is_another_tests(entry))
    });
    entries.map(move |entry| {
        let entry = entry?;
        Ok((entry.path().strip_prefix(base).map_err(io::Error::other)?.to_owned(), entry))
    })
}

/// When the test's own code started, and for how long it ran if anything was compiled afterwards.
fn running_times(
    directories: &ClassDirectories,
    jtr: &Jtr,
    ended: SystemTime,
) -> Vec<(SystemTime, Option<Duration>)> {
    let in_own_jvms = directories.java_actions.iter().filter_map(|action| {
        Some((fs::metadata(&action.argument_file).and_then(|it| it.modified()).ok()?, action.ran_for))
    });
    // An action in an agent leaves no file whose time says when it started.
    let last =
        jtr.sections.iter().rev().take_while(|it| !["compile", "build", "clean"].contains(&it.name.as_str()));
    let seconds = last.filter(|section| section.message("Mode: agentvm").is_some()).take(1);
    let seconds = seconds.filter_map(|section| section.message("elapsed time (seconds): ")?.parse().ok());
    let in_agent = seconds
        .filter_map(|it| Some((ended.checked_sub(Duration::try_from_secs_f64(it).ok()?)? + TICK, None)));
    in_own_jvms.chain(in_agent).collect()
}
