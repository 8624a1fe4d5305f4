//! Takes a test's class files from jtreg's work directory, and sees whether the test has changed them.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jtfarm_jtreg::capture::ClassDirectories;
use jtfarm_jtreg::description::Action;
use jtfarm_jtreg::jtr::{Jtr, Section};
use walkdir::{DirEntry, WalkDir};

use crate::compile::{Class, ClassFiles, is_class, is_own};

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
        let has_used_agent = jtr.sections.iter().any(|section| section.ran_in_agent());
        shows_writes |= has_used_agent && is_unlike_javacs(&classes, &entries, jtr);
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

/// When the test's own code started in each of its actions, and for how long it ran if anything was compiled afterwards.
fn running_times(
    directories: &ClassDirectories,
    jtr: &Jtr,
    ended: SystemTime,
) -> Vec<(SystemTime, Option<Duration>)> {
    let in_own_jvms = directories.java_actions.iter().filter_map(|action| {
        Some((fs::metadata(&action.argument_file).and_then(|it| it.modified()).ok()?, action.ran_for))
    });
    let mut times: Vec<_> = in_own_jvms.collect();
    // An action in an agent leaves no file whose time says when it started, so that is counted back from the end.
    let (mut latest_start, mut compiles_later) = (ended, false);
    // The time of a `build` is that of its compilations.
    for section in jtr.sections.iter().rev().filter(|section| section.name != "build") {
        let elapsed = section.elapsed().unwrap_or_default();
        latest_start -= elapsed;
        if !Action::is_java_kind(&section.name) {
            compiles_later = true;
        } else if section.ran_in_agent() {
            match exact_start(section, latest_start) {
                Some(start) => times.push((start, compiles_later.then_some(elapsed))),
                None if compiles_later => {}
                None => times.push((latest_start + TICK, None)),
            }
        }
    }
    times
}

/// From 8.1, jtreg gives the time with milliseconds. Only the seconds are read, since they are the same in any zone.
fn exact_start(section: &Section, latest: SystemTime) -> Option<SystemTime> {
    const MINUTE_MILLIS: u64 = 60_000;
    let clock = section.message("started: ")?.split(' ').find(|word| word.contains(':'))?;
    let (seconds, millis) = clock.rsplit_once(':')?.1.split_once('.')?;
    let in_minute = seconds.parse::<u64>().ok()? * 1000 + millis.parse::<u64>().ok()?;
    let bound = (latest.duration_since(UNIX_EPOCH).ok()? + Duration::from_secs(1)).as_millis() as u64;
    Some(UNIX_EPOCH + Duration::from_millis(bound - (bound - in_minute) % MINUTE_MILLIS))
}

/// Whether the test's own directory holds what javac cannot have left. This needs no clock, and so it also shows
/// what a short action did in an agent of a jtreg that does not say exactly when the action started.
fn is_unlike_javacs(classes: &ClassFiles, entries: &[(PathBuf, Metadata)], jtr: &Jtr) -> bool {
    let own = || entries.iter().filter(|(path, _)| is_own(path));
    let newest = |is_directory| {
        own().filter(|(_, it)| it.is_dir() == is_directory).filter_map(|(_, it)| it.modified().ok()).max()
    };
    // A directory changes when a file is made in it, which is before that file is written.
    let has_deletion = newest(false).is_some_and(|file| newest(true) > Some(file));
    // An assembler writes whatever it is told.
    let has_assembled =
        jtr.sections.iter().any(|section| section.stream("rerun").contains("org.openjdk.asmtools"));
    let is_misplaced = |(path, bytes): (&PathBuf, &Vec<u8>)| {
        is_own(path) && !Class::parse(bytes).is_some_and(|class| path.ends_with(class.path()))
    };
    has_deletion || !has_assembled && classes.files.iter().any(is_misplaced)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_with_milliseconds_is_found_in_any_zone_and_across_a_minute() {
        let at = |millis| UNIX_EPOCH + Duration::from_millis(millis);
        let start = |printed: &str, latest| {
            let streams = vec![("messages".to_owned(), format!("started: Sat Jan 02 {printed} IST 2027\n"))];
            exact_start(&Section { name: "main".to_owned(), streams, status: None }, at(latest))
        };
        assert_eq!(start("19:57:59.950", 600_100), Some(at(599_950)));
        assert_eq!(start("19:58:00.103", 600_100), Some(at(600_103)));
        assert_eq!(start("19:58:00", 600_100), None);
    }
}
