//! Plans for the commands that ask a question.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jtfarm_model::stats::pairs_to_clear;
use jtfarm_model::{Bisect, Compare, Hunt, MAX_HUNTED, Plan, Question, Submission, Variation};

use super::axes::flag_words;
use super::changed_tests::changed_tests;
use super::file::split;
use super::revisions::RevisionFiles;
use super::{Arm, Planned, candidates, here, plan_arm, plan_question};
use crate::arguments::{BisectArguments, Common, CompareArguments, HuntArguments, RunArguments};

/// The runs that a question gets if the user sets no limit.
fn default_budget(question: &Question, cells: u64) -> u64 {
    match question {
        // Each test must be cleared by itself, and one that fails at times takes longer than a clean one.
        Question::Compare(compare) => (2 * cells * pairs_to_clear(compare.tolerance())).max(20_000),
        Question::Bisect(_) | Question::Minimize(_) => 5000,
        Question::Hunt(_) => (100 * cells).max(2000),
    }
}

fn ask(mut planned: Planned, question: Question) -> Result<Planned> {
    add_question(&mut planned.submission, question).map(|()| planned)
}

pub fn add_question(submission: &mut Submission, question: Question) -> Result<()> {
    let cells = submission.plan.cells().count() as u64;
    let stop = &mut submission.settings.stop;
    ensure!(
        stop.max_failures.is_none() && stop.until_below.is_none(),
        "this command stops when it has its answer; limit it with --budget, --duration or -n"
    );
    if !stop.has_budget() {
        stop.budget = Some(default_budget(&question, cells));
    }
    submission.plan.question = Some(question);
    Ok(submission.plan.validate()?)
}

pub fn hunt(mut arguments: HuntArguments, common: &Common) -> Result<Planned> {
    let mut hunt = Hunt { candidates: candidates::candidates(&arguments, &here()?)? };
    if let Some(revision) = &arguments.changed_since {
        arguments.campaign.jtreg_arguments.extend(changed_tests(revision, &here()?)?);
    }
    let mut planned = plan_question(&arguments.campaign, common)?;
    let cells = planned.submission.plan.cells().count();
    if cells * hunt.candidates.len() > MAX_HUNTED
        && arguments.groups.is_empty()
        && !arguments.no_default_candidates
    {
        crate::view::note(&format!(
            "{cells} cells are too many to try the default flags on, so they get disturbances only. --group picks others."
        ));
        arguments.groups.push(candidates::DISTURBANCES.to_owned());
        hunt.candidates = candidates::candidates(&arguments, &here()?)?;
    }
    if let Some(file) = &arguments.like {
        let aim =
            super::like::aim(file, &planned.submission.plan).with_context(|| file.display().to_string())?;
        planned.submission.settings.aim = Some(aim);
    }
    ask(planned, Question::Hunt(hunt))
}

pub fn minimize(mut arguments: RunArguments, common: &Common) -> Result<Planned> {
    let (flags, conditions) = (&mut arguments.matrix.flags, &mut arguments.matrix.condition);
    ensure!(
        flags.len().max(conditions.len()) <= 1,
        "give the flags to shrink in one --flags, and at most one --condition"
    );
    let flags = flag_words(&split(&flags.pop().unwrap_or_default())?, &here()?)?;
    let parts = [
        Variation { flags, ..Variation::default() },
        Variation::of_conditions(&conditions.pop().unwrap_or_default())?,
    ];
    let (mut planned, variation) = (plan_question(&arguments, common)?, parts.iter().collect::<Variation>());
    super::predecessors::add(&mut planned.submission.plan, &variation.after)?;
    ask(planned, Question::Minimize(variation))
}

pub fn bisect(arguments: &BisectArguments, common: &Common) -> Result<Planned> {
    let matrix = &arguments.campaign.matrix;
    ensure!(
        arguments.building.build_command.is_none(),
        "--build-command builds the commits of a git range; name its ends with --good and --bad"
    );
    ensure!(
        matrix.jdk.is_empty() || matrix.build.is_empty(),
        "give all builds with --jdk or all with --build, so that their order is clear"
    );
    ask(plan_question(&arguments.campaign, common)?, Question::Bisect(Bisect { rate: arguments.rate }))
}

/// The plain runs that a bisection gives one commit.
pub fn of_revision(arguments: &RunArguments, revision: &RevisionFiles, common: &Common) -> Result<Planned> {
    plan_arm(arguments, common, &Arm { revision: Some(revision), ..Arm::default() })
}

/// `revisions` has the files of an arm that names a git revision.
pub fn compare(
    arguments: &CompareArguments,
    revisions: [Option<&RevisionFiles>; 2],
    common: &Common,
) -> Result<Planned> {
    let CompareArguments { a, b, a_flags, b_flags, a_tests, b_tests, margin, tolerance, campaign, .. } =
        arguments;
    let arms = [("A", a, a_flags, a_tests, revisions[0]), ("B", b, b_flags, b_tests, revisions[1])];
    let arms = arms.map(|(name, build, flags, tests, revision)| Arm {
        name: Some(name),
        build: build.as_deref().filter(|_| revision.is_none()),
        flags: flags.as_deref().unwrap_or_default(),
        tests: tests.as_deref(),
        revision,
    });
    ensure!(
        [a, b, a_flags, b_flags].iter().any(|it| it.is_some()) || a_tests.is_some() || b_tests.is_some(),
        "say how A and B differ, with --a and --b, --a-flags and --b-flags, or --a-tests and --b-tests"
    );
    let mut planned = plan_arm(campaign, common, &arms[0]).context("in A")?;
    let mut b = plan_arm(campaign, common, &arms[1]).context("in B")?;
    // The place where a revision's tests are kept would mean nothing to the user.
    for (plan, revision) in [&mut planned, &mut b].into_iter().zip(revisions) {
        for (suite, revision) in plan.submission.plan.suites.iter_mut().zip(revision.into_iter().cycle()) {
            suite.name = format!("{} of {}", suite.name, revision.name_of_tests);
        }
    }
    join(&mut planned.submission.plan, b.submission.plan)?;
    ask(planned, Question::Compare(Compare { margin: *margin, tolerance: *tolerance }))
}

/// Appends B to A. A test that only one of them has is left out.
fn join(a: &mut Plan, mut b: Plan) -> Result<()> {
    ensure!(
        a.setups.len() == b.setups.len(),
        "A and B have different numbers of builds, suites or flag sets"
    );
    for (of_a, of_b) in a.setups.iter_mut().zip(&mut b.setups) {
        let suites = [&a.suites[of_a.suite as usize], &b.suites[of_b.suite as usize]];
        let names = |arm: usize, omitted: &[u32]| -> HashSet<&String> {
            let tests = suites[arm].tests.iter().zip(0..);
            tests
                .filter(|(_, index)| omitted.binary_search(index).is_err())
                .map(|(test, _)| &test.name)
                .collect()
        };
        let common = &names(0, &of_a.omitted) & &names(1, &of_b.omitted);
        ensure!(
            !common.is_empty(),
            "{} and {} have none of the named tests in common",
            suites[0].root,
            suites[1].root
        );
        for (setup, suite) in [of_a, &mut *of_b].into_iter().zip(suites) {
            let tests = suite.tests.iter().zip(0..);
            setup.omitted =
                tests.filter(|(test, _)| !common.contains(&test.name)).map(|(_, index)| index).collect();
        }
        (of_b.build, of_b.suite) = (of_b.build + a.builds.len() as u32, of_b.suite + a.suites.len() as u32);
    }
    // A report tells builds and suites apart by their names.
    for (of_a, of_b) in a.builds.iter_mut().zip(&mut b.builds) {
        if (&of_a.name, of_a.platform) == (&of_b.name, of_b.platform) && of_a.jdk != of_b.jdk {
            (of_a.name, of_b.name) = (of_a.jdk.clone(), of_b.jdk.clone());
        }
    }
    for (of_a, of_b) in a.suites.iter_mut().zip(&mut b.suites) {
        if of_a.name == of_b.name && of_a.root != of_b.root {
            (of_a.name, of_b.name) = (of_a.root.clone(), of_b.root.clone());
        }
    }
    a.builds.extend(b.builds);
    a.suites.extend(b.suites);
    a.setups.extend(b.setups);
    Ok(())
}

/// The same test, directory or group in another tree: the longest end of its path that is there.
pub fn in_tree(selector: &str, directory: &Path, tree: &Path) -> Result<String> {
    let name = selector.rfind('/').map_or(0, |slash| slash + 1);
    let (path, tail) =
        selector.split_at(selector[name..].find(['#', '?', ':']).map_or(selector.len(), |at| name + at));
    let path = directory.join(path);
    let parts: Vec<_> = path.iter().skip(1).filter(|part| *part != "..").collect();
    // A suite's root stands for the other tree's, whatever that is called.
    let shortest = usize::from(!path.join("TEST.ROOT").exists());
    let ends = (0..(parts.len() + 1).saturating_sub(shortest))
        .map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    let found =
        ends.flat_map(|end| [tree.join(&end), tree.join("test").join(end)]).find(|path| path.exists());
    let found = found.with_context(|| format!("there is no `{selector}` in {}", tree.display()))?;
    Ok(super::builds::text(&found)? + tail)
}
