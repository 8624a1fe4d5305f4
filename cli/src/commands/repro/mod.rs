//! Running one stored run again.

mod debugger;
mod foreground;
mod launcher;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jtfarm_bundle::{Checkouts, stamp};
use jtfarm_jtreg::environment::{is_session_variable, travelling_variables};
use jtfarm_jtreg::reproduction::{add_flags, shell_command};
use jtfarm_model::text::{counted, printable};
use jtfarm_model::{
    Build, FailureReport, Job, Outcome, Plan, Question, Settings, Setup, StopRule, Submission, Suite, Test,
    Variation,
};
use jtfarm_proto::{from_wire, v1};

use super::keeping;
use crate::arguments::{Common, ReproArguments, RunArguments};
use crate::farm::{Farm, refer};
use crate::plan::questions;
use crate::{Exit, plan, view};

const CACHE_BYTES: u64 = 20 << 30;

/// A stored run, and what is needed to make it again.
struct Reproduction {
    run: FailureReport,
    /// With the run's seeds as flags.
    job: Job,
    /// Its first test is the run's. The others had used the run's agent JVMs before it.
    suite: Suite,
    axes: BTreeMap<String, String>,
}

pub async fn execute(arguments: ReproArguments, common: &Common) -> Result<Exit> {
    let ReproArguments { run, print, terminal, stop, mut output, flags } = arguments;
    let is_in_terminal = terminal.foreground || terminal.debug.is_some() || terminal.gdb.is_some();
    ensure!(!(is_in_terminal && common.json), "a run in the terminal prints no JSON; leave out --json");
    let flags = plan::flag_words(&flags, &std::env::current_dir()?)?;
    let farm = Farm::open(common).await?;
    let mut reproduction = Reproduction::find(&farm, &run).await?;
    add_flags(&mut reproduction.job.options, &flags, &reproduction.suite.tests[0]);
    if print {
        let command = shell_command(&reproduction.job, &reproduction.suite.tests[0].name);
        if common.json {
            view::print_json(&serde_json::json!({ "command": command }))?
        } else {
            view::print(&command)?
        }
        return Ok(Exit::Success);
    }

    let reproduction = reproduction.bring_here(&farm).await?;
    let failure = &reproduction.run.failure;
    output.cores |= failure.outcome == Outcome::Crashed;
    if is_in_terminal {
        return foreground::run(farm, reproduction, &terminal, output.cores).await;
    }

    // Flags are added to one run for what they print.
    output.live |= !flags.is_empty() && stop.rule().runs_per_cell() == Some(1);
    output.keep_passing.get_or_insert(Some(1));
    let mut submission = reproduction.into_submission(stop.rule());
    keeping::apply(&output, &mut submission, true)?;
    start_here(submission, common).await
}

/// The one word of a command line, if it is a run's id and not a file.
pub fn named_run(words: &[String]) -> Option<&str> {
    let [word] = words else { return None };
    let is_id = word.len() >= 8 && word.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
    (is_id && !Path::new(word).exists()).then_some(word)
}

/// Finds out which of the tests that came before a run in its agent JVMs it needs in order to fail.
pub async fn minimize(run: &str, arguments: &RunArguments, common: &Common) -> Result<Exit> {
    ensure!(
        arguments.matrix.flags.is_empty() && arguments.matrix.condition.is_empty(),
        "a run has its own flags and conditions; to shrink others, name the test instead of the run"
    );
    let farm = Farm::open(common).await?;
    let mut reproduction = Reproduction::find(&farm, run).await?;
    ensure!(
        !reproduction.job.options.after.is_empty(),
        "no other test had used the JVMs of that run, so none can have made it fail. To shrink its flags, name \
         the test and give them with --flags"
    );
    reproduction = reproduction.bring_here(&farm).await?;
    let after = std::mem::take(&mut reproduction.job.options.after);
    // Without them the test may fail in other ways too, which are not what is asked about.
    let signature = reproduction.run.failure.evidence.signatures.first().map(|it| it.id.clone());
    let mut submission = reproduction.into_submission(arguments.stop.rule());
    (submission.settings.aim, submission.settings.slots) =
        (arguments.aim.clone().or(signature), arguments.slots);
    questions::add_question(
        &mut submission,
        Question::Minimize(Variation { after, ..Variation::default() }),
    )?;
    start_here(submission, common).await
}

/// The runs are made on the local farm, and after a shared one the commands that it suggests must say so.
async fn start_here(submission: Submission, common: &Common) -> Result<Exit> {
    let coordinator = common.coordinator.as_ref().map(|_| String::new());
    let here = Common { coordinator, data_dir: common.data_dir.clone(), json: common.json };
    super::run::start(submission, &[], false, &Default::default(), &here).await
}

impl Reproduction {
    async fn find(farm: &Farm, reference: &str) -> Result<Self> {
        let mut campaigns = farm.connection.campaigns();
        let run = campaigns.get_run(v1::RunReference { run: reference.to_owned() }).await?;
        let run: FailureReport = from_wire(run.into_inner())?;
        let plan: Plan =
            from_wire(campaigns.get_plan(refer(&run.failure.campaign.to_string())).await?.into_inner())?;
        let job = campaigns.get_job(v1::RunReference { run: run.failure.id.to_string() }).await?;
        let cell = plan.cell(run.failure.run.cell).context("the run is not in its campaign")?;
        let (setup, job): (_, Job) = (plan.setup(cell), from_wire(job.into_inner())?);
        let tests = [plan.test(cell)].into_iter().chain(&job.predecessors);
        let tests = tests.map(|test| Test { stamp: String::new(), ..test.clone() }).collect();
        Ok(Self { run, job, suite: Suite { tests, ..plan.suite(setup).clone() }, axes: setup.axes.clone() })
    }

    /// Makes it ready to run on this machine, and says what is about to be run.
    async fn bring_here(mut self, farm: &Farm) -> Result<Self> {
        if farm.is_local() {
            self.use_files_as_they_are();
        } else {
            self = self.fetch_files(farm).await?;
        }
        let failure = &self.run.failure;
        if let Some(signature) = failure.evidence.signatures.first() {
            view::note(&printable(&format!(
                "That run {}: {} {}",
                failure.outcome, signature.id, signature.title
            )));
        }
        if let Some(last) = self.job.options.after.last() {
            let count = counted(self.job.options.after.len() as u64, "other test");
            view::note(&printable(&format!(
                "Its agent JVM had run {count}, ending with {last}. They run first here too."
            )));
        }
        Ok(self)
    }

    fn use_files_as_they_are(&mut self) {
        let stamps = (stamp::of_jdk(Path::new(&self.job.build.jdk)), plan::suite_stamp(&self.suite));
        if (&stamps.0, &stamps.1) != (&self.job.build.stamp, &self.suite.stamp) {
            view::note(
                "The JDK or the test sources have changed since that run. This uses them as they are now.",
            );
        }
        self.suite.stamp = stamps.1;
    }

    /// Gets the JDK and the tests from a shared farm, and gives the job their paths on this machine.
    async fn fetch_files(self, farm: &Farm) -> Result<Self> {
        let directory = jtfarm_worker::plain_directory(&farm.data_dir.join("fetched"))?;
        let checkouts = Arc::new(Checkouts::open(&directory, CACHE_BYTES, 0)?);
        let (mut job, bundles) = jtfarm_worker::with_local_paths(self.job, &checkouts);
        jtfarm_worker::fetch_bundles(&farm.connection, &checkouts, &bundles, &bundles, &Default::default())
            .await
            .map_err(|error| crate::FarmFailed(error.to_string()))?;
        checkouts.trim(&bundles)?;
        let mut suite = Suite { root: job.suite_root.clone(), outside: Vec::new(), ..self.suite };
        suite.stamp = plan::suite_stamp(&suite);
        let session = travelling_variables(&job.options, plan::variables(), true);
        job.options.environment.extend(session.into_iter().filter(|(name, _)| is_session_variable(name)));
        Ok(Self { job, suite, ..self })
    }

    /// A campaign of one cell for the local farm.
    fn into_submission(self, stop: StopRule) -> Submission {
        let Self { job, suite, axes, .. } = self;
        let build = Build { stamp: stamp::of_jdk(Path::new(&job.build.jdk)), ..job.build };
        let omitted = (1..suite.tests.len() as u32).collect();
        let setup = Setup { axes, options: job.options, omitted, ..Setup::default() };
        Submission {
            settings: Settings {
                stop,
                is_repro: true,
                tethered: true,
                wait_for_workers: plan::WAIT_FOR_LOCAL_WORKER,
                ..Settings::default()
            },
            plan: Plan { builds: vec![build], suites: vec![suite], setups: vec![setup], ..Plan::default() },
        }
    }
}
