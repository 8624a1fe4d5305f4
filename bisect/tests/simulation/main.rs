//! The search in virtual time, on coin flips.

mod git_bisect;
mod histories;
mod speed;

use jtfarm_bisect::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const COSTS: Costs = Costs { build: 300.0, run: 2.0, slots: 1 };
const MOST_RUNS: u64 = 100_000;

struct Outcome {
    finding: Option<Finding>,
    seconds: f64,
    /// The commits whose builds came to an end, and how many more were abandoned.
    built: Vec<usize>,
    abandoned: u32,
}

impl Outcome {
    fn suspects(&self) -> &[usize] {
        match &self.finding {
            Some(Finding::Change(estimate)) => &estimate.suspects,
            _ => &[],
        }
    }
}

fn line(commits: usize) -> Vec<Commit> {
    let commit =
        |index: usize| Commit { parents: Vec::from_iter(index.checked_sub(1)), suspicion: Suspicion::Normal };
    (0..commits).map(commit).collect()
}

fn regression(commits: &[Commit]) -> Search {
    Search::new(History::new(commits, Direction::Regression), None, [])
}

/// `rate` takes a commit and whether a build is going on, and gives `None` for a commit that does not build.
fn simulate(
    mut search: Search,
    costs: Costs,
    seed: u64,
    rate: impl Fn(usize, bool) -> Option<f64>,
) -> Outcome {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut outcome = Outcome { finding: None, seconds: 0.0, built: Vec::new(), abandoned: 0 };
    let mut building: Option<Building> = None;
    // A commit, its number of runs, the seconds that they still take, and whether a build has run beside them.
    let mut running: Option<(usize, u32, f64, bool)> = None;
    let (mut runs, mut all_runs) = (std::collections::BTreeMap::<usize, Runs>::new(), 0);
    while outcome.finding.is_none() && all_runs < MOST_RUNS {
        let wanted = search.next_build(costs, building);
        if wanted != building.map(|it| it.commit) {
            outcome.abandoned += u32::from(building.is_some());
            building = wanted.map(|commit| Building { commit, seconds: 0.0 });
        }
        let begin = |(commit, count)| (commit, count, f64::from(count) * costs.run, false);
        running = running.or_else(|| search.next_runs(costs).map(begin));
        let ends = [building.map(|it| costs.build - it.seconds), running.map(|it| it.2)];
        let step = ends.into_iter().flatten().min_by(f64::total_cmp).expect("the search is stuck");
        outcome.seconds += step;
        if let Some((commit, count, left, beside_build)) = &mut running {
            (*left, *beside_build) = (*left - step, *beside_build || building.is_some());
            if *left <= 0.0 {
                let of_commit = runs.entry(*commit).or_default();
                for _ in 0..*count {
                    let failed = random.random_bool(rate(*commit, *beside_build).unwrap());
                    of_commit.sample.count(failed);
                    of_commit.failed_undisturbed |= failed && !*beside_build;
                }
                all_runs += u64::from(*count);
                search.set_runs([(*commit, *of_commit)]);
                running = None;
            }
        }
        building.iter_mut().for_each(|it| it.seconds += step);
        if let Some(Building { commit, .. }) = building.take_if(|it| it.seconds >= costs.build - 1e-9) {
            outcome.built.push(commit);
            match rate(commit, false) {
                Some(_) => search.add_built(commit),
                None => search.add_broken(commit),
            }
        }
        outcome.finding = search.finding();
    }
    outcome
}
