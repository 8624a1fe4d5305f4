//! Every run is counted exactly once, whatever happens to messages and processes.

use jtfarm_model::*;
use jtfarm_scheduler::Control;
use rand::Rng;

use crate::farm::{Behaviour, Farm, Faults};
use crate::machine::{Sickness, Situation};
use crate::{machine, ran, runs, seconds, submission};

const TIMEOUT_RATE: f64 = 0.3;

/// Timeouts take twenty times as long as passes, and do not depend on the ordinal.
fn slow_timeouts() -> Behaviour {
    Box::new(|random, _| match random.random_bool(TIMEOUT_RATE) {
        true => ran(Outcome::TimedOut, Way::Jtreg, seconds(20)),
        false => ran(Outcome::Passed, Way::Jtreg, seconds(1)),
    })
}

fn farm(seed: u64, workers: u64, faults: Faults, behaviour: Behaviour) -> Farm {
    let mut farm = Farm::new(seed, faults, behaviour);
    (0..workers).for_each(|worker| farm.add_worker(machine(1 + (seed + worker) as u32 % 3)));
    farm
}

pub fn assert_exact(farm: &Farm, id: CampaignId, asked: u64, seed: u64) {
    let saved = farm.disk.campaign(id);
    let reasons: Vec<_> = saved.cells.values().filter_map(|state| state.not_run.as_ref()).collect();
    assert_eq!(saved.campaign.state, CampaignState::Finished, "seed {seed}: {reasons:?}");
    assert_eq!(saved.cells.len(), saved.campaign.progress.cells as usize, "seed {seed}");
    for (cell, state) in &saved.cells {
        let results =
            farm.disk.counted.values().filter(|result| (result.campaign, result.run.cell) == (id, *cell));
        let mut tally = TallyByWay::default();
        results.for_each(|result| tally[result.execution.way].count(result.execution.outcome));
        assert_eq!((state.counted().runs(), state.tally), (asked, tally), "seed {seed}");
    }
    assert_eq!(
        saved.campaign.progress.tally,
        saved.cells.values().map(CellState::counted).sum(),
        "seed {seed}"
    );
}

#[test]
fn thousands_of_hostile_schedules_end_with_exactly_the_runs_asked_for() {
    let faults = Faults {
        lost: 0.1,
        doubled: 0.1,
        late: 0.05,
        partition: 0.02,
        worker_restart: 0.01,
        coordinator_restart: 0.02,
        full_disk: 0.02,
    };
    let (mut redone, mut superseded, mut full_disks, mut host_faults, mut set_aside) = (0, 0, 0, 0, 0);
    for seed in 0..3000 {
        // One schedule in seven has a test whose first runs break whatever worker they are on.
        let mut honest = slow_timeouts();
        let behaviour: Behaviour = Box::new(move |random, situation| {
            match seed % 7 == 0 && situation.run.cell.0 == 0 && situation.run.ordinal < 4 {
                true => ran(Outcome::HostFault, Way::Jtreg, seconds(1)),
                false => honest(random, situation),
            }
        });
        let mut farm = Farm::new(seed, faults, behaviour);
        farm.replays = seed % 11 > 2;
        let healthy = 1 + seed as usize % 4;
        (0..healthy).for_each(|worker| farm.add_worker(machine(1 + (seed as u32 + worker as u32) % 3)));
        match seed % 13 {
            0..3 => farm.add_sick_worker(machine(2), Sickness::BadCache),
            3..6 => farm.add_sick_worker(machine(2), Sickness::HostFaults),
            _ => {}
        }
        let asked = 1 + seed as u32 % 9;
        let id = farm.submit("", submission(1 + seed as usize % 3, 1 + seed as usize % 2, runs(asked)));
        if seed % 5 == 0 {
            farm.run_for(seconds(seed % 20));
            farm.control(id, Control::Interrupt);
            farm.run_to_rest(id);
            if farm.disk.campaign(id).campaign.state == CampaignState::Interrupted {
                farm.control(id, Control::Extend { more: StopRule::default(), tethered: false });
            }
        }
        farm.run_to_rest(id);
        assert_exact(&farm, id, asked.into(), seed);
        let quarantined = farm.workers_that_are(WorkerState::Quarantined);
        assert!(quarantined.iter().all(|name| *name == healthy.to_string()), "seed {seed}: {quarantined:?}");
        let tally = farm.disk.campaign(id).campaign.progress.tally;
        redone += farm.world.starts.len().saturating_sub(farm.disk.counted.len());
        superseded += farm.disk.superseded.len();
        (full_disks, host_faults) = (full_disks + farm.world.full_disks, host_faults + tally.host_faults);
        set_aside += farm.workers_that_are(WorkerState::SetAside).len();
    }
    let bites = (redone, superseded, full_disks, host_faults, set_aside);
    println!("redone, superseded, full disks, host faults, workers set aside: {bites:?}");
    assert!(
        redone > 1000 && superseded > 100 && full_disks > 1000 && host_faults > 1000 && set_aside > 100,
        "the faults must bite: {bites:?}"
    );
}

/// A lease that lapses leaves two executions of a run. Taking the first to arrive would favour the pass.
#[test]
fn slow_outcomes_are_not_under_counted_when_leases_lapse() {
    let faults = Faults {
        lost: 0.05,
        doubled: 0.1,
        late: 0.02,
        partition: 0.003,
        coordinator_restart: 0.005,
        ..Faults::default()
    };
    let mut tally = Tally::default();
    let mut superseded = 0;
    for seed in 0..400 {
        let mut farm = farm(seed, 4, faults, slow_timeouts());
        let id = farm.submit("", submission(2, 1, runs(40)));
        farm.run_to_rest(id);
        tally += farm.disk.campaign(id).campaign.progress.tally;
        superseded += farm.disk.superseded.len();
    }
    let rate = tally.timed_out as f64 / tally.trials() as f64;
    assert!(superseded > 50, "only {superseded} superseded");
    assert!((rate - TIMEOUT_RATE).abs() < 0.008, "{rate}");
}

#[test]
fn stop_rules_let_every_started_run_finish_and_count() {
    let rules = [
        StopRule { duration: Some(seconds(10)), ..StopRule::default() },
        StopRule { max_failures: Some(2), ..StopRule::default() },
    ];
    for (seed, stop) in (0..60).zip(rules.into_iter().cycle()) {
        let mut farm =
            farm(seed, 1 + seed % 3, Faults { doubled: 0.2, ..Faults::default() }, slow_timeouts());
        let id = farm.submit("", submission(2, 1, stop));
        farm.run_to_rest(id);
        let saved = farm.disk.campaign(id);
        // A failure beside a copy of its test is tried some more times, under its own ordinal.
        let mut seen = std::collections::BTreeSet::new();
        farm.world.starts.retain(|start| seen.insert(start.run));
        assert_eq!(saved.campaign.progress.tally.runs(), farm.world.starts.len() as u64, "seed {seed}");
        match stop.duration {
            Some(limit) => {
                assert!(farm.world.starts.iter().all(|start| start.at <= limit + seconds(2)), "seed {seed}")
            }
            None => assert!(
                saved.cells.values().all(|state| (2..=16).contains(&state.counted().failures())),
                "seed {seed}"
            ),
        }
    }
}

#[test]
fn replays_that_differ_from_jtreg_are_set_aside_and_redone() {
    let unfaithful: Behaviour =
        Box::new(|_, &Situation { cell, run, .. }| match cell.no_replay || run.ordinal % 2 == 0 {
            true => ran(Outcome::Passed, Way::Jtreg, seconds(2)),
            false => ran(Outcome::Failed, Way::Replay, seconds(1)),
        });
    let mut farm = farm(1, 2, Faults::default(), unfaithful);
    let id = farm.submit("", submission(1, 1, runs(100)));
    farm.run_to_rest(id);
    assert_exact(&farm, id, 100, 1);
    let state = &farm.disk.campaign(id).cells[&CellId(0)];
    assert_eq!((state.counted().passed, state.replay_distrusted), (100, true));
    assert!((5..15).contains(&state.tally[Way::Replay].failed), "{state:?}");
}

#[test]
fn a_cell_that_keeps_killing_its_worker_is_stopped() {
    let behaviour: Behaviour = Box::new(|_, &Situation { cell, .. }| {
        ran(Outcome::Passed, Way::Jtreg, seconds(if cell.id.0 == 0 { 50 } else { 1 }))
    });
    let mut farm = farm(0, 1, Faults::default(), behaviour);
    let id = farm.submit("", submission(2, 1, runs(3)));
    while farm.scheduler.campaign(id).is_some() {
        farm.run_for(seconds(6));
        if farm.machines[0].running_cells().contains(&CellId(0)) {
            farm.restart_worker(0);
        }
    }
    let saved = farm.disk.campaign(id);
    assert_eq!(saved.campaign.state, CampaignState::Incomplete);
    assert_eq!(saved.cells[&CellId(0)].not_run.as_ref().unwrap().kind, NotRunKind::KillsWorkers);
    assert_eq!(saved.cells[&CellId(1)].counted().passed, 3);
}

#[test]
fn a_cell_filtered_on_one_kind_of_worker_runs_on_another() {
    let behaviour: Behaviour =
        Box::new(|_, &Situation { machine, cell, .. }| match cell.id.0 == 1 || machine.cores < 8 {
            true => (Ending::NotRun(NotRun::new(NotRunKind::Requires, "cores")), seconds(1)),
            false => ran(Outcome::Passed, Way::Jtreg, seconds(1)),
        });
    let mut farm = farm(0, 2, Faults::default(), behaviour);
    farm.add_worker(Machine { cores: 8, ..machine(1) });
    let id = farm.submit("", submission(2, 1, runs(500)));
    farm.run_to_rest(id);
    let saved = farm.disk.campaign(id);
    assert_eq!(
        (saved.campaign.state, saved.cells[&CellId(0)].counted().passed),
        (CampaignState::Finished, 500)
    );
    assert_eq!(saved.cells[&CellId(0)].not_run, None);
    assert_eq!(saved.cells[&CellId(1)].not_run, Some(NotRun::new(NotRunKind::Requires, "cores")));
    assert!(farm.world.starts.len() < 520, "filtered cells were repeated: {}", farm.world.starts.len());
}

#[test]
fn extending_adds_runs_with_new_ordinals() {
    let mut farm = farm(0, 2, Faults::default(), slow_timeouts());
    let id = farm.submit("", submission(2, 1, runs(5)));
    for (more, total) in [(runs(3), 8), (StopRule::default(), 16)] {
        farm.run_to_rest(id);
        farm.control(id, Control::Extend { more, tethered: false });
        farm.run_to_rest(id);
        assert_exact(&farm, id, total, 0);
    }
    assert!(!farm.disk.campaign(id).campaign.has_fixed_count());
}
