//! Groups the failures in files that jtreg or a JVM left, with no campaign.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use jtfarm_model::text::{counted, printable};
use jtfarm_report::table::Table;
use jtfarm_triage::intake::{Group, Intake, Triage};

use crate::view;
use crate::{Exit, FarmFailed};

const MOST_SHOWN: usize = 3;

pub fn execute(paths: &[PathBuf], json: bool) -> Result<Exit> {
    let (dashes, paths): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path == Path::new("-"));
    let mut intake = Intake::default();
    intake.add_paths(&paths)?;
    if !dashes.is_empty() || paths.is_empty() {
        let input = std::io::stdin();
        ensure!(
            !dashes.is_empty() || !std::io::IsTerminal::is_terminal(&input),
            "name what to read, such as `jtfarm triage JTwork` or `jtfarm triage console.log`"
        );
        intake.add_stream(Path::new("standard input"), &mut input.lock());
    }
    let triage = intake.finish()?;
    if triage.is_all_unknown {
        let reasons: String = triage.unreadable.iter().map(|line| format!("\n{}", printable(line))).collect();
        bail!(
            "found no results; name a jtreg work directory, a console log, a .jtr, .jtr.xml or hs_err file, \
             or a .tar.gz or .zip of them{reasons}"
        );
    }
    if json {
        view::print_json(&triage)?
    } else {
        view::print(&describe(&triage))?
    }
    ensure!(
        triage.unreadable.is_empty(),
        FarmFailed("a part of the input could not be read, so there may be more failures".to_owned())
    );
    Ok(if triage.signatures.is_empty() { Exit::Success } else { Exit::Failures })
}

fn describe(triage: &Triage) -> String {
    let failures = triage.signatures.iter().map(|group| group.count).sum();
    let mut table = Table::new(["count", "signature", "cause"]);
    for group in &triage.signatures {
        table.row([group.count.to_string(), group.signature.id.clone(), group.signature.title.clone()]);
        places(group).for_each(|place| table.row([String::new(), String::new(), format!("  {place}")]));
    }
    let (results, causes) =
        (counted(triage.results, "result"), counted(triage.signatures.len() as u64, "cause"));
    let remarks = triage.notes.iter().chain(&triage.unreadable).map(|line| printable(line)).join("\n");
    format!("{results}, {}, {causes}\n\n{}\n{remarks}", counted(failures, "failure"), table.render("  "))
}

/// A .jtr file's name tells its test. A log's does not, so there the tests are listed.
fn places(group: &Group) -> impl Iterator<Item = String> {
    let Group { tests, files, .. } = group;
    let shows_files =
        tests.is_empty() || files.iter().all(|file| file.ends_with(".jtr") || file.contains("hs_err"));
    let places = if shows_files { files } else { tests };
    let more = places.len().checked_sub(MOST_SHOWN + 1).map(|more| match shows_files {
        true => format!("and {} more, of {}", more + 1, counted(tests.len() as u64, "test")),
        false => format!("and {}", counted(more as u64 + 1, "more test")),
    });
    places.iter().take(MOST_SHOWN).cloned().chain(more)
}
