//! Running one stored run again.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use jtfarm_bundle::{Checkouts, stamp};
use jtfarm_jtreg::environment::{is_session_variable, travelling_variables};
use jtfarm_jtreg::reproduction::shell_command;
use jtfarm_model::{Build, FailureReport, Job, Plan, Settings, Setup, StopRule, Submission, Suite, Test};
use jtfarm_proto::{from_wire, v1};

use crate::arguments::Common;
use crate::farm::{Farm, refer};
use crate::{Exit, plan, view};

const CACHE_BYTES: u64 = 20 << 30;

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
    let cell = plan.cell(run.failure.run.cell).context("the run is not in its campaign")?;
    let (setup, test) = (plan.setup(cell), plan.test(cell));
    let pinned =
        farm.connection.campaigns().get_job(v1::RunReference { run: run.failure.id.to_string() }).await?;
    let mut job: Job = from_wire(pinned.into_inner())?;
    if print {
        let command = shell_command(&job, &test.name);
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
        let checkouts = Arc::new(Checkouts::open(
            &jtfarm_worker::plain_directory(&farm.data_dir.join("fetched"))?,
            CACHE_BYTES,
            0,
        )?);
        let (local, bundles) = jtfarm_worker::with_local_paths(job, &checkouts);
        jtfarm_worker::fetch_bundles(&farm.connection, &checkouts, &bundles, &bundles, &Default::default())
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
        plan: Plan { builds: vec![build], suites: vec![suite], setups: vec![setup], ..Plan::default() },
    };
    if let Some(signature) = run.failure.evidence.signatures.first() {
        view::note(&jtfarm_model::text::printable(&format!(
            "That run {}: {} {}",
            run.failure.outcome, signature.id, signature.title
        )));
    }
    // The run is made on the local farm, and after a shared one the commands that it suggests must say so.
    let coordinator = common.coordinator.as_ref().map(|_| String::new());
    let here = Common { coordinator, data_dir: common.data_dir.clone(), json: common.json };
    super::run::start(submission, &[], false, &here).await
}
