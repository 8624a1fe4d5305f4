//! Finds the failures that `hunt --like` aims at.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use jtfarm_jtreg::jtr::split_name;
use jtfarm_model::Plan;
use jtfarm_model::text::{counted, printable};
use jtfarm_triage::intake::{Group, Intake, Triage};

use crate::view;

const MOST_NAMED: usize = 5;

/// A pattern for the ids of the failures that the plan's tests have in `file`.
pub fn aim(file: &Path, plan: &Plan) -> Result<String> {
    let mut intake = Intake::default();
    if file == Path::new("-") {
        intake.add_stream(Path::new("standard input"), &mut std::io::stdin().lock());
    } else {
        intake.add_paths(&[file.to_owned()])?;
    }
    let triage = intake.finish()?;
    triage.unreadable.iter().for_each(|line| view::note(&printable(line)));
    let hunted = plan.cells().map(|cell| plan.test(cell).name.as_str()).unique().collect_vec();
    let failures = failures_of(&hunted, &triage)?;
    for Group { signature, .. } in &failures {
        view::note(&printable(&format!("Aiming at {} {}", signature.id, signature.title)));
    }
    Ok(format!("^({})$", failures.iter().map(|group| &group.signature.id).join("|")))
}

fn failures_of<'a>(hunted: &[&str], triage: &'a Triage) -> Result<Vec<&'a Group>> {
    ensure!(
        !triage.is_all_unknown,
        "it has no results of jtreg's and no crash log; give words of the failure with --match"
    );
    ensure!(!triage.signatures.is_empty(), "nothing has failed there");
    // A crash log by itself does not say whose it is.
    let is_hunted = |group: &&Group| {
        triage.results == 0
            || group.tests.iter().any(|test| hunted.iter().any(|name| is_same_test(name, test)))
    };
    let (vague, told): (Vec<_>, Vec<_>) =
        triage.signatures.iter().filter(is_hunted).partition(|group| group.without_output == group.count);
    let tests = match hunted {
        [only] => printable(only),
        _ => format!("the {}", counted(hunted.len() as u64, "hunted test")),
    };
    match (&told[..], vague.first()) {
        ([_, ..], _) => Ok(told),
        // The id of a status alone is not the one that a run will get, so no run would match it.
        (_, Some(Group { signature, .. })) => bail!(
            "it lacks the output of {tests}, and says only \"{}\"; name the .jtr file, or give words of the \
             failure with --match",
            signature.title
        ),
        _ => bail!(
            "it has no failure of {tests}, only of {}; `jtfarm triage` shows their ids, which --match takes",
            failed_tests(triage)
        ),
    }
}

/// A test may have been given ids, or have lost them, since the log was written.
fn is_same_test(one: &str, other: &str) -> bool {
    let ((file, id), (other_file, other_id)) = (split_name(one), split_name(other));
    file == other_file && (id == other_id || id.is_none() || other_id.is_none())
}

fn failed_tests(triage: &Triage) -> String {
    let names =
        triage.signatures.iter().flat_map(|it| if it.tests.is_empty() { &it.files } else { &it.tests });
    let names = names.unique().collect_vec();
    let more = (names.len() > MOST_NAMED).then(|| format!(" and {} more", names.len() - MOST_NAMED));
    printable(&(names.iter().take(MOST_NAMED).join(", ") + &more.unwrap_or_default()))
}
