//! The keywords of `JTREG="…"` and `TEST_OPTS="…"`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jtfarm_model::{MAX_RUNS, MAX_SLOTS};

use super::variables::JOB_FACTORS;
use super::{MakeError, Variables};
use crate::command_line::CommandLine;
use crate::named_files::absolute_flag;
use crate::suggestion;

pub(super) const JTREG_KEYWORDS: [&str; 23] = [
    "AOT_JDK",
    "ASSERT",
    "EXTRA_PROBLEM_LISTS",
    "FAILURE_HANDLER_TIMEOUT",
    "JAVA_OPTIONS",
    "JOBS",
    "JVMTI_STRESS_AGENT",
    "KEYWORDS",
    "LAUNCHER_OPTIONS",
    "MANUAL",
    "MAX_MEM",
    "MAX_OUTPUT",
    "OPTIONS",
    "REPEAT_COUNT",
    "REPORT",
    "RETAIN",
    "RETRY_COUNT",
    "RUN_PROBLEM_LISTS",
    "TEST_MODE",
    "TEST_THREAD_FACTORY",
    "TIMEOUT_FACTOR",
    "VERBOSE",
    "VM_OPTIONS",
];
pub(super) const GENERAL_KEYWORDS: [&str; 7] =
    ["AOT_JDK", "JAVA_OPTIONS", "JCOV", "JCOV_DIFF_CHANGESET", "JOBS", "TIMEOUT_FACTOR", "VM_OPTIONS"];

/// What the keywords say. By default, what `make test` does without any.
#[derive(Clone, Debug, Default)]
pub struct Keywords {
    /// Those that only stand for options of jtreg's.
    pub command_line: CommandLine,
    pub repeat_count: Option<u32>,
    pub retry_count: Option<u32>,
    pub aot: Option<AotTraining>,
    /// What the default number of slots is multiplied by.
    pub jobs_factor: Option<f64>,
    /// Kept apart from the other flags, since make puts `-ea` after them.
    pub vm_options: Vec<String>,
    pub(super) asserts: Option<bool>,
    /// `0` for no limit.
    pub(super) max_memory: Option<String>,
    pub(super) failure_handler_timeout: u32,
    pub(super) stress_agent_options: Option<String>,
    pub(super) runs_problem_lists: bool,
    /// As they were written, and as they are found from the current directory.
    pub(super) extra_problem_lists: Vec<(String, PathBuf)>,
}

/// Whether the JVM that trains an AOT cache also writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AotTraining {
    OneStep,
    TwoSteps,
}

impl Keywords {
    /// Relative paths start at `directory`.
    pub fn parse(variables: &Variables, directory: &Path) -> Result<Self, MakeError> {
        let mut general = values(variables, "TEST_OPTS", &GENERAL_KEYWORDS, BTreeMap::new())?;
        general.extend(variables.get("TEST_VM_OPTS").map(|flags| ("VM_OPTIONS", flags.replace("%20", " "))));
        let wants_coverage = general.remove("JCOV").is_some_and(|value| value != "false");
        if wants_coverage || general.contains_key("JCOV_DIFF_CHANGESET") {
            let mend = "jtfarm gathers no coverage, so use `make jcov-test`".to_owned();
            return Err(MakeError::Refused { what: "JCOV".to_owned(), mend });
        }
        let mut values = values(variables, "JTREG", &JTREG_KEYWORDS, general)?;
        if let Some(jobs) = variables.get("TEST_JOBS").filter(|jobs| *jobs != "0") {
            values.entry("JOBS").or_insert(jobs.to_owned());
        }

        let mut keywords = Self::default();
        // `OPTIONS` comes last on jtreg's command line.
        let options = values.remove_entry("OPTIONS");
        for (keyword, value) in values.into_iter().chain(options) {
            let bad_value = |cause| MakeError::BadValue { name: keyword, value: value.clone(), cause };
            let words =
                keywords.set(keyword, &value, directory).map_err(|it| bad_value(format!("it needs {it}")))?;
            let parsed =
                CommandLine::parse(&words, directory, &[]).map_err(|it| bad_value(it.to_string()))?;
            keywords.command_line = keywords.command_line.followed_by(parsed);
        }
        if keywords.repeat_count.is_some() && keywords.retry_count.is_some() {
            return Err(MakeError::Both("REPEAT_COUNT", "RETRY_COUNT"));
        }
        for (name, value) in JOB_FACTORS.into_iter().filter_map(|name| Some((name, variables.get(name)?))) {
            let cause = "it needs a number above 0".to_owned();
            let factor = value.parse().ok().filter(|factor: &f64| *factor > 0.0);
            let factor =
                factor.ok_or_else(|| MakeError::BadValue { name, value: value.to_owned(), cause })?;
            *keywords.jobs_factor.get_or_insert(1.0) *= factor;
        }
        Ok(keywords)
    }

    /// Returns the options of jtreg's that the keyword stands for, or else what its value should be.
    fn set(&mut self, keyword: &str, value: &str, directory: &Path) -> Result<Vec<String>, &'static str> {
        // make hands the value to a shell.
        let words = || shlex::split(value).ok_or("its quotes closed");
        let flags = || {
            let is_flag = |word: &String| word.starts_with(['-', '@']);
            words().and_then(|words| words.first().is_none_or(is_flag).then_some(words).ok_or("JVM flags"))
        };
        let each = |prefix: &str| Ok(flags()?.iter().map(|flag| format!("{prefix}{flag}")).collect());
        let one = |prefix: &str| Ok(vec![format!("{prefix}{value}")]);
        let truth = || value.parse::<bool>().map_err(|_| "true or false");
        let number = || value.parse::<u32>().ok().filter(|it| *it <= MAX_RUNS).ok_or("a whole number");
        match keyword {
            "JAVA_OPTIONS" => return each("-javaoption:"),
            "LAUNCHER_OPTIONS" => return each("-J"),
            "OPTIONS" => return words(),
            "JOBS" if (1..=MAX_SLOTS).contains(&number()?) => return one("-concurrency:"),
            "JOBS" => return Err("a number of slots"),
            "KEYWORDS" => return Ok(vec![format!("-k:{}", value.replace(['"', '\''], ""))]),
            "MANUAL" => return Ok(Vec::from_iter(truth()?.then(|| "-manual".to_owned()))),
            "MAX_OUTPUT" => return number().and_then(|_| one("-J-Djavatest.maxOutputSize=")),
            "REPORT" => return one("-report:"),
            "RETAIN" => return one("-retain:"),
            "TEST_MODE" if ["agentvm", "othervm"].contains(&value) => return one("-"),
            "TEST_MODE" => return Err("agentvm or othervm"),
            "TEST_THREAD_FACTORY" => return one("-testThreadFactory:"),
            "TIMEOUT_FACTOR" => return one("-timeoutFactor:"),
            "VERBOSE" => return one("-verbose:"),
            "MAX_MEM" => {
                let digits = value.strip_suffix(['k', 'K', 'm', 'M', 'g', 'G', 't', 'T']).unwrap_or(value);
                digits.parse::<u64>().map_err(|_| "a size such as 2g, or 0 for no limit")?;
                self.max_memory = Some(value.to_owned());
                // It is also the limit of jtreg's own heap.
                return if value == "0" { Ok(Vec::new()) } else { one("-J-Xmx") };
            }
            "AOT_JDK" => {
                self.aot = match value {
                    "onestep" => Some(AotTraining::OneStep),
                    "twostep" => Some(AotTraining::TwoSteps),
                    "none" | "false" => None,
                    _ => return Err("onestep, twostep or none"),
                }
            }
            "ASSERT" => self.asserts = Some(truth()?),
            "EXTRA_PROBLEM_LISTS" => {
                let lists = value.split_whitespace();
                self.extra_problem_lists =
                    lists.map(|list| (list.to_owned(), directory.join(list))).collect();
            }
            "FAILURE_HANDLER_TIMEOUT" => self.failure_handler_timeout = number()?,
            "JVMTI_STRESS_AGENT" => self.stress_agent_options = Some(value.to_owned()),
            "REPEAT_COUNT" => self.repeat_count = Some(number()?).filter(|&count| count > 0),
            "RETRY_COUNT" => self.retry_count = Some(number()?).filter(|&count| count > 0),
            "RUN_PROBLEM_LISTS" => self.runs_problem_lists = truth()?,
            "VM_OPTIONS" => {
                self.vm_options = flags()?.iter().map(|it| absolute_flag(it, directory)).collect()
            }
            _ => unreachable!("every keyword has its arm"),
        }
        Ok(Vec::new())
    }

    /// make passes over a list that is not there, and so runs what was meant to be left out.
    pub fn check_problem_lists(&self, suite_roots: &[&Path]) -> Result<(), MakeError> {
        let is_missing = |(written, from_here): &&(String, PathBuf)| {
            !from_here.is_file() && !suite_roots.iter().any(|root| root.join(written).is_file())
        };
        self.extra_problem_lists.iter().find(is_missing).map_or(Ok(()), |(written, _)| {
            let cause = "there is no such file, here or at the root of a selected suite".to_owned();
            Err(MakeError::BadValue { name: "EXTRA_PROBLEM_LISTS", value: written.clone(), cause })
        })
    }
}

/// The value of each keyword of `variable`. As under make, each of these overrides the one before: `VARIABLE_KEYWORD`
/// in the environment, `defaults`, the keyword in `variable`, and `VARIABLE_KEYWORD` as an argument.
fn values(
    variables: &Variables,
    variable: &'static str,
    known: &[&'static str],
    defaults: BTreeMap<&'static str, String>,
) -> Result<BTreeMap<&'static str, String>, MakeError> {
    let by_name = |read: for<'a> fn(&'a Variables, &str) -> Option<&'a str>| {
        let value = move |keyword| read(variables, &format!("{variable}_{keyword}"));
        known.iter().filter_map(move |&keyword| Some((keyword, value(keyword)?.to_owned())))
    };
    let mut values: BTreeMap<_, _> = by_name(Variables::inherited).chain(defaults).collect();
    let parts = variables.get(variable).unwrap_or_default().split(';').map(str::trim);
    for part in parts.filter(|part| !part.is_empty()) {
        let (word, value) = part.split_once('=').map_or((part, None), |(word, value)| (word, Some(value)));
        let Some(&keyword) = known.iter().find(|keyword| **keyword == word) else {
            let hint = Some(suggestion(word, known)).filter(|hint| !hint.is_empty());
            let hint = hint.unwrap_or_else(|| format!("; they are {}", known.join(", ")));
            return Err(MakeError::UnknownKeyword { variable, word: word.to_owned(), hint });
        };
        let value = value.ok_or(MakeError::MissingValue { variable, keyword })?;
        values.insert(keyword, value.replace("%20", " ").trim().to_owned());
    }
    values.extend(by_name(Variables::typed));
    values.retain(|_, value| !value.is_empty());
    Ok(values)
}
