//! Slots are kept busy, and shared as asked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jtfarm_model::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::farm::{Behaviour, Farm, Faults};
use crate::machine::Situation;
use crate::{machine, ran, runs, seconds, submission};

pub fn farm(workers: u32, slots: u32, behaviour: Behaviour) -> Farm {
    let mut farm = Farm::new(1, Faults::default(), behaviour);
    (0..workers).for_each(|_| farm.add_worker(machine(slots)));
    farm
}

pub fn steady(length: Duration) -> Behaviour {
    Box::new(move |_, _| ran(Outcome::Passed, Way::Replay, length))
}

#[test]
fn a_thousand_workers_stay_busy_and_end_together() {
    // From one second to five minutes, evenly on a log scale, and a fifth either way from run to run.
    let mixed: Behaviour = Box::new(|random, &Situation { cell, .. }| {
        let typical = 300_f64.powf(SmallRng::seed_from_u64(cell.id.0.into()).random());
        ran(Outcome::Passed, Way::Replay, Duration::from_secs_f64(typical * random.random_range(0.8..1.2)))
    });
    let slots = 2000.0;
    let mut farm = farm(1000, 2, mixed);
    let id = farm.submit("", submission(5000, 4, runs(3)));
    farm.run_to_rest(id);

    let last_start = farm.world.starts.iter().map(|start| start.at).max().unwrap();
    let busy: f64 =
        farm.world.starts.iter().map(|start| start.length.min(last_start - start.at).as_secs_f64()).sum();
    let utilisation = busy / slots / last_start.as_secs_f64();
    let best = farm.world.starts.iter().map(|start| start.length.as_secs_f64()).sum::<f64>() / slots;
    let excess = farm.world.now.as_secs_f64() / best - 1.0;
    println!(
        "slots {:.2}% busy while work remained; ended {:.2}% after the best possible time",
        utilisation * 100.0,
        excess * 100.0
    );
    assert_eq!(farm.world.starts.len(), 60_000);
    assert!(utilisation >= 0.98 && excess <= 0.05);
}

#[test]
fn cells_are_spread_over_hosts_and_then_stay_where_they_are_warm() {
    let mut farm = farm(20, 2, steady(seconds(10)));
    let id = farm.submit("", submission(400, 1, runs(60)));
    farm.run_to_rest(id);
    let mut hosts: BTreeMap<CellId, BTreeSet<usize>> = BTreeMap::new();
    for start in &farm.world.starts {
        hosts.entry(start.run.cell).or_default().insert(start.worker);
    }
    let mean = hosts.values().map(BTreeSet::len).sum::<usize>() as f64 / 400.0;
    assert!(hosts.values().all(|hosts| hosts.len() >= 2));
    assert!(mean < 6.0, "a cell was on {mean} of 20 hosts on average");
}

#[test]
fn an_urgent_campaign_starts_within_one_run_of_a_soak() {
    let mut farm = farm(50, 4, steady(seconds(30)));
    farm.submit(
        "nightly",
        submission(300, 1, StopRule { duration: Some(seconds(604_800)), ..StopRule::default() }),
    );
    farm.run_for(seconds(1000));
    let mut urgent = submission(1, 1, runs(20));
    urgent.settings.priority = 1;
    let submitted = farm.world.now;
    let id = farm.submit("engineer", urgent);
    farm.run_to_rest(id);
    let latest =
        farm.world.starts.iter().filter(|start| start.campaign == id).map(|start| start.at).max().unwrap();
    assert!(latest - submitted <= seconds(30), "{:?}", latest - submitted);
}

#[test]
fn a_cell_without_a_worker_waits_alone_and_then_leaves_the_campaign_incomplete() {
    for worker_comes in [true, false] {
        let mut farm = farm(1, 2, steady(seconds(1)));
        let mut both = submission(1, 2, runs(4));
        both.plan.builds.push(Build { platform: Platform::Aarch64, ..Build::default() });
        both.plan.setups[0].build = 1;
        both.settings.wait_for_workers = seconds(60);
        let id = farm.submit("", both);
        let shortage =
            Shortage::Missing(MissingWorker { platform: Some(Platform::Aarch64), ..Default::default() });
        let unserved = Unserved { cells: 1, shortage, gives_up_in: Some(seconds(60)) };
        assert_eq!(farm.scheduler.campaign(id).unwrap().progress.waits, [Wait::Unserved(unserved)]);
        farm.run_for(seconds(30));
        assert_eq!(farm.disk.counted.len(), 4);
        if worker_comes {
            farm.add_worker(Machine { platforms: vec![Platform::Aarch64], ..machine(1) });
        }
        farm.run_to_rest(id);
        let expected =
            if worker_comes { (CampaignState::Finished, 8) } else { (CampaignState::Incomplete, 4) };
        assert_eq!((farm.disk.campaign(id).campaign.state, farm.disk.counted.len()), expected);
    }
}

#[test]
fn a_campaign_keeps_to_the_workers_that_it_picks() {
    let mut farm = farm(2, 1, steady(seconds(1)));
    farm.add_worker(Machine { labels: vec!["big".to_owned()], ..machine(1) });
    for (workers, labels, expected) in [(vec!["1"], vec![], 1), (vec![], vec!["big"], 2)] {
        let mut picky = submission(1, 1, runs(9));
        picky.settings.workers = workers.into_iter().map(String::from).collect();
        picky.settings.labels = labels.into_iter().map(String::from).collect();
        let id = farm.submit("", picky);
        farm.run_to_rest(id);
        let used: BTreeSet<usize> =
            farm.world.starts.iter().filter(|start| start.campaign == id).map(|start| start.worker).collect();
        assert_eq!(used, BTreeSet::from([expected]));
    }
}
