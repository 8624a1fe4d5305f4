use jtfarm_model::*;
use jtfarm_scheduler::strategy::strategy;

use crate::{Behaviour, Coins, UNUSABLE, ask, ask_with, failure, quantile, trials};

fn flags(line: &str) -> Variation {
    Variation { flags: line.split_whitespace().map(str::to_owned).collect(), ..Variation::default() }
}

fn has(variation: &Variation, line: &str) -> bool {
    flags(line).flags.iter().all(|flag| variation.flags.contains(flag))
}

fn search(question: &Question, seed: u64, behave: impl Fn(&Variation) -> Behaviour) -> (Search, u64) {
    match ask(question, 1, 5000, seed, &|_, variation| behave(variation)) {
        (Answer::Hunt(search) | Answer::Minimize(search), runs) => (search, runs),
        other => panic!("{other:?}"),
    }
}

fn found(search: &Search) -> String {
    search.reproducer.as_ref().map_or("nothing".to_owned(), |it| it.variation.to_string())
}

fn hunt() -> Question {
    let candidate =
        |(group, line): (&str, &str)| Candidate { group: group.to_owned(), variation: flags(line) };
    let groups = [
        ("gc", "-g1"),
        ("gc", "-g2"),
        ("gc", "-g3"),
        ("jit", "-j1"),
        ("jit", "-j2"),
        ("host", "-big -many"),
        ("host", "-small"),
    ];
    Question::Hunt(Hunt { candidates: groups.map(candidate).into() })
}

#[test]
fn minimizing_keeps_what_is_needed_at_any_rate() {
    let question = Question::Minimize(flags("-a -1 -2 -b -3 -4 -5 -c -d -6 -7 -8"));
    for (rate, without) in [(0.9, 0.0), (0.1, 0.0), (0.9, 0.05), (0.3, 0.01)] {
        let behave = |it: &Variation| {
            Some(vec![
                (failure("x"), if has(it, "-a -b -c -d") { rate } else { without }),
                (failure("other"), 0.002),
            ])
        };
        let results: Vec<_> = (0..trials(60)).map(|seed| search(&question, seed, behave)).collect();
        let right =
            results.iter().filter(|(it, _)| it.stage == Stage::Done && found(it) == "-a -b -c -d").count();
        let median = quantile(results.iter().map(|(_, runs)| *runs).collect(), 0.5);
        println!(
            "minimize, 4 of 12 flags at {rate}, else {without}: right in {right} of {}, median {median} runs",
            results.len()
        );
        assert!(right * 100 >= results.len() * 93);
    }
}

#[test]
fn an_unlock_flag_stays_only_with_a_flag_that_needs_it() {
    let question = Question::Minimize(flags("-XX:+UnlockA -XX:+UnlockB -a -b -c"));
    let behave = |it: &Variation| {
        let is_locked =
            has(it, "-a") && !has(it, "-XX:+UnlockA") || has(it, "-b") && !has(it, "-XX:+UnlockB");
        (!is_locked).then(|| vec![(failure("x"), if has(it, "-b") { 1.0 } else { 0.0 })])
    };
    assert_eq!(found(&search(&question, 1, behave).0), "-XX:+UnlockB -b");
}

#[test]
fn a_hunt_finds_what_needs_two_candidates_and_drops_the_rest() {
    for seed in 0..10 {
        let behave = |it: &Variation| {
            (!has(it, "-g2")).then(|| vec![(failure("x"), if has(it, "-j2 -big") { 0.5 } else { 0.0 })])
        };
        let reproducer = search(&hunt(), seed, behave).0.reproducer.unwrap();
        assert!(
            has(&reproducer.variation, "-j2 -big") && reproducer.variation.flags.len() == 2,
            "{reproducer:?}"
        );
        assert!(reproducer.fresh.trials >= 12 && reproducer.control.trials == reproducer.fresh.trials);
    }
}

#[test]
fn what_a_candidate_causes_by_itself_is_not_the_bug() {
    let strained = |signature, strain| Symptom { strain, ..failure(signature) };
    let behave = |hang_millis| {
        move |it: &Variation| {
            let when = |flag| if has(it, flag) { 1.0 } else { 0.0 };
            let time = Strain::Time { millis: hang_millis };
            Some(vec![
                (strained("oom", Strain::Resources), when("-small")),
                (strained("slow", time), when("-j1")),
            ])
        }
    };
    let (slow, runs) = search(&hunt(), 1, behave(20_000));
    assert_eq!((found(&slow).as_str(), runs), ("nothing", 5000));
    assert_eq!(slow.side_effects, ["oom", "slow"]);
    assert_eq!(found(&search(&hunt(), 1, behave(120_000)).0), "-j1", "that is too long to be slowness");
}

#[test]
fn a_hunt_keeps_what_makes_a_rare_failure_common() {
    let behave = |it: &Variation| Some(vec![(failure("x"), if has(it, "-big") { 0.8 } else { 0.02 })]);
    let right = (0..40).filter(|&seed| found(&search(&hunt(), seed, behave).0) == "-big").count();
    assert!(right >= 38, "{right}");
}

#[test]
fn a_failure_that_stops_coming_is_given_up_for_one_that_does_not() {
    let candidate = |line| Candidate { group: String::new(), variation: flags(line) };
    let question = Question::Hunt(Hunt { candidates: ["-glitch", "-real"].map(candidate).into() });
    let behave = |it: &Variation| Some(vec![(failure("x"), if has(it, "-real") { 0.05 } else { 0.0 })]);
    for glitches in [2, 8] {
        let glitch = |cell: CellId, ordinal| (cell.0 == 1 && ordinal < glitches).then(|| failure("glitch"));
        let ask = |budget| ask_with(&question, 1, budget, 1, &|_, it| behave(it), &glitch).0;
        let answer = ask(5000);
        assert!(answer.is_final() && answer.reproducer().unwrap().variation == flags("-real"), "{answer:?}");
        assert_eq!(ask(20).reproducer().is_some(), glitches > 2);
    }
}

#[test]
fn fresh_runs_are_as_crowded_as_those_that_failed() {
    let crowded = Variation::of_conditions("oversubscribe=16").unwrap();
    let behave = |_, it: &Variation| Some(vec![(failure("x"), if *it == crowded { 1.0 } else { 0.0 })]);
    let mut coins = Coins::new(1, 0, &behave);
    let mut strategy = strategy(&Question::Minimize(crowded.clone()), 1, false);
    while !strategy.answer(&coins).is_final() {
        strategy.steer(&mut coins);
        let is_searching =
            matches!(strategy.answer(&coins), Answer::Minimize(Search { stage: Stage::Searching, .. }));
        assert!(is_searching || matches!(coins.cells[1].wanted, 0 | 32..), "{:?}", strategy.answer(&coins));
        for (coin, seen) in coins.cells.iter_mut().zip([None, Some(Seen::Failure(failure("x")))]) {
            coin.results.extend((coin.wanted > 0).then_some(seen));
        }
    }
}

#[test]
fn flags_that_the_jvm_cannot_use_do_not_take_the_others_with_them() {
    let whole = flags(&format!("{UNUSABLE}1 -bad -other {UNUSABLE}2"));
    let candidates = vec![Candidate { group: String::new(), variation: whole.clone() }];
    let behave = |it: &Variation| Some(vec![(failure("x"), if has(it, "-bad") { 1.0 } else { 0.0 })]);
    for question in [Question::Hunt(Hunt { candidates }), Question::Minimize(whole)] {
        assert_eq!(found(&search(&question, 1, behave).0), "-bad");
    }
    let only_unlocks = flags(&format!("-XX:+UnlockDiagnosticVMOptions {UNUSABLE}"));
    assert_eq!(search(&Question::Minimize(only_unlocks), 1, behave).1, 0);
}

fn conditions(text: &str) -> Variation {
    Variation::of_conditions(text).unwrap()
}

/// A hunt whose random runs fail under 20 pauses now and then. Line 7 makes it certain from `needed` ms on.
fn hunt_for_line(needed: u32, by_itself: f64, seed: u64) -> (Search, u64) {
    let candidates = [
        ("own", flags("-Xint")),
        ("random", conditions("disturb=pauses")),
        ("random", conditions("disturb=long-pauses")),
    ];
    let candidates = candidates.map(|(group, variation)| Candidate { group: group.to_owned(), variation });
    search(&Question::Hunt(Hunt { candidates: candidates.into() }), seed, |variation| {
        let millis = if variation.has_long_pause() { 1500 } else { 300 };
        let under_lines = |lines: std::ops::Range<u32>| {
            let disturbances =
                lines.map(|line| format!("pause=A.java:{line}:{millis}ms").parse().unwrap()).collect();
            Symptom { disturbed: Disturbed { disturbances, ..Disturbed::default() }, ..failure("race") }
        };
        let is_at_the_line = |it: &Disturbance| matches!(it, Disturbance::Site(Site { line: 7, .. }) if it.millis() >= Some(needed));
        Some(if variation.is_random() {
            vec![
                (under_lines(1..21), if millis >= needed { 0.2 } else { 0.0 }),
                (under_lines(30..50), by_itself),
            ]
        } else {
            vec![(
                failure("race"),
                if variation.disturbances.iter().any(is_at_the_line) { 1.0 } else { by_itself },
            )]
        })
    })
}

#[test]
fn a_hunt_comes_to_the_one_line_and_the_shortest_pause_even_if_the_test_fails_by_itself() {
    for (by_itself, least_right) in [(0.0, 1.0), (0.2, 0.9)] {
        let hunts: Vec<_> = (0..trials(100)).map(|seed| hunt_for_line(25, by_itself, seed)).collect();
        let is_right = |search: &Search| {
            search.reproducer.as_ref().unwrap().variation == conditions("pause=A.java:7:30ms")
        };
        let right =
            hunts.iter().filter(|(search, _)| search.stage == Stage::Done && is_right(search)).count();
        let runs = quantile(hunts.iter().map(|it| it.1).collect(), 0.5);
        println!("by itself {by_itself}: {right} of {} right, in a median of {runs} runs", hunts.len());
        assert!(right as f64 >= least_right * hunts.len() as f64 && runs < 200, "{right} {runs}");
    }
}

#[test]
fn a_failure_that_needs_a_long_pause_is_the_answer_only_after_more_of_a_search() {
    let (Search { stage, reproducer, others, .. }, runs) = hunt_for_line(800, 0.0, 1);
    assert_eq!(
        (stage, reproducer.unwrap().variation, others),
        (Stage::Done, conditions("pause=A.java:7:1s"), vec![])
    );
    assert!((400..700).contains(&runs), "{runs}");
}

#[test]
fn short_pauses_that_add_up_are_a_long_delay_and_the_hunt_goes_on_for_a_race() {
    // Lines 1 and 2 together outlast a timeout, and line 7 has a race that random runs seldom come upon.
    let hunt = |rate_of_race: f64| {
        let candidates =
            vec![Candidate { group: "random".to_owned(), variation: conditions("disturb=pauses") }];
        let (found, _) = search(&Question::Hunt(Hunt { candidates }), 1, |variation| {
            let symptom = |name: &str, words: &str, held_millis| {
                let disturbances = conditions(words).disturbances;
                Symptom {
                    disturbed: Disturbed { disturbances, held_millis, ..Disturbed::default() },
                    ..failure(name)
                }
            };
            let has = |word: &str| f64::from(variation.to_string().contains(word));
            let (slow, race) = match variation.is_random() {
                true => (0.5, rate_of_race),
                false => (has("A.java:1:300ms") * has("A.java:2:300ms"), has("A.java:7:")),
            };
            Some(vec![
                (
                    symptom("slow", "pause=A.java:1:300ms pause=A.java:2:300ms pause=A.java:3:300ms", 600),
                    slow,
                ),
                (symptom("race", "pause=A.java:7:30ms", 30), race),
            ])
        });
        assert_eq!(found.stage, Stage::Done);
        let all = found.reproducer.into_iter().chain(found.others);
        all.map(|it| (it.long_delay(), it.signature)).collect::<Vec<_>>()
    };
    let slow = (Some(600), "slow".to_owned());
    assert_eq!(hunt(0.02), [(None, "race".to_owned()), slow.clone()]);
    assert_eq!(hunt(0.0), [slow]);
}

/// The answers of a hunt that first comes upon a pause that fails only at times, and then upon one that always does.
fn answers_with(weak: &str, certain: &str) -> Vec<String> {
    let candidates = vec![Candidate { group: "random".to_owned(), variation: conditions("disturb=pauses") }];
    let question = Question::Hunt(Hunt { candidates });
    let under = |words: &str| {
        let disturbances = conditions(words).disturbances;
        Symptom { disturbed: Disturbed { disturbances, ..Disturbed::default() }, ..failure("race") }
    };
    let behave = |_, variation: &Variation| {
        Some(match variation.to_string() {
            _ if variation.is_random() => vec![(under(weak), 0.3)],
            words if words == weak => vec![(failure("race"), 0.6)],
            words => vec![(failure("race"), f64::from(words == certain))],
        })
    };
    // The random arm comes upon the right pause only long after the first has been measured.
    let late = |cell, run| (cell == CellId(1) && (200..210).contains(&run)).then(|| under(certain));
    let (Answer::Hunt(search), _) = ask_with(&question, 1, 5000, 1, &behave, &late) else { panic!() };
    search.reproducer.iter().chain(&search.others).map(|it| it.variation.to_string()).collect()
}

#[test]
fn a_site_that_makes_it_fail_only_at_times_gives_way_to_one_that_makes_it_certain() {
    let (weak, certain) = ("pause=A.java:1:30ms", "pause=A.java:7:30ms");
    assert_eq!(answers_with(weak, certain), [certain, weak]);
}

#[test]
fn a_race_is_listed_once_if_a_weaker_answer_has_its_line_too() {
    // At 30 ms the line needs the other pause too, so shrinking cannot take the weak answer down to it.
    let certain = "pause=A.java:7:300ms";
    assert_eq!(answers_with("pause=A.java:1:30ms pause=A.java:7:30ms", certain), [certain]);
}

#[test]
fn a_failure_that_comes_once_under_a_pause_that_is_only_just_enough_gets_its_line() {
    let candidates = vec![Candidate { group: "random".to_owned(), variation: conditions("disturb=pauses") }];
    let question = Question::Hunt(Hunt { candidates });
    for certain in ["pause=A.java:7:300ms", "pause=A.java:7:1s"].map(conditions) {
        let is_enough = |it: &Disturbance| {
            matches!(it, Disturbance::Site(Site { line: 7, .. }))
                && it.millis() >= Some(certain.longest_pause())
        };
        let behave = |_, variation: &Variation| {
            Some(vec![(failure("race"), f64::from(variation.disturbances.iter().any(is_enough)))])
        };
        let disturbances = conditions("pause=A.java:1:100ms pause=A.java:7:100ms").disturbances;
        let lucky =
            Symptom { disturbed: Disturbed { disturbances, ..Disturbed::default() }, ..failure("race") };
        let once = |cell, run| (cell == CellId(1) && run == 5).then(|| lucky.clone());
        let (answer, _) = ask_with(&question, 1, 1000, 1, &behave, &once);
        assert_eq!(answer.reproducer().map(|it| &it.variation), Some(&certain));
    }
}

#[test]
fn a_test_that_only_misses_a_short_time_limit_has_no_reproducer() {
    let question = Question::Minimize(conditions("gc=A.java:1 gc=A.java:2 timeout=9s"));
    let hunt = |hangs: fn(&Variation) -> bool| {
        let behave = |_, variation: &Variation| Some(vec![(failure("timeout"), f64::from(hangs(variation)))]);
        ask(&question, 1, 300, 0, &behave).0
    };
    assert!(!hunt(|variation| !variation.disturbances.is_empty()).is_final());
    let answer = hunt(|variation| variation.to_string().contains("A.java:2"));
    assert!(
        answer.is_final() && answer.reproducer().unwrap().variation == conditions("gc=A.java:2 timeout=9s")
    );
}

#[test]
fn a_hunt_goes_on_until_each_test_has_its_answer() {
    let candidates = ["-a", "-b"].map(|it| Candidate { group: it.to_owned(), variation: flags(it) });
    let behave = |base: CellId, variation: &Variation| {
        Some(vec![(failure("bug"), f64::from(has(variation, ["-a", "-b"][base.0 as usize])))])
    };
    for (has_two_tests, expected) in [(true, &["-a", "-b"][..]), (false, &["-a"])] {
        let mut coins = Coins { has_two_tests, ..Coins::new(2, 0, &behave) };
        let mut hunt = strategy(&Question::Hunt(Hunt { candidates: candidates.to_vec() }), 2, false);
        let runs = coins.serve(&mut *hunt, 1000, &|_, _| None);
        let Answer::Hunt(Search { stage, reproducer, others, .. }) = hunt.answer(&coins) else { panic!() };
        let found: Vec<String> =
            reproducer.iter().chain(&others).map(|it| it.variation.to_string()).collect();
        assert!(stage == Stage::Done && found == expected && runs < 150, "{found:?} {runs}");
    }
}

#[test]
fn a_slow_test_gets_fewer_runs_whichever_tests_have_run_undisturbed() {
    let candidates = vec![Candidate { group: "own".to_owned(), variation: conditions("disturb=pauses") }];
    for undisturbed in [[None, None], [Some(200), None], [None, Some(3000)], [Some(200), Some(3000)]] {
        let mut coins = Coins { has_two_tests: true, ..Coins::new(2, 0, &|_, _| Some(Vec::new())) };
        let mut hunt = strategy(&Question::Hunt(Hunt { candidates: candidates.clone() }), 2, false);
        coins.serve(&mut *hunt, 10, &|_, _| None);
        let millis = undisturbed.into_iter().chain([Some(1000), Some(16_000)]);
        coins.cells.iter_mut().zip(millis).for_each(|(coin, millis)| coin.millis = millis);
        coins.serve(&mut *hunt, 300, &|_, _| None);
        let ratio = f64::from(coins.cells[2].taken) / f64::from(coins.cells[3].taken);
        assert!((3.7..4.3).contains(&ratio), "{undisturbed:?}: {ratio}");
    }
}

#[test]
fn other_tests_are_searched_while_one_is_shrunk() {
    let candidates = vec![Candidate { group: "own".to_owned(), variation: flags("-a -b -c -d") }];
    let behave = |base: CellId, variation: &Variation| {
        Some(vec![(failure("bug"), f64::from(base == CellId(0) && has(variation, "-a")))])
    };
    let mut coins = Coins { has_two_tests: true, ..Coins::new(2, 0, &behave) };
    let mut hunt = strategy(&Question::Hunt(Hunt { candidates }), 2, false);
    let mut runs_of_other_at = |stage: Stage| {
        let has_come = (0..100).any(|_| {
            coins.serve(&mut *hunt, 2, &|_, _| None);
            matches!(hunt.answer(&coins), Answer::Hunt(search) if search.stage == stage)
        });
        assert!(has_come, "{stage}");
        coins.cells[1].taken
    };
    assert!(runs_of_other_at(Stage::Shrinking) + 2 < runs_of_other_at(Stage::Measuring));
}

#[test]
fn a_shrink_whose_cells_stop_running_gives_no_answer_and_makes_way_for_the_next() {
    let candidates = vec![Candidate { group: "own".to_owned(), variation: flags("-a") }];
    let behave = |_, variation: &Variation| Some(vec![(failure("bug"), f64::from(has(variation, "-a")))]);
    let mut coins = Coins { has_two_tests: true, ..Coins::new(2, 0, &behave) };
    let mut hunt = strategy(&Question::Hunt(Hunt { candidates }), 2, false);
    let first = (0..100).find_map(|_| {
        coins.serve(&mut *hunt, 2, &|_, _| None);
        hunt.answer(&coins).reproducer().map(|it| it.run.cell)
    });
    coins.cells[first.unwrap().0 as usize].behaviour = None;
    coins.serve(&mut *hunt, 200, &|_, _| None);
    let Answer::Hunt(Search { reproducer, others, .. }) = hunt.answer(&coins) else { panic!() };
    let found = reproducer.unwrap();
    assert!(Some(found.run.cell) != first && found.fresh.trials == 12 && others.is_empty(), "{found:?}");
}
