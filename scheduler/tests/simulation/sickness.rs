//! A sick worker or a hostile test costs only itself.

use jtfarm_model::*;
use jtfarm_scheduler::Control;
use rand::Rng;

use crate::counting::assert_exact;
use crate::farm::{Behaviour, Farm, Faults};
use crate::machine::{Sickness, Situation};
use crate::{machine, ran, runs, seconds, submission};

fn farm(seed: u64, workers: &[Sickness], behaviour: Behaviour) -> Farm {
    let mut farm = Farm::new(seed, Faults::default(), behaviour);
    workers.iter().for_each(|&sickness| farm.add_sick_worker(machine(2), sickness));
    farm
}

fn passing() -> Behaviour {
    Box::new(|_, _| ran(Outcome::Passed, Way::Jtreg, seconds(5)))
}

fn on_builds(names: &[&str], stop: StopRule) -> Submission {
    let mut submission = submission(2, names.len(), stop);
    submission.plan.builds =
        names.iter().map(|&name| Build { name: name.to_owned(), ..Build::default() }).collect();
    submission.plan.setups.iter_mut().zip(0..).for_each(|(setup, build)| setup.build = build);
    submission
}

#[test]
fn a_worker_that_cannot_prepare_is_set_aside_and_its_twin_finishes() {
    let mut farm = farm(0, &[Sickness::BadCache, Sickness::None], passing());
    let id = farm.submit("", submission(3, 1, runs(4)));
    farm.run_for(seconds(2));
    assert_eq!(farm.scheduler.campaign(id).unwrap().progress.notices, ["worker 0 is set aside: bad cache"]);
    farm.run_to_rest(id);
    assert_exact(&farm, id, 4, 0);
    assert_eq!(farm.workers_that_are(WorkerState::SetAside), ["0"]);
}

#[test]
fn twins_that_each_lack_a_build_run_the_other_and_a_build_that_none_has_falls_short() {
    let lacks = |build| Sickness::LacksBuild { build };
    let mut farm = farm(0, &[lacks("a"), lacks("b")], passing());
    let id = farm.submit("", on_builds(&["a", "b"], runs(6)));
    farm.run_to_rest(id);
    assert_exact(&farm, id, 6, 0);

    farm.machines[1].sickness = lacks("a");
    let id = farm.submit("", on_builds(&["a"], runs(6)));
    farm.run_to_rest(id);
    let reason = NotRun::new(NotRunKind::SetupFailed, "worker 0 could not run it, nor could 1 more: no JDK");
    assert_eq!(farm.disk.campaign(id).cells[&CellId(0)].not_run, Some(reason));

    farm.machines[1].sickness = Sickness::None;
    farm.control(id, Control::Extend { more: StopRule::default(), tethered: false });
    farm.run_to_rest(id);
    assert_exact(&farm, id, 6, 0);
}

#[test]
fn machines_whose_faults_are_their_own_are_quarantined_and_one_that_fails_tests_is_not() {
    let behaviour: Behaviour = Box::new(|_, situation| {
        ran(
            if situation.machine.name == "2" { Outcome::Failed } else { Outcome::Passed },
            Way::Jtreg,
            seconds(5),
        )
    });
    let mut farm =
        farm(0, &[Sickness::HostFaults, Sickness::HostFaults, Sickness::None, Sickness::None], behaviour);
    let id = farm.submit("", submission(3, 1, runs(50)));
    farm.run_to_rest(id);
    assert_exact(&farm, id, 50, 0);
    assert_eq!(farm.workers_that_are(WorkerState::Quarantined), ["0", "1"]);
}

#[test]
fn hostile_tests_are_stopped_and_quarantine_nobody() {
    for (seed, chance) in (0..200).zip([1.0, 0.5].into_iter().cycle()) {
        let behaviour: Behaviour = Box::new(move |random, &Situation { cell, .. }| {
            let is_hostile = cell.test.name != "T2.java" && random.random_bool(chance);
            ran(if is_hostile { Outcome::HostFault } else { Outcome::Passed }, Way::Jtreg, seconds(1))
        });
        let mut farm = farm(seed, &vec![Sickness::None; 1 + seed as usize % 5], behaviour);
        let id = farm.submit("", submission(3, 2, runs(10)));
        farm.run_to_rest(id);
        assert_eq!(farm.workers_that_are(WorkerState::Quarantined), [""; 0], "seed {seed}");
        let cells = farm.disk.campaign(id).cells;
        assert_eq!(cells[&CellId(2)].counted().passed, 10, "seed {seed}");
        let stopped = cells[&CellId(0)].not_run.as_ref().map(|reason| reason.kind);
        assert!(chance < 1.0 || stopped == Some(NotRunKind::HostFaults), "seed {seed}: {stopped:?}");
    }
}

#[test]
fn cancelling_a_campaign_ends_its_fetch() {
    let mut farm = farm(0, &[Sickness::StuckFetch { build: "huge" }], passing());
    let stuck = farm.submit("", on_builds(&["huge"], runs(1)));
    let next = farm.submit("", on_builds(&["small"], runs(3)));
    farm.run_for(seconds(60));
    farm.control(stuck, Control::Cancel { user: String::new() });
    farm.run_to_rest(next);
    assert_exact(&farm, next, 3, 0);
}
