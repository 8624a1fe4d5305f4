//! Ranges that are not a plain row of working commits, and ends that are not what they were said to be.

use std::collections::BTreeSet;

use crate::*;

fn from(first: usize, rate: f64) -> impl Fn(usize, bool) -> Option<f64> {
    move |commit, _| Some(if commit >= first { rate } else { 0.0 })
}

/// Branches that begin, take in others and are merged at random. Also returns each commit's ancestors.
fn with_merges(count: usize, random: &mut SmallRng) -> (Vec<Commit>, Vec<BTreeSet<usize>>) {
    let (mut commits, mut ancestors, mut tips) = (line(1), vec![BTreeSet::from([0])], vec![0]);
    while commits.len() < count || tips.len() > 1 {
        let (index, tip) = (commits.len(), random.random_range(0..tips.len()));
        let mut parents = vec![tips.swap_remove(tip)];
        if !tips.is_empty() && (index >= count || random.random_bool(0.2)) {
            parents.push(tips.swap_remove(0));
        } else if random.random_bool(0.2) {
            tips.push(parents[0]);
        }
        tips.push(index);
        ancestors.push(parents.iter().flat_map(|&it| ancestors[it].clone()).chain([index]).collect());
        commits.push(Commit { parents, suspicion: Suspicion::Normal });
    }
    (commits, ancestors)
}

#[test]
fn a_regression_or_a_fix_is_found_among_merges() {
    let mut builds = 0;
    for seed in 0..40 {
        let mut random = SmallRng::seed_from_u64(seed);
        let (commits, ancestors) = with_merges(120, &mut random);
        let blamed = random.random_range(1..commits.len());
        let direction = if seed % 2 == 0 { Direction::Regression } else { Direction::Fix };
        let is_bad =
            |commit: usize| ancestors[commit].contains(&blamed) == (direction == Direction::Regression);
        let search = Search::new(History::new(&commits, direction), None, []);
        let outcome = simulate(search, COSTS, seed, |commit, _| Some(if is_bad(commit) { 0.3 } else { 0.0 }));
        assert_eq!(outcome.suspects(), [blamed], "seed {seed}");
        builds += outcome.built.len();
    }
    assert!(builds <= 40 * 10, "{builds}");
}

#[test]
fn commits_that_do_not_build_are_stepped_around() {
    let with_broken = |broken: std::ops::Range<usize>, first| {
        let rate = |commit, _| from(first, 0.5)(commit, false).filter(|_| !broken.contains(&commit));
        simulate(regression(&line(1001)), COSTS, 1, rate)
    };
    let far = with_broken(450..550, 700);
    assert!(far.suspects() == [700] && far.built.len() <= 16, "{:?}", far.built);
    assert_eq!(with_broken(699..700, 700).suspects(), [699, 700]);
    let inside = with_broken(450..550, 500);
    assert_eq!(inside.suspects(), Vec::from_iter(450..=550));
    assert!(inside.built.len() <= 35, "{:?}", inside.built);
}

#[test]
fn the_commit_that_adds_a_failing_test_is_the_last_suspect() {
    let search = || Search::new(History::new(&line(101), Direction::Regression), None, 0..40);
    let outcome = simulate(search(), COSTS, 1, from(40, 0.5));
    assert_eq!(outcome.suspects(), Vec::from_iter(1..=40));
    assert!(outcome.built.len() <= 3 && outcome.built.iter().all(|it| *it >= 40), "{:?}", outcome.built);
    assert_eq!(simulate(search(), COSTS, 1, from(70, 0.5)).suspects(), [70]);
}

#[test]
fn commits_that_are_ruled_out_save_builds_but_take_no_blame_from_others() {
    let mut commits = line(1001);
    (0..1001).filter(|it| it % 125 != 0).for_each(|it| commits[it].suspicion = Suspicion::Unlikely);
    let outcome = simulate(regression(&commits), COSTS, 1, from(375, 0.5));
    assert!(outcome.suspects() == [375] && outcome.built.len() <= 6, "{:?}", outcome.built);
    assert_eq!(simulate(regression(&commits), COSTS, 1, from(300, 0.5)).suspects(), [300]);
}

#[test]
fn a_commit_that_changes_nothing_is_not_built_and_a_kept_one_is_preferred() {
    let mut commits = line(101);
    (1..100).step_by(2).for_each(|it| commits[it].suspicion = Suspicion::None);
    let mut search = regression(&commits);
    search.set_kept([20]);
    let outcome = simulate(search, COSTS, 1, from(62, 0.5));
    assert_eq!((outcome.suspects(), &outcome.built[..3]), (&[62][..], &[100, 0, 20][..]));
    assert!(outcome.built.iter().all(|it| it % 2 == 0), "{:?}", outcome.built);
}

#[test]
fn ends_that_do_not_differ_are_reported() {
    for (rate, finding) in [(0.0, Finding::NoFailure), (1.0, Finding::NoChange), (0.2, Finding::NoChange)] {
        for direction in [Direction::Regression, Direction::Fix] {
            let search = Search::new(History::new(&line(101), direction), None, []);
            let outcome = simulate(search, COSTS, 1, |_, _| Some(rate));
            assert_eq!(outcome.finding.as_ref(), Some(&finding), "{rate} {direction:?}");
            assert!(outcome.built.len() <= 3, "{rate} {direction:?} {:?}", outcome.built);
        }
    }
}

#[test]
fn a_failure_that_needs_the_load_of_a_build_blames_no_wrong_commit() {
    for first in [3, 10, 11, 16] {
        let rate = |commit, is_building| Some(if is_building && commit >= first { 0.5 } else { 0.0 });
        let outcome = simulate(regression(&line(17)), Costs { slots: 64, run: 0.1, ..COSTS }, 1, rate);
        assert!(outcome.suspects().is_empty() || outcome.suspects() == [first], "{:?}", outcome.finding);
    }
}
