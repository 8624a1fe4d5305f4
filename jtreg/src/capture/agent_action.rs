//! What jtreg started and sent for an action that ran in an agent.
//!
//! The action's `rerun` stream shows a command that was never run, but it has all parts of the request.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;

use itertools::Itertools;

use super::{Capture, Launch};
use crate::agent::AGENT_ID_MESSAGE;
use crate::agent::command::{AGENT_SERVER, AgentCommand, PATCH_DIRECTORY, POLICY_FILE};
use crate::agent::protocol::{AgentRequest, MainClass};
use crate::description::Action;
use crate::jtr::{Section, without_query};
use crate::recipe::NotReplayable;
use crate::rerun::Rerun;

const MODULE_HELPER: &str = "java/lang/JTRegModuleHelper.class";

/// The files that jtreg keeps for its agents in `work`.
pub fn files(work: &str) -> Result<BTreeMap<String, Vec<u8>>, NotReplayable> {
    let names = [POLICY_FILE.to_owned(), format!("{PATCH_DIRECTORY}/{MODULE_HELPER}")];
    let paths = names.into_iter().map(|name| (Path::new(work).join(&name), name));
    let read = |(path, name)| Ok((name, fs::read(path).map_err(|_| NotReplayable::TiedToRun)?));
    paths.filter(|(path, _)| path.exists()).map(read).collect()
}

pub fn launch(
    capture: &Capture,
    section: &Section,
    action: &Action,
    printed: Rerun,
) -> Result<Launch, NotReplayable> {
    let Capture { job, work, run_options, .. } = *capture;
    // jtreg could not start an agent, so it has not said what one gets.
    let id = section.message(AGENT_ID_MESSAGE).ok_or(NotReplayable::Incomplete)?;
    let boot_layer = BootLayer::of(section);
    let (test, words) = (without_query(&capture.test.name).to_owned(), &printed.words[1..]);
    let (request, java) = match action.kind.as_str() {
        // The printed command is javac's, and gives its JVM the flags first.
        "compile" => (
            words.get(job.options.vm_options.len()..).and_then(|words| compile_request(test, words)),
            printed.words[0].strip_suffix('c'),
        ),
        _ => (main_request(test, section, words, &boot_layer), Some(printed.words[0].as_str())),
    };
    let (request, java) = request.zip(java).ok_or(NotReplayable::Ambiguous)?;
    let property = |name: &str| {
        request.properties.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    };
    let java_options = run_options.words().iter().chain(&job.options.java_options).join(" ");
    let has_our_flags = property("test.vm.opts") == Some(&job.options.vm_options.join(" "))
        && property("test.java.opts") == Some(&java_options);
    let words = AgentCommand {
        java,
        class_path: &boot_layer.class_path.join(":"),
        options: &job.options,
        run_options: run_options.words(),
        native_path: property("test.nativepath"),
        timeout_factor: property("test.timeout.factor").ok_or(NotReplayable::Ambiguous)?,
        action: &action.kind,
        work,
        is_patched: boot_layer.is_patched,
        has_policy: Path::new(work).join(POLICY_FILE).exists(),
    }
    .words()?;
    if !has_our_flags || !agrees_with_trace(&words, work, id) || request.encode().is_err() {
        return Err(NotReplayable::Ambiguous);
    }
    let harness =
        boot_layer.harness_class_path(java.trim_end_matches("/bin/java")).ok_or(NotReplayable::Ambiguous)?;
    let mut environment = printed.environment;
    environment.insert("CLASSPATH".to_owned(), harness);
    Ok(Launch { words, environment, files: Vec::new(), argument_file: None, request: Some(request) })
}

/// What the `configuration` stream says of the agent's own JVM.
struct BootLayer<'a> {
    class_path: Vec<&'a str>,
    is_patched: bool,
}

impl<'a> BootLayer<'a> {
    fn of(section: &'a Section) -> Self {
        let lines = section.stream("configuration").lines().skip(1).take_while(|line| !line.is_empty());
        let mut from_class_path =
            lines.clone().map(str::trim).skip_while(|it| !it.starts_with("class path:"));
        let first = from_class_path.next().and_then(|line| Some(line.split_once(':')?.1.trim()));
        Self {
            class_path: first
                .into_iter()
                .chain(from_class_path.take_while(|it| it.starts_with('/')))
                .collect(),
            is_patched: lines.into_iter().any(|line| line.trim_end().ends_with(PATCH_DIRECTORY)),
        }
    }

    /// The tools of a JDK 8, and then jtreg's two jars, of which its own comes second.
    fn harness_class_path(&self, jdk: &str) -> Option<String> {
        let is_jtreg = |path: &str| path.rsplit('/').next().is_some_and(|name| name.starts_with("jtreg"));
        let (javatest, jtreg) = self.class_path.iter().tuple_windows().find(|(_, path)| is_jtreg(path))?;
        let tools = self.class_path.iter().filter(|path| Path::new(path).starts_with(jdk));
        Some(tools.chain([javatest, jtreg]).join(":"))
    }
}

/// Takes the words from the start that are `prefix` and then `NAME=value`.
fn take_properties(words: &mut &[String], prefix: &str) -> Option<Vec<(String, String)>> {
    let (properties, rest) = words.split_at(words.iter().take_while(|word| word.starts_with(prefix)).count());
    *words = rest;
    let property =
        |word: &String| word[prefix.len()..].split_once('=').map(|(name, value)| (name.into(), value.into()));
    properties.iter().map(property).collect()
}

fn compile_request(test: String, mut words: &[String]) -> Option<AgentRequest> {
    let properties = take_properties(&mut words, "-J-D")?;
    Some(AgentRequest { test, properties, main: None, arguments: words.to_vec() })
}

fn main_request(
    test: String,
    section: &Section,
    mut words: &[String],
    boot: &BootLayer,
) -> Option<AgentRequest> {
    let properties = take_properties(&mut words, "-D")?;
    let mut words = words.iter().peekable();
    let mut value_of = |option: &str| words.next_if(|word| *word == option).and_then(|_| words.next());
    let (class_path, module_path, added_modules) =
        (value_of("-classpath")?, value_of("--module-path"), value_of("--add-modules"));
    let packages = |kind: &str| {
        let list = section.message(&format!("Additional {kind} to unnamed modules from @modules: "));
        list.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    };
    let main = MainClass {
        exports: packages("exports"),
        opens: packages("opens"),
        added_modules: added_modules.into_iter().flat_map(|it| it.split(',')).map(str::to_owned).collect(),
        class_path: class_path.split(':').filter(|path| !boot.class_path.contains(path)).join(":"),
        module_path: module_path.cloned().unwrap_or_default(),
        name: words.next()?.clone(),
    };
    Some(AgentRequest { test, properties, main: Some(main), arguments: words.cloned().collect() })
}

/// From version 8, jtreg logs an agent's command at once. It joins the words ambiguously, so this is only a check.
fn agrees_with_trace(words: &[String], work: &str, id: &str) -> bool {
    let Ok(trace) = fs::File::open(Path::new(work).join("jtData/agent.trace")) else { return true };
    let start = format!("] Agent[{id}]: Launching [");
    let launch = BufReader::new(trace).lines().map_while(Result::ok).find(|line| line.contains(&start));
    let logged = launch.as_ref().and_then(|line| line.split_once(&start)?.1.split_once(AGENT_SERVER));
    let ours = words.iter().take_while(|word| *word != AGENT_SERVER).map(|word| format!("{word}, "));
    logged.is_none_or(|(logged, _)| logged == ours.collect::<String>())
}
