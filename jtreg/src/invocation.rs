//! The command line with which jtfarm starts jtreg.

use std::path::Path;

use jtfarm_model::{Job, JtregOptions, OptionName};

use crate::observer;

/// Older versions of jtreg refuse a higher `-conc`.
pub const MAX_CONCURRENCY: u32 = 50;
pub const SEED_PROPERTY: &str = "jdk.test.lib.random.seed";
const TEMPORARY_PROPERTY: &str = "java.io.tmpdir";

/// The JVM options that jtfarm adds for one run. What the user has set is left alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunOptions {
    temporary: Option<String>,
    seed: Option<i64>,
    seeds_stress: bool,
}

impl RunOptions {
    pub fn new(options: &JtregOptions, temporary: Option<&str>, seed: Option<i64>) -> Self {
        Self {
            temporary: temporary.filter(|_| !options.sets_property(TEMPORARY_PROPERTY)).map(str::to_owned),
            seed: seed.filter(|_| !options.keeps_default_seed && !options.sets_property(SEED_PROPERTY)),
            seeds_stress: options.seeds_stress,
        }
    }

    pub fn temporary(&self) -> Option<&str> {
        self.temporary.as_deref()
    }

    pub fn seed(&self) -> Option<i64> {
        self.seed
    }

    pub fn words(&self) -> Vec<String> {
        let temporary = self.temporary.iter().map(|path| format!("-D{TEMPORARY_PROPERTY}={path}"));
        let stress = self.seeds_stress.then(|| stress_seed_flags(self.seed.unwrap_or(0).rem_euclid(1 << 31)));
        let seed = self.seed.map(|seed| format!("-D{SEED_PROPERTY}={seed}"));
        temporary.chain(seed).chain(stress.into_iter().flatten()).collect()
    }
}

/// A recipe that was captured from a run without [`RunOptions`] has no place for any, and serves only runs like it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecipeShape {
    WithRunOptions,
    WithoutRunOptions,
}

impl RecipeShape {
    pub fn of(options: &JtregOptions, seed: Option<i64>) -> Self {
        match RunOptions::new(options, Some(""), seed) {
            RunOptions { temporary: None, seed: None, seeds_stress: false } => Self::WithoutRunOptions,
            _ => Self::WithRunOptions,
        }
    }
}

pub(crate) fn stress_seed_flags(seed: impl std::fmt::Display) -> [String; 2] {
    ["-XX:+UnlockDiagnosticVMOptions".to_owned(), format!("-XX:StressSeed={seed}")]
}

/// The arguments that define the experiment: the same for jtfarm and for a person with a shell.
pub fn experiment_arguments(job: &Job, run_options: &RunOptions) -> Vec<String> {
    let options = &job.options;
    let mut arguments = vec![format!("-jdk:{}", job.build.jdk), format!("-{}", options.mode)];
    arguments.extend(options.timeout_factor.map(|factor| format!("-timeoutFactor:{factor}")));
    // Planning has applied `-match`, and has read the list more forgivingly than jtreg would.
    arguments.extend(
        options.other.iter().filter(|option| option.name != OptionName::Match).map(ToString::to_string),
    );
    arguments.extend(options.vm_options.iter().map(|option| format!("-vmoption:{option}")));
    arguments.extend(
        run_options.words().iter().chain(&options.java_options).map(|option| format!("-javaoption:{option}")),
    );
    arguments
}

/// One jtreg process over tests of one job.
pub struct Invocation<'a> {
    pub job: &'a Job,
    pub run_options: &'a RunOptions,
    /// The `java` that runs jtreg itself.
    pub java: &'a Path,
    pub work: &'a str,
    /// Taken by tests that need exclusive access.
    pub lock: &'a str,
    pub concurrency: u32,
    /// The classes of the [`observer`], for live output.
    pub observer: Option<&'a Path>,
    /// The classes of the [timeout handler](crate::timeout_handler), for virtual threads.
    pub timeout_handler: Option<&'a Path>,
    pub tests: Vec<&'a str>,
}

impl Invocation<'_> {
    pub fn words(&self) -> Vec<String> {
        // The harness is short-lived and mostly waits, so it is tuned to leave the processors to the tests.
        let mut words = vec![self.java.display().to_string(), "-XX:TieredStopAtLevel=1".to_owned()];
        let launcher = &self.job.options.launcher_options;
        if !launcher.iter().any(|option| option.ends_with("GC")) {
            words.push("-XX:+UseSerialGC".to_owned());
        }
        if !launcher.iter().any(|option| option.starts_with("-Xms")) {
            words.push(format!("-Xmx{}m", (512 + 32 * self.concurrency).min(1536)));
        }
        words.extend(launcher.iter().cloned());
        words.extend([
            "-Dprogram=jtreg".to_owned(),
            "-jar".to_owned(),
            format!("{}/jtreg.jar", self.job.build.jtreg),
        ]);
        // `*_new` are jtreg's copies of policy files, which a recipe needs.
        let passing = if self.job.keep.passing_files.is_empty() { "" } else { ",pass" };
        words.push(format!("-retain:fail,error,*.jfr,*_new{passing}"));
        words.extend(["-verbose", "-noreport"].map(String::from));
        words.extend(self.timeout_handler.into_iter().flat_map(crate::timeout_handler::arguments));
        let observing = self.observer.iter().flat_map(|classes| observer::options(classes, observer::CLASS));
        words.extend(observing.map(|option| option.to_string()));
        words.extend([format!("-w:{}", self.work), format!("-conc:{}", self.concurrency)]);
        if !self.job.options.has(OptionName::Lock) {
            words.push(format!("-lock:{}", self.lock));
        }
        words.extend(experiment_arguments(self.job, self.run_options));
        let tests = self.job.options.after.iter().map(String::as_str).chain(self.tests.iter().copied());
        words.extend(tests.map(|test| format!("{}/{test}", self.job.suite_root)));
        words
    }
}

/// What jtreg says of a test as it goes.
#[derive(Debug, PartialEq, Eq)]
pub enum Announcement<'a> {
    Started(&'a str),
    /// Its .jtr file is complete.
    Finished(&'a str),
}

pub const ANNOUNCEMENT_PREFIX: &str = "runner ";

impl<'a> Announcement<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        match line.strip_prefix(ANNOUNCEMENT_PREFIX)?.split_once(" test: ")? {
            ("starting", test) => Some(Self::Started(test)),
            ("finished", test) => Some(Self::Finished(test)),
            _ => None,
        }
    }
}
