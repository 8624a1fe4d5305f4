//! A failure that needs a second copy of its test is set aside, and no other is.

use std::time::Duration;

use jtfarm_model::*;
use rand::Rng;

use crate::counting::assert_exact;
use crate::farm::{Farm, Faults};
use crate::machine::Situation;
use crate::{machine, ran, runs, submission};

const RUNS: u32 = 40;

type Chance = fn(&Situation) -> f64;

struct Outcomes {
    with_collisions: u64,
    tally: Tally,
    started: u64,
}

/// Campaigns of one test on one machine, in which a run fails with the chance that `fails` gives.
fn campaigns(count: u64, fails: Chance) -> Outcomes {
    let mut all = Outcomes { with_collisions: 0, tally: Tally::default(), started: 0 };
    for seed in 0..count {
        let mut farm = Farm::new(
            seed,
            Faults::default(),
            Box::new(move |random, situation| {
                let outcome =
                    if random.random_bool(fails(situation)) { Outcome::Failed } else { Outcome::Passed };
                ran(outcome, Way::Jtreg, Duration::from_millis(random.random_range(200..300)))
            }),
        );
        farm.replays = seed % 3 > 0;
        farm.add_worker(machine(2 + seed as u32 % 4));
        let id = farm.submit("", submission(1, 1 + seed as usize % 2, runs(RUNS)));
        farm.run_to_rest(id);
        assert_exact(&farm, id, RUNS.into(), seed);
        let tally = farm.disk.campaign(id).campaign.progress.tally;
        if tally.collisions > 0 {
            assert_eq!(farm.world.starts.last().unwrap().copies, 0, "seed {seed}");
        }
        all.with_collisions += u64::from(tally.collisions > 0);
        all.tally += tally;
        all.started += farm.world.starts.len() as u64;
    }
    all
}

fn trials() -> u64 {
    std::env::var("JTFARM_TRIALS").map_or(200, |trials| trials.parse().unwrap())
}

fn under_load(situation: &Situation) -> bool {
    situation.copies > 0 || situation.conditions.load > 0
}

#[test]
fn a_fixed_port_counts_no_failure() {
    let all = campaigns(trials(), |situation| situation.copies.min(1) as f64);
    println!(
        "fixed port: found in {} of {}, {} failures counted",
        all.with_collisions,
        trials(),
        all.tally.failures()
    );
    assert_eq!((all.with_collisions, all.tally.failures()), (trials(), 0));
}

#[test]
fn flakes_and_races_that_need_load_keep_their_failures() {
    let cases: [(&str, Chance); 7] = [
        ("always", |_| 1.0),
        ("50%", |_| 0.5),
        ("20%", |_| 0.2),
        ("2%", |_| 0.02),
        ("100% under load", |it| if under_load(it) { 1.0 } else { 0.0 }),
        ("50% under load", |it| if under_load(it) { 0.5 } else { 0.0 }),
        ("20% under load", |it| if under_load(it) { 0.2 } else { 0.0 }),
    ];
    for (name, fails) in cases {
        let all = campaigns(trials(), fails);
        let extra = (all.started - all.tally.attempts()) as f64 / trials() as f64;
        let rate = all.tally.failures() as f64 / all.tally.trials() as f64;
        println!(
            "{name}: wrongly set aside in {} of {}, rate {rate:.3}, {extra:.1} extra runs",
            all.with_collisions,
            trials()
        );
        assert!(all.with_collisions <= trials() / 100, "{name}: {}", all.with_collisions);
    }
}
