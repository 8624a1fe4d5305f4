//! What jtreg itself does for `compile` and `clean` actions, apart from running javac.

use std::path::Path;
use std::{fs, io};

use jtfarm_jtreg::jtr::Section;
use jtfarm_jtreg::recipe::{Reference, Step};
use jtfarm_jtreg::status::{Status, StatusKind};

use crate::execute::action::ActionEnd;

/// jtreg compares a reference file with these streams, one after the other.
const COMPARED_STREAMS: [&str; 4] = ["direct", "direct.log", "System.out", "System.err"];

pub fn clean(step: &Step, classes: &Path, files: &[String], directories: &[String]) -> Section {
    let listed =
        directories.iter().flat_map(|directory| classes.join(directory).read_dir()).flatten().flatten();
    for path in files.iter().map(|file| classes.join(file)).chain(listed.map(|entry| entry.path())) {
        // A class need not be there, and of the directories only empty ones go.
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
    }
    Section {
        name: step.action.clone(),
        streams: vec![("messages".to_owned(), format!("reason: {}\n", step.reason))],
        status: Some(Status::new(StatusKind::Passed, "Clean successful")),
    }
}

/// Fails a compilation that has passed so far, if its output is not what the reference file has.
pub fn compare(end: &mut ActionEnd, reference: &Reference) -> io::Result<()> {
    if end.status.verdict != StatusKind::Passed {
        return Ok(());
    }
    let stream =
        |wanted: &&str| end.streams.iter().find(|(name, _)| name == wanted).map(|(_, text)| text.as_str());
    let output: String = COMPARED_STREAMS.iter().filter_map(stream).collect();
    let expected = String::from_utf8_lossy(&fs::read(&reference.path)?).into_owned();
    if let Some(mismatch) = Status::of_reference_mismatch(&reference.name, &output, &expected) {
        end.status = mismatch;
    }
    Ok(())
}
