use jtfarm_model::*;
use jtfarm_scheduler::strategy::strategy;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::{Behaviour, Coins, failure};

/// Each kind of question, with its number of cells.
fn questions() -> [(Question, u32); 4] {
    let variation = |flags: &str| Variation {
        flags: flags.split(' ').map(String::from).collect(),
        ..Variation::default()
    };
    let candidate = |flags: &str| Candidate { group: flags.to_owned(), variation: variation(flags) };
    [
        (Question::Compare(Compare { margin: 2.0, tolerance: Some(0.2) }), 4),
        (Question::Bisect(Bisect { rate: None }), 6),
        (Question::Hunt(Hunt { candidates: ["-a", "-b -bad", "-c"].map(candidate).into() }), 1),
        (Question::Minimize(variation("-a -bad -c")), 1),
    ]
}

fn behave(cell: CellId, variation: &Variation) -> Behaviour {
    let is_bad =
        cell.0 % 2 == 1 && cell.0 < 4 || cell.0 > 3 || variation.flags.iter().any(|flag| flag == "-bad");
    Some(vec![(failure("x"), if is_bad { 0.5 } else { 0.0 })])
}

#[test]
fn a_question_that_is_restored_after_every_step_comes_to_the_same_answer() {
    for (question, cells) in questions() {
        let (mut coins, mut whole) = (Coins::new(cells, 1, &behave), strategy(&question, cells, false));
        let runs = coins.serve(&mut *whole, 5000, &|_, _| None);
        let answer = whole.answer(&coins);
        assert!(answer.is_final(), "{answer:?}");

        let (mut coins, mut stepped) = (Coins::new(cells, 1, &behave), strategy(&question, cells, false));
        for _ in 0..=runs {
            coins.serve(&mut *stepped, 1, &|_, _| None);
            let state = std::mem::replace(&mut stepped, strategy(&question, cells, false)).state();
            stepped.restore(state, coins.cells.len() as u32).unwrap();
        }
        assert_eq!(stepped.answer(&coins), answer);
    }
}

#[test]
fn the_state_of_another_question_is_refused() {
    let [compare, bisect, hunt, minimize] = questions();
    let state =
        |(question, cells): &(Question, u32), more: u32| strategy(question, cells + more, false).state();
    for (asked, saved) in [
        (&compare, state(&bisect, 0)),
        (&compare, state(&compare, 2)),
        (&bisect, state(&hunt, 0)),
        (&bisect, state(&bisect, 1)),
        (&hunt, state(&minimize, 0)),
        (&hunt, state(&hunt, 1)),
        (&minimize, state(&compare, 0)),
    ] {
        let mut strategy = strategy(&asked.0, asked.1, false);
        assert!(strategy.restore(saved.clone(), asked.1).is_err(), "{saved:?}");
        assert_eq!(strategy.state(), state(asked, 0));
    }
}

/// Changes one of the state's numbers, chosen by lot.
fn corrupt(state: &mut StrategyState, random: &mut SmallRng) {
    let (mut large, mut small): (Vec<&mut u64>, Vec<&mut u32>) = Default::default();
    let mut indexes: Vec<&mut usize> = Vec::new();
    match state {
        StrategyState::Compare(state) => {
            small.push(&mut state.next_test);
            large.extend([&mut state.pairs, &mut state.pooled.only_a, &mut state.pooled.both]);
            large.extend(state.signatures.iter_mut().map(|one| &mut one.pairs.only_b));
            for test in &mut state.tests {
                large.extend([&mut test.pairs, &mut test.failures.only_b, &mut test.both_in_a_row]);
            }
        }
        StrategyState::Bisect(state) => {
            small.extend(&mut state.asked);
            large.extend(state.builds.iter_mut().flat_map(|it| [&mut it.failures, &mut it.trials]));
            if let Some(Attempt { confirmation, .. }) = &mut state.attempt {
                small.extend([&mut confirmation.older, &mut confirmation.newer]);
                large.push(&mut confirmation.newer_runs.trials);
            }
        }
        StrategyState::Search(state) => {
            let mut all_trials = Vec::new();
            large.push(&mut state.combinations);
            for arm in &mut state.arms {
                small.extend([&mut arm.base.0, &mut arm.wanted]);
                all_trials.extend(&mut arm.trials);
            }
            if let Some(shrink) = &mut state.shrink {
                small.push(&mut shrink.base.0);
                large.push(&mut shrink.chosen_on);
                indexes.push(&mut shrink.best);
                for (subset, trials) in &mut shrink.tried {
                    indexes.extend(subset);
                    all_trials.push(trials);
                }
                if let Some(measuring) = &mut shrink.measuring {
                    large.push(&mut measuring.runs);
                    all_trials.extend(measuring.control.iter_mut().chain([&mut measuring.fresh]));
                }
            }
            for trials in all_trials {
                small.push(&mut trials.cell.0);
                large.push(&mut trials.count);
                large.extend(trials.failures.values_mut().map(|it| &mut it.count));
            }
        }
    }
    let value = *[0, 1, 2, 3, 1000, 1 << 40, u64::MAX].choose(random).unwrap();
    let choice = random.random_range(0..large.len() + small.len() + indexes.len());
    if choice < large.len() {
        *large[choice] = value;
    } else if choice < large.len() + small.len() {
        *small[choice - large.len()] = value as u32;
    } else {
        *indexes[choice - large.len() - small.len()] = value as usize;
    }
}

#[test]
fn a_state_with_a_wrong_number_is_refused_or_goes_on_without_a_panic() {
    for (question, cells) in questions() {
        let refused = (0..crate::trials(300)).filter(|&seed| {
            let mut random = SmallRng::seed_from_u64(seed);
            let (mut coins, mut before) =
                (Coins::new(cells, seed, &behave), strategy(&question, cells, false));
            coins.serve(&mut *before, random.random_range(1..100), &|_, _| None);
            let (mut state, mut after) = (before.state(), strategy(&question, cells, false));
            corrupt(&mut state, &mut random);
            let is_refused = after.restore(state, coins.cells.len() as u32).is_err();
            coins.serve(&mut *after, 60, &|_, _| None);
            after.answer(&coins);
            is_refused
        });
        assert!(refused.count() > 0, "{question:?}");
    }
}
