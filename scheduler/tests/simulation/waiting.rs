//! A campaign that waits says why, and for how long.

use std::time::Duration;

use jtfarm_model::*;
use jtfarm_scheduler::{Control, Policy, Scheduler};

use crate::farm::{Farm, LEASE_TIMEOUT};
use crate::sharing::{farm, steady};
use crate::{machine, runs, seconds, submission};

fn submit(farm: &mut Farm, count: u32, change: impl FnOnce(&mut Settings)) -> CampaignId {
    let mut submission = submission(1, 1, runs(count));
    change(&mut submission.settings);
    farm.submit("ann", submission)
}

/// As it is stored, which is what every view reads.
fn progress(farm: &Farm, id: CampaignId) -> Progress {
    farm.disk.campaign(id).campaign.progress
}

fn queued(farm: &Farm, id: CampaignId) -> Queued {
    match &progress(farm, id).waits[..] {
        [Wait::Queued(queued)] => queued.clone(),
        other => panic!("{other:?}"),
    }
}

fn shortage(farm: &Farm, id: CampaignId) -> String {
    match &progress(farm, id).waits[..] {
        [Wait::Unserved(unserved)] => unserved.shortage.to_string(),
        other => panic!("{other:?}"),
    }
}

fn assert_near(estimate: Option<Duration>, actual: Duration) {
    let error = estimate.unwrap().abs_diff(actual);
    assert!(error <= seconds(20), "{estimate:?} was estimated, and it took {actual:?}");
}

#[test]
fn campaigns_behind_a_higher_priority_know_their_place_and_their_start() {
    let mut farm = farm(1, 1, steady(seconds(10)));
    let holder = submit(&mut farm, 30, |it| it.priority = 5);
    farm.run_for(seconds(1));
    let last = submit(&mut farm, 1, |_| {});
    assert_eq!((queued(&farm, last).place, queued(&farm, last).starts_in), (1, None));

    let tied = submit(&mut farm, 1, |_| {});
    let next = submit(&mut farm, 1, |it| it.priority = 2);
    farm.run_for(seconds(60));
    let places =
        [next, last, tied].map(|id| queued(&farm, id)).map(|it| (it.behind.campaign, it.place, it.tied));
    assert_eq!(places, [(holder, 1, 0), (holder, 2, 1), (holder, 2, 1)]);
    assert_eq!(progress(&farm, holder).waits, []);

    let (asked, time_left, starts_in) =
        (farm.world.now, progress(&farm, holder).time_left, queued(&farm, next).starts_in);
    farm.run_to_rest(holder);
    assert_near(time_left, farm.world.now - asked);
    assert_near(starts_in, farm.world.now - asked);
    assert_eq!((progress(&farm, next).waits, progress(&farm, holder).time_left), (vec![], None));
    assert_eq!((queued(&farm, last).behind.campaign, queued(&farm, last).place), (next, 1));

    farm.control(last, Control::Interrupt);
    assert_eq!(progress(&farm, last).waits, []);
}

#[test]
fn a_long_run_holds_up_any_priority_but_only_on_its_own_worker() {
    let mut farm = farm(2, 1, steady(seconds(1000)));
    let holder = submit(&mut farm, 1, |it| it.workers = vec!["0".to_owned()]);
    farm.run_for(seconds(20));
    let urgent = submit(&mut farm, 1, |it| (it.workers, it.priority) = (vec!["0".to_owned()], 9));
    let elsewhere = submit(&mut farm, 1, |_| {});
    farm.run_for(seconds(20));
    assert_eq!((queued(&farm, urgent).behind.campaign, queued(&farm, urgent).starts_in), (holder, None));
    assert_eq!((progress(&farm, holder).waits, progress(&farm, elsewhere).waits), (vec![], vec![]));

    let worker = farm.scheduler.workers().find(|it| it.record.machine.name == "0").unwrap();
    let running: Vec<_> = worker.running.iter().map(|it| (it.campaign, &*it.test, it.runs)).collect();
    assert_eq!((running, worker.leased_runs), (vec![(holder, "T0.java", 1)], 2));
}

#[test]
fn campaigns_that_take_turns_are_not_queued() {
    let mut farm = farm(1, 1, steady(seconds(1)));
    let both = [(); 2].map(|()| submit(&mut farm, 100, |_| {}));
    farm.run_for(seconds(10));
    for _ in 0..60 {
        farm.run_for(seconds(1));
        assert_eq!(both.map(|id| progress(&farm, id).waits), [[], []]);
    }
    let (asked, time_left) = (farm.world.now, progress(&farm, both[0]).time_left);
    farm.run_to_rest(both[0]);
    assert_near(time_left, farm.world.now - asked);
}

#[test]
fn a_campaign_without_workers_names_the_demand_that_the_farm_cannot_meet() {
    let mut farm = farm(0, 1, steady(seconds(1)));
    let first = submit(&mut farm, 1, |_| {});
    assert_eq!(shortage(&farm, first), "the farm has no worker");
    farm.add_worker(Machine { labels: vec!["big".to_owned()], ..machine(1) });
    farm.add_worker(Machine {
        labels: vec!["arm".to_owned()],
        platforms: vec![Platform::Aarch64],
        ..machine(1)
    });
    (2..5).for_each(|_| farm.add_worker(machine(1)));
    farm.run_to_rest(first);
    farm.scheduler.admit("2", Admission::Draining, String::new()).unwrap();
    farm.scheduler.admit("3", Admission::Quarantined, String::new()).unwrap();
    farm.scheduler.disconnect("3");
    farm.scheduler.disconnect("4");

    for (workers, labels, expected) in [
        ("9", "big", "the farm has no worker named `9`"),
        ("", "big gpu", "the farm has no worker with the label `gpu`"),
        ("", "big arm", "the farm has no worker with the labels `big` and `arm`"),
        ("2", "big", "the farm has no worker named `2` with the label `big`"),
        ("", "arm", "the farm has no worker with the label `arm` for x86_64"),
        ("2", "", "worker 2 is drained"),
        ("4", "", "worker 4 is gone"),
        ("2 3 9", "", "worker 2 is drained, worker 3 is quarantined and gone"),
    ] {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect();
        let id = submit(&mut farm, 1, |it| (it.workers, it.labels) = (words(workers), words(labels)));
        assert_eq!(shortage(&farm, id), expected);
    }

    let impatient =
        submit(&mut farm, 1, |it| (it.workers, it.wait_for_workers) = (vec!["2".to_owned()], seconds(5)));
    farm.run_to_rest(impatient);
    let SavedCampaign { campaign, cells, .. } = farm.disk.campaign(impatient);
    assert_eq!(
        cells[&CellId(0)].not_run.as_ref().unwrap().detail,
        "no worker could serve it: worker 2 is drained"
    );
    assert_eq!(campaign.progress.waits, []);
}

#[test]
fn a_worker_that_has_gone_strands_its_runs_and_is_remembered_as_last_seen() {
    let mut farm = farm(1, 1, steady(seconds(1000)));
    let id = submit(&mut farm, 1, |_| {});
    farm.run_for(seconds(100));
    farm.scheduler.disconnect("0");
    let last_seen = farm.scheduler.workers().next().unwrap().record.last_seen.unwrap();
    assert!(last_seen >= seconds(95));
    farm.disk.commit(farm.scheduler.poll(farm.world.now).changes);
    assert!(matches!(&progress(&farm, id).waits[..], [Wait::Stranded(stranded)] if stranded.worker == "0"));

    let later = submit(&mut farm, 1, |it| it.wait_for_workers = seconds(600));
    let [Wait::Unserved(unserved)] = &progress(&farm, later).waits[..] else { panic!("it must wait") };
    assert_near(unserved.gives_up_in, LEASE_TIMEOUT + seconds(600));

    let restarted = Scheduler::new(Policy::default(), farm.disk.saved(), seconds(5000));
    let worker = restarted.workers().next().unwrap();
    assert_eq!((worker.connected, worker.busy_slots(), worker.record.last_seen), (false, 0, Some(last_seen)));
}
