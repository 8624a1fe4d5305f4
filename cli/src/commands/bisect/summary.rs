//! Gathers what a bisection has to say at its end.

use anyhow::Result;
use itertools::Itertools;
use jtfarm_bisect::{Direction, Finding};

use super::driver::{Driver, Ending};
use super::range::Range;
use crate::plan::revisions::Revisions;
use crate::view::bisection::{Cause, Goal, Outcome, Role, Summary, Suspect, Tried};

/// Of a longer row of suspects, only the newest are listed.
const MOST_SUSPECTS: usize = 20;

pub fn of(ending: &Ending, driver: &Driver, range: &Range, revisions: &Revisions) -> Result<Summary> {
    let Driver { search, campaigns, skipped, .. } = driver;
    let describe =
        |commit: usize, format| revisions.builder.repository.describe(&range.commits[commit].id, format);
    let estimate = search
        .estimate()
        .filter(|_| !matches!(ending, Ending::Found(Finding::NoChange | Finding::NoFailure)));
    let mut suspects = estimate.as_ref().map(|it| it.suspects.clone()).unwrap_or_default();
    // Commits without the test cannot be told from the one that adds it, and cannot have made it fail.
    let adds_test = match suspects.split_last() {
        Some((&last, others)) if range.direction == Direction::Regression => {
            let lacks_test = |commit: &usize| !range.has_test(*commit);
            range.has_test(last) && others.iter().all(lacks_test) && lacks_test(&(last - 1))
        }
        _ => false,
    };
    if adds_test {
        suspects.drain(..suspects.len() - 1);
    }
    let outcome = match ending {
        Ending::Found(Finding::Change(_)) if suspects.len() == 1 => Outcome::Found,
        Ending::Found(Finding::Change(_)) => Outcome::Several,
        Ending::Found(Finding::NoChange) => Outcome::GoodFails,
        Ending::Found(Finding::NoFailure) => Outcome::BadPasses,
        Ending::OutOfBudget => Outcome::OutOfBudget,
        Ending::Interrupted => Outcome::Interrupted,
    };
    let suspect = |&commit: &usize| -> Result<Suspect> {
        let id = range.commits[commit].id.to_string();
        Ok(Suspect {
            commit: id,
            subject: describe(commit, "%s")?,
            author: describe(commit, "%an")?,
            date: describe(commit, "%cs")?,
        })
    };
    let tried = |commit: usize| -> Result<Tried> {
        let (sample, history) = (search.sample(commit), search.history());
        let roles = [
            (Role::GoodEnd, Some(history.good_end())),
            (Role::BadEnd, Some(history.bad_end())),
            (Role::Before, estimate.as_ref().and_then(|it| it.before)),
            (Role::After, estimate.as_ref().and_then(|it| it.after)),
        ];
        let results = campaigns.results(commit);
        let cause = |(signature, runs): (&jtfarm_model::Signature, u64)| Cause {
            signature: signature.id.clone(),
            title: signature.title.clone(),
            runs,
        };
        Ok(Tried {
            commit: range.commits[commit].id.to_string(),
            subject: describe(commit, "%s")?,
            roles: roles
                .into_iter()
                .filter(|(_, holder)| *holder == Some(commit))
                .map(|(role, _)| role)
                .collect(),
            sample,
            causes: results.causes().into_iter().map(cause).collect(),
            campaign: campaigns.campaign(commit),
            skipped: skipped.get(&commit).cloned(),
            undisturbed: campaigns.why_undisturbed(commit),
        })
    };
    let indexes = campaigns.indexes().into_iter().chain(skipped.keys().copied()).sorted().dedup();
    Ok(Summary {
        outcome,
        goal: if range.direction == Direction::Fix { Goal::Fix } else { Goal::FirstBad },
        commit: suspects.first().filter(|_| outcome == Outcome::Found).map(suspect).transpose()?,
        adds_test,
        probability: estimate.as_ref().map(|it| it.probability),
        suspect_count: suspects.len(),
        suspects: suspects.iter().tail(MOST_SUSPECTS).map(suspect).try_collect()?,
        good_side: estimate.as_ref().map(|it| it.good),
        bad_side: estimate.as_ref().map(|it| it.bad),
        tried: indexes.map(tried).try_collect()?,
        is_aimed: campaigns.aim().is_some(),
        builds: driver.builds,
        runs: driver.runs,
        seconds: driver.began.elapsed().as_secs_f64(),
    })
}
