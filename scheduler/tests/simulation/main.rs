//! The scheduler and the workers' cores under seeded schedules, in virtual time.

mod answers;
mod collisions;
mod counting;
mod disk;
mod farm;
mod machine;
mod sharing;
mod sickness;
mod waiting;

use std::time::Duration;

use jtfarm_model::*;

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn machine(slots: u32) -> Machine {
    Machine { slots, platforms: vec![Platform::X86_64], ..Machine::default() }
}

fn submission(tests: usize, setups: usize, stop: StopRule) -> Submission {
    let test = |number| Test { name: format!("T{number}.java"), ..Test::default() };
    let suite = Suite { tests: (0..tests).map(test).collect(), ..Suite::default() };
    let plan = Plan {
        builds: vec![Build::default()],
        suites: vec![suite],
        setups: vec![Setup::default(); setups],
        ..Plan::default()
    };
    Submission {
        settings: Settings { stop, wait_for_workers: seconds(100_000), ..Settings::default() },
        plan,
    }
}

fn runs(count: u32) -> StopRule {
    StopRule { runs: Some(count), ..StopRule::default() }
}

fn ran(outcome: Outcome, way: Way, duration: Duration) -> (Ending, Duration) {
    let evidence = (outcome != Outcome::Passed).then(|| {
        let (id, title, lines) = (String::new(), outcome.to_string(), String::new());
        let signature =
            Signature { id, kind: FailureKind::Exception, title, lines, version: 1, former: None };
        Box::new(Evidence { signatures: vec![signature], ..Evidence::default() })
    });
    (
        Ending::Ran(Execution {
            outcome,
            way,
            duration,
            seed: None,
            not_replayable: None,
            agents: Vec::new(),
            evidence,
        }),
        duration,
    )
}
