use jtfarm_model::stats::{Pairs, Sample};
use jtfarm_model::*;

use super::*;

const COMPARE: &str = r#"{"tests":2,"margin":2.0,"next":1,"pairs":41,"overall":{"only_a":3,"only_b":4,"both":5},
    "streaks":{"1":2},"shown":"no_difference","has_new_failures":true,
    "signatures":[{"id":"x","aimed":true,"pairs":{"only_a":3,"only_b":4,"both":5},"shown":"a_fails_more"}]}"#;
const BISECT: &str = r#"{"rate":0.05,"builds":[{"failures":0,"trials":9},{"failures":1,"trials":7}],
    "refused":[false,false],"asked":[1,0,1]}"#;
const SEARCH: &str = r#"{"is_hunt":true,"is_aimed":false,"controls":1,"combinations":3,"side_effects":["oom"],
    "arms":[{"base":0,"group":"gc","wanted":2,
        "variation":{"flags":["-Xint"],"conditions":{"cpus":1,"load":2,"oversubscribe":3,"idle":false}},
        "trials":{"cell":1,"count":9,"failures":{"oom":{"count":1,"ordinal":4,"strain":"Resources"},
            "slow":{"count":2,"ordinal":5,"strain":{"Time":{"millis":70}}},
            "x":{"count":3,"ordinal":6,"strain":"None"}}}}],
    "shrink":{"base":0,"target":{"signature":"x","is_pattern":true},"best":1,"chosen_on":9,
        "parts":[{"flags":[],"conditions":{"cpus":0,"load":0,"oversubscribe":0,"idle":true}}],
        "tried":[[[],{"cell":0,"count":2,"failures":{}}],[[0],{"cell":1,"count":9,"failures":{}}]],
        "measuring":{"runs":12,"fresh":{"cell":1,"count":5,"failures":{}},
            "control":{"cell":0,"count":4,"failures":{}}}}}"#;

fn upgraded(json: &str) -> StrategyState {
    from_format_1(&serde_json::to_vec(json).unwrap()).unwrap()
}

#[test]
fn a_comparison_of_format_1_keeps_its_pool_and_has_cleared_no_test() {
    let StrategyState::Compare(state) = upgraded(COMPARE) else { panic!() };
    let pooled = Pairs { only_a: 3, only_b: 4, both: 5 };
    assert_eq!((state.next_test, state.pairs, state.pooled), (1, 41, pooled));
    assert_eq!(
        (state.pooled_verdict, state.signatures[0].verdict),
        (Verdict::NoDifference, Verdict::AFailsMore)
    );
    assert_eq!(state.tests, [TestPairs::default(), TestPairs { both_in_a_row: 2, ..TestPairs::default() }]);

    let StrategyState::Compare(state) = upgraded(&COMPARE.replace(r#""tests":2"#, r#""tests":1"#)) else {
        panic!()
    };
    assert_eq!((state.tests[0].pairs, state.tests[0].failures), (41, pooled));
    assert_eq!(state.tests[0].signatures, state.signatures);
}

#[test]
fn a_bisection_and_a_search_of_format_1_keep_their_runs() {
    let builds = vec![Sample::new(0, 9), Sample::new(1, 7)];
    let unconfirmed = BisectState { builds, asked: [1, 0, 1].into(), error_spent: 0.0, attempt: None };
    assert_eq!(upgraded(BISECT), StrategyState::Bisect(unconfirmed));

    let StrategyState::Search(SearchState { arms, shrink: Some(shrink), .. }) = upgraded(SEARCH) else {
        panic!()
    };
    assert_eq!(arms[0].variation.to_string(), "-Xint cpus=1 load=2 oversubscribe=3");
    let slow = FailedTrials {
        count: 2,
        ordinal: 5,
        strain: Strain::Time { millis: 70 },
        disturbed: Default::default(),
    };
    assert_eq!(arms[0].trials.as_ref().unwrap().failures["slow"], slow);
    assert_eq!((&shrink.tried[shrink.best].0, shrink.measuring.unwrap().fresh.count), (&vec![0], 5));
}

fn states() -> [StrategyState; 3] {
    [COMPARE, BISECT, SEARCH].map(upgraded).map(|mut state| {
        match &mut state {
            StrategyState::Compare(CompareState { tests, signatures, pooled, .. }) => {
                tests[0] = TestPairs {
                    pairs: 20,
                    failures: *pooled,
                    verdict: Verdict::BFailsMore,
                    signatures: signatures.clone(),
                    both_in_a_row: 1,
                    is_within_tolerance: true,
                };
            }
            StrategyState::Bisect(state) => {
                let (older_runs, newer_runs) = (Sample::new(1, 3), Sample::new(2, 3));
                let confirmation =
                    Confirmation { claim: Claim::NoRise, older: 1, newer: 2, older_runs, newer_runs };
                (state.error_spent, state.attempt) =
                    (0.01, Some(Attempt { confirmation, error: 0.03, wealth: 1.5 }));
            }
            StrategyState::Search(state) => {
                state.arms[0].variation =
                    jtfarm_model::Variation::of_conditions("memory=512m pause=A.java:3:9ms").unwrap();
                let shrink = state.shrink.as_mut().unwrap();
                shrink.shortened.push((30, shrink.tried[0].1.clone()));
            }
        }
        state
    })
}

#[test]
fn a_state_comes_back_whole_even_from_a_row_that_has_gained_a_field() {
    for state in states() {
        let mut row = encode(&state);
        assert_eq!(decode(&row).unwrap(), state);
        // This is field 15, with the number 1.
        row.extend([15 << 3, 1]);
        assert_eq!(decode(&row).unwrap(), state);
    }
}

#[test]
fn a_row_that_is_cut_short_or_too_new_is_refused() {
    for state in states() {
        let row = encode(&state);
        assert!((0..row.len()).all(|length| matches!(decode(&row[..length]), Err(StoreError::Damaged(_)))));
    }
    let newer = StrategyRow { version: VERSION + 1, kind: None }.encode_to_vec();
    assert!(decode(&newer).unwrap_err().to_string().ends_with("upgrade jtfarm"));
    assert!(matches!(from_format_1(br#""{\"builds\":3}""#), Err(StoreError::Damaged(_))));
}
