//! Strategies in the whole scheduler, where runs end out of order and things break.

use jtfarm_model::*;
use jtfarm_scheduler::Control;
use rand::Rng;

use crate::farm::{Behaviour, Farm, Faults};
use crate::machine::Situation;
use crate::{machine, ran, runs, seconds, submission};

const HOSTILE: Faults = Faults {
    lost: 0.05,
    doubled: 0.05,
    late: 0.01,
    partition: 0.01,
    worker_restart: 0.01,
    coordinator_restart: 0.05,
    full_disk: 0.01,
};

fn farm(seed: u64, faults: Faults, workers: usize, behaviour: Behaviour) -> Farm {
    let mut farm = Farm::new(seed, faults, behaviour);
    (0..workers).for_each(|_| farm.add_worker(machine(2)));
    farm
}

fn budget(runs: u64) -> StopRule {
    StopRule { budget: Some(runs), ..StopRule::default() }
}

fn asking(question: Question, setups: usize, stop: StopRule) -> Submission {
    let mut submission = submission(1, setups, stop);
    submission.plan.question = Some(question);
    submission
}

fn finish(farm: &mut Farm, submission: Submission) -> SavedCampaign {
    let id = farm.submit("me", submission);
    farm.run_to_rest(id);
    farm.disk.campaign(id)
}

fn verdict(campaign: &Campaign) -> Verdict {
    match &campaign.answer {
        Some(Answer::Comparison(comparison)) => comparison.verdict,
        other => panic!("{other:?}"),
    }
}

fn comparison(stop: StopRule) -> Submission {
    asking(Question::Compare(Compare { margin: 2.0, tolerance: None }), 2, stop)
}

fn outcome(fails: bool) -> Outcome {
    if fails { Outcome::Failed } else { Outcome::Passed }
}

#[test]
fn a_comparison_is_not_misled_by_slow_failures_or_by_a_bad_host() {
    for seed in 0..10 {
        // A's failures take a hundred times as long as B's, and only one host has any.
        let behaviour: Behaviour = Box::new(|random, &Situation { machine, cell, .. }| {
            let fails = machine.name == "0" && random.random_bool(0.6);
            ran(outcome(fails), Way::Jtreg, seconds(if fails && cell.id.0 == 0 { 20 } else { 1 }))
        });
        let mut farm = farm(seed, Faults::default(), 4, behaviour);
        let saved = finish(&mut farm, comparison(budget(50_000)));
        assert_eq!(verdict(&saved.campaign), Verdict::NoDifference, "seed {seed}");
        let host = |cell, ordinal| {
            farm.disk
                .counted
                .get(&(saved.campaign.id, Run { cell: CellId(cell), ordinal }))
                .map(|it| &it.host)
        };
        let together = (0..500).filter(|&ordinal| host(0, ordinal) == host(1, ordinal)).count();
        assert!(together >= 490, "{together}");
    }
}

#[test]
fn a_comparison_that_ran_out_of_budget_goes_on_when_it_is_extended() {
    let behaviour: Behaviour = Box::new(|_, &Situation { cell, run, .. }| {
        ran(outcome(cell.id.0 == 1 && run.ordinal % 10 == 9), Way::Jtreg, seconds(1))
    });
    let mut farm = farm(1, HOSTILE, 3, behaviour);
    let Campaign { id, progress, .. } = finish(&mut farm, comparison(budget(100))).campaign;
    assert_eq!((verdict(&farm.disk.campaign(id).campaign), progress.tally.runs()), (Verdict::Undecided, 100));
    farm.control(id, Control::Extend { more: StopRule::default(), tethered: false });
    farm.run_to_rest(id);
    assert_eq!(verdict(&farm.disk.campaign(id).campaign), Verdict::BFailsMore);
}

#[test]
fn a_spent_budget_is_extended_although_a_cell_fell_short() {
    let behaviour: Behaviour = Box::new(|_, &Situation { cell, .. }| match cell.id.0 {
        0 => (Ending::NotRun(NotRun::new(NotRunKind::InputsChanged, "")), seconds(1)),
        _ => ran(Outcome::Passed, Way::Jtreg, seconds(1)),
    });
    let mut farm = farm(1, Faults::default(), 1, behaviour);
    let Campaign { id, state, .. } = finish(&mut farm, submission(2, 1, budget(50))).campaign;
    assert_eq!(state, CampaignState::Incomplete);
    farm.control(id, Control::Extend { more: StopRule::default(), tethered: false });
    farm.run_to_rest(id);
    assert_eq!(farm.disk.campaign(id).campaign.progress.tally.runs(), 100);

    let id = finish(&mut farm, submission(2, 1, StopRule { until_below: Some(0.01), ..runs(6) })).campaign.id;
    farm.control(id, Control::Extend { more: StopRule::default(), tethered: false });
    farm.run_to_rest(id);
    assert_eq!(farm.disk.campaign(id).campaign.progress.tally.runs(), 12);
}

#[test]
fn a_comparison_forgets_what_distrusted_replays_showed() {
    // Both arms fail in half of their replays, and never under jtreg.
    let behaviour: Behaviour =
        Box::new(|_, &Situation { cell, run, .. }| match cell.no_replay || run.ordinal % 2 == 0 {
            true => ran(Outcome::Passed, Way::Jtreg, seconds(1)),
            false => ran(Outcome::Failed, Way::Replay, seconds(1)),
        });
    let mut submission = comparison(runs(200));
    submission.plan.question = Some(Question::Compare(Compare { margin: 1.05, tolerance: None }));
    let Some(Answer::Comparison(comparison)) =
        finish(&mut farm(1, Faults::default(), 1, behaviour), submission).campaign.answer
    else {
        panic!()
    };
    assert!(comparison.a.trials > 50 && comparison.a.failures + comparison.b.failures == 0, "{comparison:?}");
}

#[test]
fn a_bisection_and_a_hunt_survive_restarts() {
    for seed in 0..5 {
        let behaviour: Behaviour = Box::new(|random, &Situation { cell, .. }| {
            ran(outcome(cell.id.0 >= 5 && random.random_bool(0.9)), Way::Jtreg, seconds(4))
        });
        let mut farm = farm(seed, HOSTILE, 2, behaviour);
        let mut bisection = asking(Question::Bisect(Bisect { rate: None }), 16, budget(5000));
        bisection.plan.builds =
            (0..16).map(|it| Build { name: format!("b{it}"), ..Build::default() }).collect();
        bisection.plan.setups.iter_mut().zip(0..).for_each(|(setup, build)| setup.build = build);
        let Campaign { answer, progress, .. } = finish(&mut farm, bisection).campaign;
        assert_eq!(progress.first_bad_build.as_deref(), Some("b5"));
        assert!(
            matches!(answer, Some(Answer::Bisection(Bisection { first_bad: Some(5), .. }))),
            "{answer:?}"
        );

        let candidate = |number| Candidate {
            group: String::new(),
            variation: Variation { flags: vec![format!("-{number}")], ..Variation::default() },
        };
        let hunt = Question::Hunt(Hunt { candidates: (1..=5).map(candidate).collect() });
        let saved = finish(&mut farm, asking(hunt, 1, budget(5000)));
        let answer = saved.campaign.answer.unwrap();
        let reproducer = answer.reproducer().unwrap();
        assert!(answer.is_final() && reproducer.variation.flags == ["-5"], "{answer:?}");
        assert_eq!(saved.plan.setups[reproducer.run.cell.0 as usize].options.java_options, ["-5"]);
    }
}

#[test]
fn until_below_spends_nothing_on_settled_cells_and_waits_for_slow_runs() {
    // One cell is clean, one only skips, one is at the bound, and the last one's failures take ages.
    let behaviour: Behaviour = Box::new(|_, &Situation { cell, run, .. }| match (cell.id.0, run.ordinal) {
        (1, _) => ran(Outcome::Skipped, Way::Jtreg, seconds(1)),
        (2, ordinal) => ran(outcome(ordinal % 100 == 50), Way::Jtreg, seconds(1)),
        (3, 10 | 20 | 30 | 40) => ran(Outcome::TimedOut, Way::Jtreg, seconds(3000)),
        _ => ran(Outcome::Passed, Way::Jtreg, seconds(1)),
    });
    let stop = StopRule { until_below: Some(0.01), ..runs(1000) };
    let saved = finish(&mut farm(1, Faults::default(), 4, behaviour), submission(4, 1, stop));
    let sides: Vec<_> = saved.cells.values().map(|state| state.prefix.as_ref().unwrap().settled).collect();
    assert_eq!(sides, [Some(Side::Below), None, None, Some(Side::Above)]);
    let runs: Vec<u64> = saved.cells.values().map(|state| state.counted().runs()).collect();
    assert!(runs[0] <= 450 && runs[1] < 50 && runs[2] == 1000, "{runs:?}");
}
