//! The commands that jtreg used for a test, as templates that can be run again without it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::agent::command::merge_list_options;
use crate::agent::protocol::{AgentRequest, MainClass};
use crate::invocation::RunOptions;

pub const DEFAULT_TIMEOUT_SECONDS: u32 = 120;

// No argument or variable can hold a NUL, so no text can be mistaken for a slot.
pub(crate) const CLASSES: &str = "\0classes\0";
pub(crate) const SCRATCH: &str = "\0scratch\0";
pub(crate) const ARGUMENT_FILE: &str = "\0arguments\0";
/// The run's own options as words, and as they stand within `test.java.opts`.
pub(crate) const RUN_OPTIONS: &str = "\0options\0";
pub(crate) const JOINED_RUN_OPTIONS: &str = "\0joined options\0";
/// The directory that holds [`Recipe::agent_files`].
pub(crate) const WORK: &str = "\0work\0";
/// These two are filled last, and only if no agent with the same command is running already.
pub(crate) const AGENT_ID: &str = "\0agent\0";
pub(crate) const AGENT_PORT: &str = "\0port\0";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub steps: Vec<Step>,
    pub exit_code_must_agree: bool,
    pub exclusive: bool,
    pub jtreg_version: String,
    /// What an agent needs from jtreg's work directory, by relative path. Empty if no step runs in one.
    pub agent_files: BTreeMap<String, Vec<u8>>,
}

impl Recipe {
    pub fn uses_agents(&self) -> bool {
        self.steps.iter().any(|step| step.request.is_some())
    }
}

/// One action. Within a [`Recipe`] its text has slots; [`Step::fill`] gives one without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub action: String,
    pub kind: StepKind,
    /// The action as the test describes it.
    pub reason: String,
    /// The command of the action's own JVM, or of its agent.
    pub words: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// What the agent is asked, if the action runs in one.
    pub request: Option<AgentRequest>,
    /// The files that jtreg writes before it starts the JVM, by path.
    pub files: BTreeMap<String, String>,
    /// The action's limit before the timeout factor, and after it.
    pub seconds: u32,
    pub timeout: Option<Duration>,
    pub expect_failure: bool,
}

/// Directories and files are relative to the directory of all classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepKind {
    /// A `main`, `driver`, `testng` or `junit` action.
    Java,
    Compile {
        /// jtreg makes it before it starts javac.
        output_directory: String,
        reference: Option<Reference>,
    },
    /// It has no command.
    Clean {
        files: Vec<String>,
        /// The files in these are removed, but not those further down.
        directories: Vec<String>,
    },
}

/// The file that javac's output must match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// As `/ref` gives it.
    pub name: String,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NotReplayable {
    /// A later run may get further, so this is no lasting answer.
    #[error("no run has reached the test's last action")]
    Incomplete,
    #[error("it has a `{0}` action")]
    Action(String),
    #[error("it tests the compiler")]
    TestsCompiler,
    #[error("it compiles or cleans after it has run something")]
    CompilesLate,
    #[error("it assembles classes that change as it runs")]
    Assembles,
    #[error("it needs a person")]
    Manual,
    #[error("jtreg prints its command ambiguously")]
    Ambiguous,
    #[error("its command names files of one jtreg run")]
    TiedToRun,
    #[error("it writes to its class directories")]
    WritesClasses,
    #[error("a test that runs before it cannot be replayed")]
    Predecessor,
    #[error("only jtreg can apply {0}")]
    Option(String),
}

impl NotReplayable {
    /// Whether the test can have a recipe all the same, if that holds its compilations too.
    pub fn is_met_by_compiling(&self) -> bool {
        matches!(self, Self::TestsCompiler | Self::CompilesLate | Self::WritesClasses)
    }
}

/// What differs from one replay to the next.
pub struct Places<'a> {
    pub work: &'a str,
    pub classes: &'a str,
    pub scratch: &'a str,
    pub argument_file: &'a str,
    pub run_options: &'a RunOptions,
}

/// Replaces `path` where it is a whole path or a directory of one, but not the start of a longer name.
pub fn replace_path(text: &str, path: &str, replacement: &str) -> String {
    let continues = |character: char| character.is_alphanumeric() || "._-+$".contains(character);
    let mut replaced = String::with_capacity(text.len());
    let mut done = 0;
    for (start, _) in text.match_indices(path) {
        let end = start + path.len();
        if !text[end..].starts_with(continues) && !text[..start].ends_with(continues) {
            replaced.extend([&text[done..start], replacement]);
            done = end;
        }
    }
    replaced + &text[done..]
}

/// jtreg rounds down to whole seconds, and takes 0 as no limit.
pub(crate) fn scaled_timeout(seconds: u32, factor: f32) -> Option<Duration> {
    Some((seconds as f32 * factor) as u64).filter(|&seconds| seconds > 0).map(Duration::from_secs)
}

/// The part of a run's own options that the JVM of such an action gets.
pub(crate) fn run_options_of(action: &str, run_options: &RunOptions) -> Vec<String> {
    run_options.words().into_iter().filter(|word| action != "driver" || word.starts_with("-D")).collect()
}

impl Step {
    pub fn fill(&self, places: &Places) -> Self {
        let (own, joined) =
            (run_options_of(&self.action, places.run_options), places.run_options.words().join(" "));
        let fill = |text: &str| {
            text.replace(CLASSES, places.classes)
                .replace(WORK, places.work)
                .replace(SCRATCH, places.scratch)
                .replace(ARGUMENT_FILE, places.argument_file)
                .replace(JOINED_RUN_OPTIONS, &joined)
        };
        let fill_all = |map: &BTreeMap<String, String>| {
            map.iter().map(|(key, value)| (fill(key), fill(value))).collect()
        };
        let Ok(request) =
            self.request.as_ref().map(|it| it.map_text(|text| Ok::<_, Infallible>(fill(text)))).transpose();
        Self {
            action: self.action.clone(),
            kind: self.kind.clone(),
            reason: self.reason.clone(),
            words: self
                .words
                .iter()
                .flat_map(|word| if word == RUN_OPTIONS { own.clone() } else { vec![fill(word)] })
                .collect(),
            environment: fill_all(&self.environment),
            request,
            files: fill_all(&self.files),
            seconds: self.seconds,
            timeout: self.timeout,
            expect_failure: self.expect_failure,
        }
    }

    /// The command that starts a new agent for this step, which will connect to `port`.
    pub fn agent_command(&self, id: u32, port: u16) -> Vec<String> {
        let fill =
            |word: &String| word.replace(AGENT_ID, &id.to_string()).replace(AGENT_PORT, &port.to_string());
        self.words.iter().map(fill).collect()
    }

    /// The options of the JVM that runs the action.
    pub fn jvm_options(&self) -> &[String] {
        crate::rerun::jvm_options(&self.words)
    }

    /// Adds options to the JVM of a filled step that runs the test's code. If they `are_passed_on`, they also become
    /// part of `test.java.opts`, from which tests take the options of their child JVMs.
    pub fn add_jvm_options(&mut self, options: &[String], are_passed_on: bool) {
        if options.is_empty() || self.kind != StepKind::Java {
            return;
        }
        // The JVM refuses to patch one module twice.
        let all = [self.jvm_options(), options].concat();
        let own = 1..1 + self.jvm_options().len();
        self.words.splice(own, merge_list_options(&all).unwrap_or(all));
        let in_words = self.words.iter_mut().filter(|word| word.starts_with("-Dtest.java.opts="));
        let properties = self.request.iter_mut().flat_map(|request| &mut request.properties);
        let in_request = properties.filter(|(name, _)| name == "test.java.opts").map(|(_, value)| value);
        for value in in_words.chain(in_request).filter(|_| are_passed_on) {
            let separator = if value.is_empty() || value.ends_with("opts=") { "" } else { " " };
            *value = format!("{value}{separator}{}", options.join(" "));
        }
    }

    /// A command that a shell runs just as it was run here. For an action in an agent, it runs the same
    /// class with the same options in a JVM of its own.
    pub fn shell_command(&self, directory: &str) -> String {
        let words = match &self.request {
            None => self.words.clone(),
            Some(request @ AgentRequest { main: Some(main), .. }) => self.java_without_agent(request, main),
            Some(request) => self.javac_without_agent(request),
        };
        let variables = self.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let words = variables.chain(words).map(|word| quote(&word)).join(" \\\n    ");
        format!("cd {} && env -i \\\n    {words}\n", quote(directory))
    }

    fn java_without_agent(&self, request: &AgentRequest, main: &MainClass) -> Vec<String> {
        let mut options = vec![format!("--class-path={}", main.class_path)];
        options.extend(self.jvm_options().iter().cloned());
        options.extend(request.properties.iter().map(|(name, value)| format!("-D{name}={value}")));
        options.extend(main.exports.iter().map(|it| format!("--add-exports={it}=ALL-UNNAMED")));
        options.extend(main.opens.iter().map(|it| format!("--add-opens={it}=ALL-UNNAMED")));
        options.extend(main.added_modules.iter().map(|module| format!("--add-modules={module}")));
        if !main.module_path.is_empty() {
            options.push(format!("--module-path={}", main.module_path));
        }
        let options = merge_list_options(&options).unwrap_or(options);
        [&self.words[..1], &options, std::slice::from_ref(&main.name), &request.arguments].concat()
    }

    fn javac_without_agent(&self, request: &AgentRequest) -> Vec<String> {
        let properties = request.properties.iter().map(|(name, value)| format!("-J-D{name}={value}"));
        [format!("{}c", self.words[0])]
            .into_iter()
            .chain(properties)
            .chain(request.arguments.clone())
            .collect()
    }
}

/// One word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let plain = |character: char| character.is_ascii_alphanumeric() || "-_+=:,./@%".contains(character);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', "'\\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced() {
        assert_eq!(
            replace_path("/w/a:/w/a/b:/w/ab:/x/w/a,-Dp=/w/a", "/w/a", "X"),
            "X:X/b:/w/ab:/x/w/a,-Dp=X"
        );
    }

    #[test]
    fn quoted_words_survive_a_shell() {
        let words = ["", "a b", "it's", "$x;*", "-XX:CompileCommand=exclude,a.B::c", "#x", "~", "{a,b}"];
        assert_eq!(shlex::split(&words.map(quote).join(" ")).unwrap(), words);
    }
}
