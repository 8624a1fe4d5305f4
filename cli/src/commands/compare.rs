//! `compare`, which first builds any arm that is a git revision.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use jtfarm_report::duration;

use super::building::{Build, describe_failure};
use super::run;
use crate::arguments::{Common, CompareArguments};
use crate::plan::revisions::{self, Revision, RevisionFiles, Revisions, WORKING_TREE};
use crate::plan::{self, questions};
use crate::signals::Interrupts;
use crate::view::status_line::StatusLine;
use crate::{Exit, view};

pub async fn execute(arguments: &CompareArguments, common: &Common) -> Result<Exit> {
    let here = plan::here()?;
    let [a, b] = [&arguments.a, &arguments.b].map(|it| plan::unless_build(it.as_deref()?, &here));
    let b = b.or((a.is_some() && arguments.b.is_none()).then_some((None, WORKING_TREE)));
    let mut files = [None, None];
    if let Some((_, name)) = a.as_ref().or(b.as_ref()) {
        let no_build = |name: &str| anyhow!("`{name}` is no JDK, no build directory and no git revision");
        let repository = revisions::repository(common).map_err(|_| no_build(name))?;
        for (_, name) in [&a, &b].into_iter().flatten().filter(|(_, name)| *name != WORKING_TREE) {
            repository.resolve(name).map_err(|_| no_build(name))?;
        }
        let revisions =
            Arc::new(Revisions::open(repository, &arguments.campaign, &arguments.building, common)?);
        let find = |arm: Option<(Option<String>, &str)>| {
            let named = |(label, name): (Option<String>, &str)| {
                revisions
                    .find(name)
                    .map(|found| Revision { name: label.unwrap_or(found.name.clone()), ..found })
            };
            arm.map(named).transpose()
        };
        let arms = [find(a)?, find(b)?];
        check_difference(&arms, arguments)?;
        if arguments.campaign.dry_run {
            return dry_run(&revisions, &arms, common.json);
        }
        let mut interrupts = Interrupts::catch()?;
        for (arm, files) in arms.iter().zip(&mut files) {
            let Some(revision) = arm else { continue };
            let Some(built) =
                build(&revisions, [revision, &tests_of(revision, &arms, &revisions)?], &mut interrupts)
                    .await?
            else {
                return Ok(Exit::Interrupted);
            };
            *files = Some(built);
        }
    } else {
        ensure!(
            arguments.building.build_command.is_none(),
            "--build-command builds git revisions; name one with --a or --b"
        );
    }
    let planned = questions::compare(arguments, files.each_ref().map(Option::as_ref), common)?;
    run::run(planned, arguments.campaign.output, common).await
}

fn check_difference(arms: &[Option<Revision>; 2], arguments: &CompareArguments) -> Result<()> {
    let differs_otherwise = arguments.a_flags != arguments.b_flags || arguments.a_tests != arguments.b_tests;
    match arms {
        [Some(a), Some(b)] if a.inputs == b.inputs && !differs_otherwise => {
            bail!(
                "{} and {} have the same JDK and tests; name the revision from before your change with --a",
                a.name,
                b.name
            )
        }
        _ => Ok(()),
    }
}

/// A fix often comes with a new test, which the other arm must borrow.
fn tests_of(own: &Revision, arms: &[Option<Revision>; 2], revisions: &Revisions) -> Result<Revision> {
    if own.inputs.has_test_files {
        return Ok(own.clone());
    }
    let other = arms.iter().flatten().find(|it| it.inputs.has_test_files).cloned();
    let lender = other.map_or_else(|| revisions.working_tree_with_tests(), Ok)?;
    view::note(&format!("{} lacks a test that is named, so it runs the tests of {}.", own.name, lender.name));
    Ok(lender)
}

/// `None` after Ctrl-C.
async fn build(
    revisions: &Arc<Revisions>,
    sources @ [Revision { name, id, .. }, _]: [&Revision; 2],
    interrupts: &mut Interrupts,
) -> Result<Option<RevisionFiles>> {
    let (mut build, mut line) = (Build::begin(revisions, sources, true), StatusLine::new());
    if build.compiles {
        line.say(&format!("Building {name}; the log is {}", revisions.builder.log(id).display()));
    }
    let began = build.began;
    let result = tokio::select! {
        result = build.result() => result?,
        never = line.show(|| format!("Building {name} for {}", duration(began.elapsed()))) => never,
        () = interrupts.next() => {
            build.abandon().await;
            return Ok(None);
        }
    };
    result.map(Some).map_err(|failure| anyhow!("{name} {}", describe_failure(&failure)))
}

fn dry_run(revisions: &Revisions, arms: &[Option<Revision>; 2], json: bool) -> Result<Exit> {
    let unbuilt = arms.iter().flatten().filter(|it| !revisions.builder.is_kept(&it.inputs));
    let names: Vec<&str> = unbuilt.map(|it| it.name.as_str()).collect();
    match names[..] {
        _ if json => view::print_json(&serde_json::json!({ "to_build": names }))?,
        [] => view::print("Nothing needs to be built.")?,
        _ => view::print(&format!("It would build {}.", names.join(" and ")))?,
    }
    Ok(Exit::Success)
}
