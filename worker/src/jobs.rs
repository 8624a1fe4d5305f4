//! Makes a job whose bundles are here ready to run: checks it, and opens its cache.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jtfarm_bundle::stamp;
use jtfarm_jtreg::install::{feature_version, harness_java};
use jtfarm_jtreg::secrets::Secrets;
use jtfarm_model::{CampaignId, Digest, Disturbance, Job, NotRun, NotRunKind, OptionName, WorkerFault};
use jtfarm_worker_core::Unusable;

use crate::cache::{JobCache, cannot_cache};
use crate::context::Context;
use crate::execute::recordings::{PRIVATE_EVENTS_OFF, launcher_options};
use crate::fetch::with_local_paths;
use crate::requires::Selection;

/// A job whose paths are this machine's.
pub struct ReadyJob {
    pub job: Job,
    /// The `java` that runs jtreg.
    pub java: PathBuf,
    pub cache: JobCache,
    pub selection: Selection,
    pub bundles: HashSet<Digest>,
    pub secrets: Secrets,
    /// They are not in `job`, since they change neither its classes nor its commands.
    pub disturbances: Vec<Disturbance>,
    /// Of a JDK that is used where it is, and so can change.
    jdk_stamp: Option<String>,
    /// The same job without JFR, if it has that.
    pub without_jfr: Option<Arc<ReadyJob>>,
}

impl ReadyJob {
    /// This blocks.
    pub fn prepare(job: Job, campaign: CampaignId, context: &Arc<Context>) -> Result<Self, Unusable> {
        let (mut job, bundles) = with_local_paths(job, &context.checkouts);
        let disturbances = std::mem::take(&mut job.options.disturbances);
        context.check_directories()?;
        check_machine(&job)?;
        // A bundle's path names its content, so only files that are used in place need a stamp.
        let in_place = |path: &str| !Path::new(path).starts_with(context.workspace.bundles());
        let jdk_stamp = in_place(&job.build.jdk).then(|| stamp::of_jdk(Path::new(&job.build.jdk)));
        if jdk_stamp.as_ref().is_some_and(|stamp| !job.build.stamp.is_empty() && *stamp != job.build.stamp) {
            return Err(jdk_changed(&job).into());
        }
        for name in ["HOME", "PATH", "JAVA_HOME", "JTREG_JAVA"] {
            if let (false, Ok(value)) = (job.options.environment.contains_key(name), std::env::var(name)) {
                job.options.environment.insert(name.to_owned(), value);
            }
        }
        let mut inputs = compiler_inputs(&job, campaign, in_place);
        inputs.extend(bundles.iter().map(|&bundle| context.checkouts.generation(bundle)));

        let variable = |name: &str| job.options.environment.get(name).map(String::as_str);
        let jdks: Vec<&str> =
            job.options.values(OptionName::CompileJdk).chain([job.build.jdk.as_str()]).collect();
        let java = harness_java(variable("JTREG_JAVA"), variable("JAVA_HOME"), &jdks);
        let jdk_identity = jdk_stamp.clone().unwrap_or_default();
        let ready = |job: Job, without_jfr| {
            let selection = Selection::open(context, &job, &jdk_identity).map_err(cannot_cache)?;
            let cache = JobCache::open(context, &job, campaign, &inputs).map_err(cannot_cache)?;
            let (java, bundles, jdk_stamp) = (java.clone(), bundles.clone(), jdk_stamp.clone());
            let secrets = Secrets::of(&job.options);
            Ok::<_, Unusable>(Self {
                job,
                java,
                cache,
                selection,
                bundles,
                secrets,
                disturbances: disturbances.clone(),
                jdk_stamp,
                without_jfr,
            })
        };

        let recording = job.options.recording.take();
        let plain = ready(job.clone(), None)?;
        crate::flags::check_job(context, &job, &jdk_identity)?;
        let Some(settings) = recording else { return Ok(plain) };
        // The submitter cannot know the version of a JDK that only the workers have.
        let feature = job.build.feature().or_else(|| feature_version(Path::new(&job.build.jdk)));
        let keep = |text: &str| plain.cache.keep_text(text).map_err(cannot_cache);
        let file = keep(&launcher_options(&settings, &keep(PRIVATE_EVENTS_OFF)?, feature))?;
        job.options
            .other
            .push(OptionName::Environment.with(format!("JDK_JAVA_OPTIONS=\"@{}\"", file.display())));
        job.options.recording = Some(settings);
        ready(job, Some(Arc::new(plain)))
    }

    /// Runs on two versions of a JDK must not share a rate.
    pub fn check_jdk(&self) -> Result<(), NotRun> {
        let is_same = self
            .jdk_stamp
            .as_ref()
            .is_none_or(|stamp| *stamp == stamp::of_jdk(Path::new(&self.job.build.jdk)));
        if is_same { Ok(()) } else { Err(jdk_changed(&self.job)) }
    }

    pub fn jstack(&self) -> String {
        format!("{}/bin/jstack", self.job.build.jdk)
    }
}

fn check_machine(job: &Job) -> Result<(), Unusable> {
    for file in [
        format!("{}/bin/java", job.build.jdk),
        format!("{}/jtreg.jar", job.build.jtreg),
        format!("{}/TEST.ROOT", job.suite_root),
    ] {
        if !Path::new(&file).is_file() {
            return Err(WorkerFault::new(format!("it has no {file}")).into());
        }
    }
    let (wanted, cpus) = (job.options.conditions.cpus, crate::conditions::allowed_cpus().len());
    if wanted as usize > cpus {
        return Err(
            NotRun::new(NotRunKind::Requires, format!("cpus={wanted}, and the worker has {cpus}")).into()
        );
    }
    Ok(())
}

/// The stamps of the files other than the JDK that compiled classes depend on, where they are used in place.
fn compiler_inputs(job: &Job, campaign: CampaignId, in_place: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let compile_jdks = job.options.values(OptionName::CompileJdk).filter(|jdk| in_place(jdk));
    let mut inputs: BTreeSet<String> = compile_jdks.map(|jdk| stamp::of_jdk(Path::new(jdk))).collect();
    let class_path = job
        .options
        .values(OptionName::ClassPathAppend)
        .flat_map(|paths| paths.split(':'))
        .chain([job.build.jtreg.as_str()]);
    inputs.insert(stamp::of_files(class_path.filter(|path| in_place(path)), |_| true));
    match job.suite_stamp.as_str() {
        "" if in_place(&job.suite_root) => inputs.insert(campaign.to_string()),
        stamp => inputs.insert(stamp.to_owned()),
    };
    inputs
}

fn jdk_changed(job: &Job) -> NotRun {
    NotRun::new(
        NotRunKind::InputsChanged,
        format!("the JDK {} has changed since the campaign began; start a new one", job.build.jdk),
    )
}
