//! A campaign of just the tests that a problem list names.

use std::path::Path;

use anyhow::{Result, ensure};
use jtfarm_jtreg::jtr::split_name;
use jtfarm_jtreg::problem_list::ProblemList;
use jtfarm_jtreg::read_text;
use jtfarm_jtreg::selection::{SelectionError, select};
use jtfarm_jtreg::suite::find_root;
use jtfarm_model::text::{printable, shorten};
use jtfarm_model::{OptionName, Settings, StopRule};

use super::builds::text;
use super::request::Request;
use crate::view;

/// Enough to show that a test fails less often than 1%, which is what takes an entry off its list.
const RUNS: u32 = 300;
/// Stale entries are kept in the campaign's settings, which are stored and sent with each change of it.
const MOST_STALE_ENTRIES: usize = 1000;
const LONGEST_ENTRY: usize = 300;

pub fn apply(list: &Path, request: &mut Request, settings: &mut Settings) -> Result<()> {
    let Request { command_line, tests, test_directory, .. } = request;
    let entries = ProblemList::parse(&read_text(list)?);
    let list = list.canonicalize()?;
    settings.rechecks = list.file_name().map(|name| name.to_string_lossy().into_owned());
    if settings.stop == StopRule::default() {
        settings.stop = StopRule { runs: Some(RUNS), max_failures: Some(1), ..StopRule::default() };
    }
    let other = &mut command_line.options.other;
    other.retain(|option| {
        let excluded = option.value.as_ref().filter(|_| option.name == OptionName::Exclude);
        excluded.and_then(|path| Path::new(path).canonicalize().ok()).as_ref() != Some(&list)
    });
    other.push(OptionName::Match.with(text(&list)?));

    let runs_whole_list = tests.sets.is_empty();
    // A list that is kept outside its suite is for the suite of the tests that are named.
    let base = tests.top.as_ref().unwrap_or(test_directory);
    let named = tests.sets.iter().flatten().map(|test| base.join(test)).filter(|path| path.exists());
    let mut places = [list.clone()].into_iter().chain(named);
    let Some(root) = places.find_map(|path| find_root(&path).map(Path::to_owned)) else {
        ensure!(!runs_whole_list, "{} is in no test suite; also name the suite's directory", list.display());
        return Ok(());
    };
    for test in entries.tests() {
        // The whole file, since a list's ids match in any case. `-match` picks the listed one.
        let file = text(&root.join(split_name(test).0))?;
        let found = match select(std::slice::from_ref(&file), std::slice::from_ref(&root)) {
            Err(SelectionError::Missing { .. } | SelectionError::NoTests(_)) => Vec::new(),
            // A test that cannot be read is there, and it does not stop a run of others.
            Err(_) if !runs_whole_list => continue,
            selected => selected?.into_iter().flat_map(|suite| suite.tests.into_keys()).collect(),
        };
        if !found.iter().any(|name| name.eq_ignore_ascii_case(test)) {
            let others =
                if found.is_empty() { String::new() } else { format!("; there is {}", found.join(", ")) };
            view::note(&printable(&format!(
                "{test} is listed, but there is no such test{}",
                shorten(&others, 200)
            )));
            settings.stale_entries.push(shorten(test, LONGEST_ENTRY));
            ensure!(
                settings.stale_entries.len() <= MOST_STALE_ENTRIES,
                "more than {MOST_STALE_ENTRIES} entries of {} name no test in {}; is it the list of another suite?",
                list.display(),
                root.display()
            );
        } else if runs_whole_list {
            tests.sets.push(vec![file]);
        }
    }
    ensure!(!tests.sets.is_empty(), "{} lists no test that exists", list.display());
    Ok(())
}
