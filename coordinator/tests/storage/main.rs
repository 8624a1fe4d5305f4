//! A farm's directory, after damage and after an upgrade.

mod damage;
mod upgrade;

use std::path::Path;
use std::time::Duration;

use jtfarm_model::{Artifact, Evidence, Execution, Outcome, Signature, Way};

/// A run that has failed with the signature if there is one, and has passed if not.
fn execution(signature: Option<Signature>, artifacts: Vec<Artifact>) -> Execution {
    let evidence = |signature| Evidence { signatures: vec![signature], artifacts, ..Evidence::default() };
    Execution {
        outcome: if signature.is_some() { Outcome::Failed } else { Outcome::Passed },
        way: Way::Jtreg,
        duration: Duration::from_millis(100),
        seed: None,
        not_replayable: None,
        agents: Vec::new(),
        evidence: signature.map(evidence).map(Box::new),
    }
}

fn run(program: &str, arguments: &[&Path]) {
    assert!(std::process::Command::new(program).args(arguments).status().unwrap().success());
}
