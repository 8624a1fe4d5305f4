//! What jtreg did for `compile` and `clean` actions.

use std::collections::BTreeMap;
use std::fs;

use itertools::Itertools;

use super::Launch;
use crate::description::Action;
use crate::jtr::{Jtr, Section};
use crate::recipe::{NotReplayable, Reference, Step, StepKind};
use crate::rerun::Rerun;

/// With one of these, jtreg leaves some lines of javac's output out of the comparison with a reference file.
const CHANGE_COMPARISON: [&str; 3] = ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JTREG_REF_IGNORE_LINES"];
/// A replay keeps no more than this of the start of a stream.
const MAX_REFERENCE_BYTES: usize = 50_000;

/// The printed command is the real one. Most of its arguments are in a file in `work`.
pub fn own_javac(printed: Rerun, work: &str) -> Result<Launch, NotReplayable> {
    let Rerun { environment, words, .. } = printed;
    let argument_file = words
        .last()
        .and_then(|word| word.strip_prefix('@'))
        .filter(|file| file.starts_with(work))
        .map(str::to_owned);
    let read =
        |file: &String| Ok((file.clone(), fs::read_to_string(file).map_err(|_| NotReplayable::TiedToRun)?));
    let files = argument_file.iter().map(read).try_collect()?;
    Ok(Launch { words, environment, files, argument_file, request: None })
}

/// Relative to `classes`.
pub fn output_directory(launch: &Launch, classes: &str) -> Result<String, NotReplayable> {
    let given = launch.request.as_ref().map_or(&launch.words, |request| &request.arguments);
    let arguments =
        given.iter().map(String::as_str).chain(launch.files.iter().flat_map(|(_, text)| text.lines()));
    let (_, directory) =
        arguments.tuple_windows().find(|(word, _)| *word == "-d").ok_or(NotReplayable::Ambiguous)?;
    relative(directory, classes)
}

fn relative(path: &str, classes: &str) -> Result<String, NotReplayable> {
    Ok(path.strip_prefix(classes).ok_or(NotReplayable::TiedToRun)?.trim_start_matches('/').to_owned())
}

pub fn reference(action: &Action, printed: &Rerun) -> Result<Option<Reference>, NotReplayable> {
    let Some(name) = action.option("ref") else { return Ok(None) };
    if let Some(variable) = CHANGE_COMPARISON.iter().find(|name| printed.environment.contains_key(**name)) {
        return Err(NotReplayable::Option(format!("{variable} to a reference file")));
    }
    let path = format!("{}/{name}", printed.property("test.src").ok_or(NotReplayable::Ambiguous)?);
    // jtreg reads the file in its own JVM's encoding.
    if !fs::read(&path).is_ok_and(|bytes| bytes.is_ascii() && bytes.len() <= MAX_REFERENCE_BYTES) {
        return Err(NotReplayable::Ambiguous);
    }
    Ok(Some(Reference { name: name.to_owned(), path }))
}

/// `@clean` names classes, and packages as `name.*`, in the test's own class directory.
pub fn clean_step(
    jtr: &Jtr,
    section: &Section,
    action: &Action,
    classes: &str,
) -> Result<Step, NotReplayable> {
    let mut commands = jtr.sections.iter().filter_map(|section| Rerun::parse(section.stream("rerun")));
    let own = commands.find_map(|command| Some(relative(command.property("test.classes")?, classes)));
    let own = own.ok_or(NotReplayable::Ambiguous)??;
    let (mut files, mut directories) = (Vec::new(), Vec::new());
    for name in &action.arguments {
        let path = std::path::Path::new(&own).join(name.replace('.', "/")).display().to_string();
        match path.strip_suffix('*') {
            Some(package) => directories.push(package.to_owned()),
            None => files.push(format!("{path}.class")),
        }
    }
    Ok(Step {
        action: action.kind.clone(),
        kind: StepKind::Clean { files, directories },
        reason: section.message("reason: ").unwrap_or_default().to_owned(),
        words: Vec::new(),
        environment: BTreeMap::new(),
        request: None,
        files: BTreeMap::new(),
        seconds: 0,
        timeout: None,
        expect_failure: false,
    })
}
