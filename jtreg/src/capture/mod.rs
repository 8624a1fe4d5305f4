//! Turns a finished jtreg run into a recipe, or says why there can be none.

mod agent_action;
mod compile_action;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use jtfarm_model::{Job, OptionName, Test};

use crate::agent::command::driver_options;
use crate::agent::protocol::AgentRequest;
use crate::description::Action;
use crate::invocation::RunOptions;
use crate::jtr::{Jtr, Section, result_stem};
use crate::recipe::{
    ARGUMENT_FILE, CLASSES, DEFAULT_TIMEOUT_SECONDS, JOINED_RUN_OPTIONS, NotReplayable, RUN_OPTIONS, Recipe,
    SCRATCH, Step, StepKind, WORK, replace_path, run_options_of, scaled_timeout,
};
use crate::rerun::{MAIN_WRAPPER, Rerun};

/// A finished jtreg run of one test.
pub struct Capture<'a> {
    pub jtr: &'a Jtr,
    pub test: &'a Test,
    pub job: &'a Job,
    pub work: &'a str,
    pub run_options: &'a RunOptions,
}

/// The class directories that a captured test used.
#[derive(Debug, PartialEq, Eq)]
pub struct ClassDirectories {
    /// `classes` in the work directory, or one thread's part of it.
    pub base: String,
    /// Relative to `base`.
    pub used: BTreeSet<String>,
    /// When each of its JVMs of its own was started (the argument file's time), and for how long.
    pub java_actions: Vec<JavaAction>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct JavaAction {
    pub argument_file: String,
    /// `None` if nothing was compiled afterwards.
    pub ran_for: Option<Duration>,
}

/// How one action was started, with the paths of the run that was captured.
struct Launch {
    words: Vec<String>,
    environment: BTreeMap<String, String>,
    files: Vec<(String, String)>,
    /// A JVM of the action's own has the one, and an agent gets the other.
    argument_file: Option<String>,
    request: Option<AgentRequest>,
}

impl Capture<'_> {
    /// `None` if the test compiled and ran nothing.
    pub fn class_directories(&self, concurrent: bool) -> Option<ClassDirectories> {
        let root = format!("{}/classes", self.work);
        let mut paths = BTreeSet::new();
        let mut java_actions = Vec::new();
        for (index, section) in self.jtr.sections.iter().enumerate() {
            let Some(rerun) = Rerun::parse(section.stream("rerun")) else { continue };
            for text in rerun.words.iter().chain(rerun.environment.values()) {
                let found = text.split(&root).skip(1).filter_map(|rest| rest.split(':').next());
                paths.extend(found.map(|path| path.trim_matches('/').to_owned()));
            }
            if let Some((_, file)) =
                rerun.words.iter().tuple_windows().find(|(word, _)| *word == MAIN_WRAPPER)
            {
                let compiles_later = self.jtr.sections[index..].iter().any(|later| later.name == "compile");
                let ran_for = section.elapsed().filter(|_| compiles_later);
                java_actions.push(JavaAction { argument_file: file.clone(), ran_for });
            }
        }
        let thread = if concurrent { paths.first()?.split('/').next()? } else { "" };
        let used =
            paths.iter().map(|path| Some(path.strip_prefix(thread)?.trim_start_matches('/').to_owned()));
        let base = format!("{root}/{thread}").trim_end_matches('/').to_owned();
        Some(ClassDirectories {
            base,
            used: used.collect::<Option<_>>().filter(|_| !paths.is_empty())?,
            java_actions,
        })
    }

    /// The test's Java actions, to be run on the classes that it had at the end. `classes` is
    /// [`ClassDirectories::base`].
    pub fn recipe(&self, classes: &str) -> Result<Recipe, NotReplayable> {
        let actions = self.java_actions()?;
        let sections = self.jtr.sections.iter().filter(|section| Action::is_java_kind(&section.name));
        self.recipe_of(sections.zip(actions.iter().cloned()).collect(), actions.len(), classes)
    }

    /// All that the test did, with its compilations, to be run on the classes that it had at the start. This
    /// serves tests of the compiler, and others whose classes change as they run.
    pub fn recipe_with_compilations(&self, classes: &str) -> Result<Recipe, NotReplayable> {
        let written = self.actions()?;
        let mut java = written.iter().filter(|action| Action::is_java_kind(&action.kind));
        let (mut steps, mut on_demand) = (Vec::new(), 0);
        for section in &self.jtr.sections {
            let action = match (section.name.as_str(), section.written_action()) {
                (kind, _) if Action::is_java_kind(kind) => java.next().cloned(),
                ("compile" | "clean", Some(action)) => Some(Action::parse(action)),
                ("compile", None) => {
                    on_demand += 1;
                    Some(Action::parse("compile"))
                }
                _ => None,
            };
            steps.extend(action.map(|action| (section, action)));
        }
        let has_section = |action: &&Action| !["build", "ignore"].contains(&action.kind.as_str());
        self.recipe_of(steps, written.iter().filter(has_section).count() + on_demand, classes)
    }

    /// A run that went to the test's end has `expected` steps.
    fn recipe_of(
        &self,
        steps: Vec<(&Section, Action)>,
        expected: usize,
        classes: &str,
    ) -> Result<Recipe, NotReplayable> {
        let sections = || steps.iter().map(|(section, _)| *section);
        if steps.is_empty()
            || steps.len() != expected
            || sections().any(|section| section.stream("rerun").is_empty())
        {
            return Err(NotReplayable::Incomplete);
        }
        let step = |(section, action): &(&Section, Action)| match action.kind.as_str() {
            "clean" => compile_action::clean_step(self.jtr, section, action, classes),
            _ => self.step(section, action, classes),
        };
        let has_agent = sections().any(Section::ran_in_agent);
        Ok(Recipe {
            agent_files: if has_agent { agent_action::files(self.work)? } else { BTreeMap::new() },
            steps: steps.iter().map(step).try_collect()?,
            exit_code_must_agree: self.jtr.is_from_at_least(&[7, 4]),
            exclusive: self.test.exclusive
                || sections().any(|it| it.message("exclusiveAccess wait time").is_some()),
            jtreg_version: self.jtr.property("jtregVersion").to_owned(),
        })
    }

    /// The test's Java actions, if its description allows them to be run without the others.
    pub fn java_actions(&self) -> Result<Vec<Action>, NotReplayable> {
        let mut java = Vec::new();
        for action in self.actions()? {
            match action.kind.as_str() {
                kind if Action::is_java_kind(kind) => java.push(action),
                "compile" if self.tests_compiler(&action) => return Err(NotReplayable::TestsCompiler),
                "compile" | "clean" if !java.is_empty() => return Err(NotReplayable::CompilesLate),
                _ => {}
            }
        }
        if java.is_empty() { Err(NotReplayable::TestsCompiler) } else { Ok(java) }
    }

    /// The actions of the test's description, unless one of them or an option needs jtreg.
    fn actions(&self) -> Result<Vec<Action>, NotReplayable> {
        if let Some(option) = [OptionName::Observer, OptionName::Debug].into_iter().find(|it| {
            self.job.options.values(it.clone()).any(|value| value != crate::preset::DIAGNOSTIC_OBSERVER)
        }) {
            return Err(NotReplayable::Option(option.to_string()));
        }
        let lines = self.jtr.property("run").lines();
        let actions =
            lines.map(|line| Action::parse(line.split_once(' ').map_or("", |(_reason, action)| action)));
        let actions = actions.collect_vec();
        for action in &actions {
            match action.kind.as_str() {
                _ if action.option("manual").is_some() => return Err(NotReplayable::Manual),
                kind if Action::is_java_kind(kind) => {}
                "compile" | "clean" | "build" | "ignore" => {}
                other => return Err(NotReplayable::Action(other.to_owned())),
            }
        }
        // jtreg's copies of two policy files of one name would overwrite each other.
        let policies = actions
            .iter()
            .filter_map(|action| action.option("policy").or(action.option("java.security.policy")));
        if !policies.unique().map(|policy| Path::new(policy).file_name()).all_unique() {
            return Err(NotReplayable::Ambiguous);
        }
        Ok(actions)
    }

    /// A compilation that is checked, or that leaves files in the scratch directory, is part of the test.
    fn tests_compiler(&self, compile: &Action) -> bool {
        let side_effects =
            ["-d", "-h", "-s", "-processor", "-Xstdout", "-Xplugin", "-processorpath", "-proc:only"];
        self.test.name.starts_with("tools/javac/")
            || ["fail", "ref", "process"].iter().any(|option| compile.option(option).is_some())
            || compile
                .arguments
                .iter()
                .any(|it| side_effects.contains(&it.as_str()) || it.starts_with("-Xplugin:"))
    }

    fn step(&self, section: &Section, action: &Action, classes: &str) -> Result<Step, NotReplayable> {
        if action.arguments.iter().any(|file| file.ends_with(".jasm") || file.ends_with(".jcod"))
            && action.kind == "compile"
        {
            return Err(NotReplayable::Assembles);
        }
        let printed = self.command(section)?;
        let factor = printed.property("test.timeout.factor");
        let factor: f32 = factor.and_then(|factor| factor.parse().ok()).ok_or(NotReplayable::Ambiguous)?;
        let (directory, seconds) = (printed.directory.clone(), self.seconds(action));
        let reference = compile_action::reference(action, &printed)?;
        let launch = match action.kind.as_str() {
            _ if section.ran_in_agent() => agent_action::launch(self, section, action, printed)?,
            "compile" => compile_action::own_javac(printed, self.work)?,
            _ => self.own_jvm(action, printed)?,
        };
        let kind = match action.kind.as_str() {
            "compile" => StepKind::Compile {
                output_directory: compile_action::output_directory(&launch, classes)?,
                reference,
            },
            _ => StepKind::Java,
        };
        let own_place = match &launch.argument_file {
            Some(file) => Some((file.as_str(), ARGUMENT_FILE)),
            None => launch.request.is_some().then_some((self.work, WORK)),
        };
        let joined = self.run_options.words().join(" ");
        let template = |text: &str, has_own_place: bool| {
            let mut text =
                if joined.is_empty() { text.to_owned() } else { text.replace(&joined, JOINED_RUN_OPTIONS) };
            text = replace_path(&replace_path(&text, classes, CLASSES), &directory, SCRATCH);
            if let Some((path, slot)) = own_place.filter(|_| has_own_place) {
                text = replace_path(&text, path, slot);
            }
            let tied =
                text.contains(self.work) || self.run_options.temporary().is_some_and(|it| text.contains(it));
            if tied { Err(NotReplayable::TiedToRun) } else { Ok(text) }
        };
        let pair = |(name, value): (String, String)| Ok((template(&name, true)?, template(&value, true)?));
        let words = self.with_slot_for_run_options(action, launch.words);
        Ok(Step {
            action: action.kind.clone(),
            kind,
            reason: section.message("reason: ").unwrap_or_default().to_owned(),
            seconds,
            timeout: scaled_timeout(seconds, factor),
            expect_failure: action.option("fail").is_some(),
            words: words.iter().map(|word| template(word, true)).try_collect()?,
            environment: launch.environment.into_iter().map(pair).try_collect()?,
            request: launch
                .request
                .map(|request| request.map_text(|text| template(text, false)))
                .transpose()?,
            files: launch.files.into_iter().map(pair).try_collect()?,
        })
    }

    fn own_jvm(&self, action: &Action, printed: Rerun) -> Result<Launch, NotReplayable> {
        let Rerun { directory, environment, mut words } = printed;
        let wrapper = words.iter().position(|word| word == MAIN_WRAPPER).ok_or(NotReplayable::Ambiguous)?;
        let argument_file = words.get(wrapper + 1).ok_or(NotReplayable::Ambiguous)?.clone();
        // jtreg prints all of a driver's options, but starts it with some only.
        if action.kind == "driver" {
            let kept = driver_options(&words[1..wrapper])?;
            words.splice(1..wrapper, kept);
        }
        let read = |path: &str| std::fs::read_to_string(path).map_err(|_| NotReplayable::TiedToRun);
        let mut files = vec![(argument_file.clone(), read(&argument_file)?)];
        let policies = words.iter().filter_map(|word| word.strip_prefix("-Djava.security.policy="));
        for name in policies.filter_map(|path| path.trim_start_matches('=').strip_prefix(&directory)) {
            let retained = format!("{}/{}{name}", self.work, result_stem(&self.test.name));
            let policy = read(&retained)?;
            // The copy grants access to the argument file of the last action that used it.
            let grants =
                policy.split('"').map(|part| if part.ends_with(".jta") { &argument_file } else { part });
            files.push((format!("{directory}{name}"), grants.collect_vec().join("\"")));
        }
        Ok(Launch { words, environment, files, argument_file: Some(argument_file), request: None })
    }

    fn command(&self, section: &Section) -> Result<Rerun, NotReplayable> {
        let Job { build, suite_root, options, .. } = self.job;
        let given = options
            .flags()
            .chain(options.other.iter().filter_map(|option| option.value.as_ref()))
            .chain(options.environment.values());
        let mut sources =
            given.chain([&build.jdk, &build.jtreg, suite_root, &self.test.name]).map(String::as_str);
        let has_quote = |text: &str| text.contains('\'');
        let text = section.stream("rerun");
        // Outside a UTF-8 locale jtreg's JVM does not pass on such characters as it prints them.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].iter().find_map(|name| options.environment.get(*name));
        let passes_unicode = locale.is_some_and(|it| it.to_lowercase().replace('-', "").ends_with("utf8"));
        let ambiguous = sources.any(has_quote)
            || has_quote(self.work)
            || section.message("command: ").is_none_or(has_quote)
            || !(text.is_ascii() || passes_unicode);
        Rerun::parse(text).filter(|_| !ambiguous).ok_or(NotReplayable::Ambiguous)
    }

    /// jtreg puts them before the test's own arguments, which may repeat them through `${test.java.opts}`.
    fn with_slot_for_run_options(&self, action: &Action, mut words: Vec<String>) -> Vec<String> {
        let own = run_options_of(&action.kind, self.run_options);
        if let Some(start) = words.windows(own.len().max(1)).position(|window| window == own) {
            words.splice(start..start + own.len(), [RUN_OPTIONS.to_owned()]);
        }
        words
    }

    /// The action's limit before the timeout factor.
    fn seconds(&self, action: &Action) -> u32 {
        let default = self.test.default_timeout.filter(|_| self.jtr.is_from_at_least(&[7, 5, 2]));
        action.timeout().or(default).unwrap_or(DEFAULT_TIMEOUT_SECONDS)
    }
}
