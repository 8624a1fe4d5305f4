//! Running one stored run again.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use jtfarm_bundle::{Checkouts, stamp};
use jtfarm_jtreg::environment::{is_session_variable, travelling_variables};
use jtfarm_jtreg::install::feature_version;
use jtfarm_jtreg::invocation::{RunOptions, SEED_PROPERTY, experiment_arguments};
use jtfarm_jtreg::recipe::quote;
use jtfarm_model::{Build, FailureReport, Job, Plan, Settings, Setup, StopRule, Submission, Suite, Test};
use jtfarm_proto::{from_wire, v1};
use regex::Regex;

use super::artifacts::download;
use crate::arguments::Common;
use crate::farm::{Farm, refer};
use crate::{Exit, plan, view};

const CACHE_BYTES: u64 = 20 << 30;

/// Seeds that a run drew for itself: how each is printed, and how it is set.
const DRAWN_SEEDS: [(&str, &str); 3] = [
    (r"-Djdk\.test\.lib\.random\.seed=(-?\d+)\x22 to command line", "-Djdk.test.lib.random.seed="),
    (r"Seed from RandomFactory = (-?\d+)L", "-Dseed="),
    (r"\bStressSeed += (\d+) ", "-XX:StressSeed="),
];

pub async fn execute(reference: &str, print: bool, stop: StopRule, common: &Common) -> Result<Exit> {
    let farm = Farm::open(common).await?;
    let run: FailureReport = from_wire(
        farm.connection
            .campaigns()
            .get_run(v1::RunReference { run: reference.to_owned() })
            .await?
            .into_inner(),
    )?;
    let plan: Plan = from_wire(
        farm.connection.campaigns().get_plan(refer(&run.failure.campaign.to_string())).await?.into_inner(),
    )?;
    let cell = plan.cells().nth(run.failure.run.cell.0 as usize).context("the run is not in its campaign")?;
    let (setup, test) = (plan.setup(cell), plan.test(cell));
    let mut job = Job::of(&plan, setup);
    pin_seeds(&farm, &run, &mut job).await?;
    if print {
        let command = shell_command(&job, test);
        if common.json {
            view::print_json(&serde_json::json!({ "command": command }))?
        } else {
            view::print(&command)?
        }
        return Ok(Exit::Success);
    }

    let mut suite =
        Suite { tests: vec![Test { stamp: String::new(), ..test.clone() }], ..plan.suite(setup).clone() };
    if farm.is_local() {
        let stamps = (stamp::of_jdk(Path::new(&job.build.jdk)), plan::suite_stamp(&suite));
        if (&stamps.0, &stamps.1) != (&job.build.stamp, &suite.stamp) {
            view::note(
                "The JDK or the test sources have changed since that run. This uses them as they are now.",
            );
        }
        suite.stamp = stamps.1;
    } else {
        let checkouts = Arc::new(Checkouts::open(&farm.data_dir.join("fetched"), CACHE_BYTES)?);
        let (local, bundles) = jtfarm_worker::with_local_paths(job, &checkouts);
        jtfarm_worker::fetch_bundles(&farm.connection, &checkouts, &bundles)
            .await
            .map_err(|error| crate::FarmFailed(error.to_string()))?;
        checkouts.trim(&bundles)?;
        job = local;
        (suite.root, suite.outside) = (job.suite_root.clone(), Vec::new());
        suite.stamp = plan::suite_stamp(&suite);
        let session = travelling_variables(&job.options, plan::variables(), true);
        job.options.environment.extend(session.into_iter().filter(|(name, _)| is_session_variable(name)));
    }
    let build = Build { stamp: stamp::of_jdk(Path::new(&job.build.jdk)), ..job.build };
    let setup = Setup { axes: setup.axes.clone(), options: job.options, ..Setup::default() };
    let submission = Submission {
        settings: Settings {
            stop,
            tethered: true,
            wait_for_workers: plan::WAIT_FOR_LOCAL_WORKER,
            ..Settings::default()
        },
        plan: Plan { builds: vec![build], suites: vec![suite], setups: vec![setup], mounts: Vec::new() },
    };
    if let Some(signature) = run.failure.evidence.signatures.first() {
        view::note(&jtfarm_model::text::printable(&format!(
            "That run {}: {} {}",
            run.failure.outcome, signature.id, signature.title
        )));
    }
    let here = Common { coordinator: None, data_dir: common.data_dir.clone(), json: common.json };
    super::run::start(submission, &[], false, &here).await
}

async fn pin_seeds(farm: &Farm, run: &FailureReport, job: &mut Job) -> Result<()> {
    let mut output = Vec::new();
    let artifacts = run.failure.evidence.artifacts.iter().filter(|artifact| artifact.digest.is_some());
    for artifact in artifacts
        .filter(|artifact| artifact.name.ends_with(".jtr") || jtfarm_triage::is_crash_log(&artifact.name))
    {
        download(farm, run.failure.campaign, artifact, &mut output).await?;
    }
    let output = String::from_utf8_lossy(&output);
    let options = &mut job.options;
    options.keeps_default_seed = true;
    options.java_options.extend(run.failure.seed.map(|seed| format!("-D{SEED_PROPERTY}={seed}")));
    for (printed, flag) in DRAWN_SEEDS {
        let seed = Regex::new(printed)?.captures(&output).map(|found| found[1].to_owned());
        if let Some(seed) = seed.filter(|_| !options.flags().any(|given| given.starts_with(flag))) {
            let unlock = flag.starts_with("-XX").then(|| "-XX:+UnlockDiagnosticVMOptions".to_owned());
            options.java_options.extend(unlock.into_iter().chain([format!("{flag}{seed}")]));
        }
    }
    Ok(())
}

/// It starts the jar itself, because jtreg's script splits and expands some arguments again.
pub fn shell_command(job: &Job, test: &Test) -> String {
    let options = &job.options;
    let named: Vec<&str> = options.values("-e").flat_map(|list| list.split(',')).collect();
    let variables = options
        .environment
        .iter()
        .filter(|(name, _)| !is_session_variable(name) || named.contains(&name.as_str()));
    let variables = variables.map(|(name, value)| format!("{name}={value}")).collect_vec();
    // jtreg itself needs 11 or later.
    let can_run_jtreg = feature_version(Path::new(&job.build.jdk)).is_none_or(|version| version >= 11);
    let java = if can_run_jtreg { format!("{}/bin/java", job.build.jdk) } else { "java".to_owned() };
    let jar = ["-jar".to_owned(), format!("{}/jtreg.jar", job.build.jtreg)];
    let start = (!variables.is_empty()).then(|| "env".to_owned()).into_iter().chain(variables).chain([java]);
    let start =
        start.chain(options.launcher_options.iter().cloned()).chain(jar).map(|word| quote(&word)).join(" ");
    let experiment =
        experiment_arguments(job, &RunOptions::default()).iter().map(|word| quote(word)).join(" ");
    let test = quote(&format!("{}/{}", job.suite_root, test.name));
    format!("{start} -w:\"$(mktemp -d)\" -nr -retain -v:fail,error,summary {experiment} {test}")
}
