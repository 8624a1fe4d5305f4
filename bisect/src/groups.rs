//! The suspects that runs of the built commits cannot tell apart, and the builds that would.

use std::collections::BTreeSet;

use crate::history::{History, Suspicion};
use crate::posterior::entropy;

/// A commit that the user has ruled out is built only if it tells this many times as much as any other.
const RELUCTANCE: f64 = 4.0;
/// After this many builds of a group have been of no use, those between two of them are not tried.
const MOST_WASTED_BUILDS: usize = 6;

pub struct Group {
    /// The oldest first. One may be [`History::no_change`].
    pub suspects: Vec<usize>,
    pub weight: f64,
    /// Whether each built commit is bad if one of the suspects made the change.
    pub makes_bad: Vec<bool>,
    /// The commit that best divides the suspects, of all and of those that need no building.
    pub best: Option<Divider>,
    pub best_kept: Option<Divider>,
}

#[derive(Clone, Copy)]
pub struct Divider {
    pub commit: usize,
    /// What it is expected to tell if the group has the right suspect, in nats.
    pub information: f64,
}

/// What is known of commits besides their runs.
#[derive(Default)]
pub struct Availability {
    /// They can be run, in the order in which they were built.
    pub built: Vec<usize>,
    /// Their JDK is at hand.
    pub kept: BTreeSet<usize>,
    /// They do not have the test.
    pub absent: BTreeSet<usize>,
    /// They were tried, and do not build or cannot run the test.
    pub broken: BTreeSet<usize>,
}

pub fn divide(history: &History, availability: &Availability) -> Vec<Group> {
    let suspects: Vec<usize> = (0..history.weights.len()).filter(|&it| history.weights[it] > 0.0).collect();
    let mut parts = vec![suspects];
    for &commit in &availability.built {
        let halves = parts.iter().flat_map(|part| {
            let (inside, outside) = part.iter().partition(|&&suspect| history.contains(commit, suspect));
            [inside, outside]
        });
        parts = halves.filter(|half: &Vec<usize>| !half.is_empty()).collect();
    }
    parts.into_iter().map(|suspects| group(history, availability, suspects)).collect()
}

fn group(history: &History, availability: &Availability, suspects: Vec<usize>) -> Group {
    let mut weight_before = vec![0.0];
    for &suspect in &suspects {
        weight_before.push(weight_before[weight_before.len() - 1] + history.weights[suspect]);
    }
    let weight = weight_before[suspects.len()];
    let place = |commit: usize| suspects.partition_point(|&suspect| suspect < commit);
    let broken: BTreeSet<usize> =
        suspects.iter().copied().filter(|it| availability.broken.contains(it)).collect();
    let divider = |commit: usize| {
        let places = || history.ancestors(commit).map(|range| (place(range.start), place(range.end)));
        let contained: usize = places().map(|(start, end)| end - start).sum();
        let share =
            places().map(|(start, end)| weight_before[end] - weight_before[start]).sum::<f64>() / weight;
        let reluctance = if history.suspicion(commit) == Suspicion::Unlikely { RELUCTANCE } else { 1.0 };
        let information = entropy(share) * chance_of_working(commit, &broken) / reluctance;
        (contained < suspects.len() && information > 0.0).then_some(Divider { commit, information })
    };
    let is_untried = |commit: &usize| {
        *commit < history.commits() && !availability.absent.contains(commit) && !broken.contains(commit)
    };
    let dividers: Vec<Divider> = suspects.iter().copied().filter(is_untried).filter_map(divider).collect();
    let best = |must_be_kept: bool| {
        let allowed = dividers.iter().filter(|it| !must_be_kept || availability.kept.contains(&it.commit));
        allowed.copied().max_by(|a, b| a.information.total_cmp(&b.information))
    };
    let makes_bad = availability.built.iter().map(|&commit| history.is_bad(commit, suspects[0])).collect();
    Group { best: best(false), best_kept: best(true), suspects, weight, makes_bad }
}

/// A build stays broken for some commits, and the more have failed, the further from them it pays to look.
fn chance_of_working(commit: usize, broken: &BTreeSet<usize>) -> f64 {
    let neighbours = [broken.range(..commit).next_back(), broken.range(commit..).next()];
    let Some(distance) = neighbours.iter().flatten().map(|it| it.abs_diff(commit)).min() else { return 1.0 };
    let chance = distance as f64 / (distance as f64 + 2_f64.powi(broken.len() as i32));
    match neighbours {
        [Some(_), Some(_)] if broken.len() >= MOST_WASTED_BUILDS => 0.0,
        [Some(_), Some(_)] => chance / 2.0,
        _ => chance,
    }
}
