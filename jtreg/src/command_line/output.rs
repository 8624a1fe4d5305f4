//! What a jtreg command line asks to be printed and left on disk. None of it changes how a test runs.

use std::path::{Path, PathBuf};

use serde::Serialize;

/// Each part is empty unless the user has asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Output {
    /// `-w`.
    pub work_directory: Option<PathBuf>,
    /// `-r`.
    pub report_directory: Option<PathBuf>,
    /// `-report` and `-nr`.
    pub report: Option<ReportMode>,
    pub xml: bool,
    pub retain: Option<Retain>,
    pub verbose: Option<Verbose>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportMode {
    None,
    Files,
    Executed,
    AllExecuted,
    All,
}

/// The runs whose scratch files are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Retain {
    pub passed: bool,
    pub failed: bool,
    pub errors: bool,
    /// Files of any run with such a name, in which `*` stands for any text.
    pub patterns: Vec<String>,
}

/// How much is printed of a run, by its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Verbose {
    pub passed: Detail,
    pub failed: Detail,
    pub errors: Detail,
    pub time: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    None,
    /// That it has started and ended, and its status.
    Default,
    /// One line.
    Summary,
    /// Its name, JDK and status, without output.
    Brief,
    /// All its output.
    Full,
}

/// The options that set a part of [`Output`].
#[derive(Clone, Copy)]
pub(crate) enum OutputOption {
    WorkDirectory,
    ReportDirectory,
    Report,
    NoReport,
    Xml,
    Retain,
    /// With the value that a short form such as `-va` stands for.
    Verbose(Option<&'static str>),
}

impl Output {
    /// The error says which values the option takes.
    pub(crate) fn set(
        &mut self,
        option: OutputOption,
        value: &str,
        directory: &Path,
    ) -> Result<(), &'static str> {
        let path = || if value.is_empty() { Err("a directory") } else { Ok(Some(directory.join(value))) };
        match option {
            OutputOption::WorkDirectory => self.work_directory = path()?,
            OutputOption::ReportDirectory => self.report_directory = path()?,
            OutputOption::Report => self.report = Some(ReportMode::parse(value)?),
            OutputOption::NoReport => self.report = Some(ReportMode::None),
            OutputOption::Xml if ["", "verify"].contains(&value) => self.xml = true,
            OutputOption::Xml => return Err("no value, or `verify`"),
            OutputOption::Retain => self.retain = Some(Retain::parse(value)?),
            OutputOption::Verbose(implied) => self.verbose = Some(Verbose::parse(implied.unwrap_or(value))?),
        }
        Ok(())
    }

    pub(crate) fn followed_by(self, later: Self) -> Self {
        Self {
            work_directory: later.work_directory.or(self.work_directory),
            report_directory: later.report_directory.or(self.report_directory),
            report: later.report.or(self.report),
            xml: later.xml || self.xml,
            retain: later.retain.or(self.retain),
            verbose: later.verbose.or(self.verbose),
        }
    }
}

impl ReportMode {
    fn parse(value: &str) -> Result<Self, &'static str> {
        match value {
            "none" => Ok(Self::None),
            "files" => Ok(Self::Files),
            "executed" => Ok(Self::Executed),
            "all-executed" => Ok(Self::AllExecuted),
            "all" => Ok(Self::All),
            _ => Err("none, files, executed, all-executed or all"),
        }
    }
}

impl Retain {
    fn parse(value: &str) -> Result<Self, &'static str> {
        let mut retain = Self::default();
        for word in value.trim().split(',') {
            match word {
                "none" | "lastRun" if value.contains(',') => return Err("`none` or `lastRun` by itself"),
                "none" => {}
                "" if value.contains(',') => {}
                "" | "all" | "lastRun" => (retain.passed, retain.failed, retain.errors) = (true, true, true),
                "pass" => retain.passed = true,
                "fail" => retain.failed = true,
                "error" => retain.errors = true,
                pattern => retain.patterns.push(pattern.to_owned()),
            }
        }
        Ok(retain)
    }
}

impl Verbose {
    fn parse(value: &str) -> Result<Self, &'static str> {
        const DETAILS: [&str; 6] = ["summary", "all", "pass", "fail", "error", "nopass"];
        let words: Vec<&str> = value.split(',').filter(|word| !word.is_empty()).collect();
        if !words.iter().all(|word| DETAILS.contains(word) || ["default", "time", "multirun"].contains(word))
        {
            return Err("some of default, summary, all, pass, fail, error, nopass and time; \
                        the JVM's flag of that name is given as -vmoption:-verbose:gc");
        }
        let has = |word| words.contains(&word);
        let short = match (has("summary"), DETAILS.into_iter().any(has)) {
            (true, _) => Detail::Summary,
            (false, true) => Detail::Brief,
            (false, false) if has("time") && !has("default") => Detail::Summary,
            (false, false) => Detail::Default,
        };
        let detail = |word| if has("all") || has(word) { Detail::Full } else { short };
        Ok(Self {
            passed: if has("nopass") { Detail::None } else { detail("pass") },
            failed: detail("fail"),
            errors: detail("error"),
            time: has("time"),
        })
    }
}
