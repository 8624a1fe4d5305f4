//! Makes from one recipe the recipe that jtreg would give for other flags or another timeout factor.
//!
//! jtreg copies most flags unread into a few places of a command. A flag that it merges with its own options, or
//! that may change how it runs a test, is no variable: it is among the options that two recipes must share.

pub mod inputs;

use itertools::Itertools;
use jtfarm_model::{JtregOptions, TIMEOUT_FACTORS};
use serde::{Deserialize, Serialize};

use crate::agent::command::driver_options;
use crate::recipe::{AGENT_PORT, JOINED_RUN_OPTIONS, RUN_OPTIONS, Recipe, Step, scaled_timeout};

const FACTOR_PROPERTY: &str = "test.timeout.factor";
const AGENT_FACTOR_OPTION: &str = "-timeoutFactor";

/// The options in which a derived recipe may differ from its original.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variables {
    vm_options: Vec<String>,
    java_options: Vec<String>,
    timeout_factor: f32,
}

impl Variables {
    pub fn of(options: &JtregOptions) -> Self {
        Self {
            vm_options: options.vm_options.clone(),
            java_options: options.java_options.clone(),
            timeout_factor: options.timeout_factor.unwrap_or(1.0),
        }
    }

    /// As a recipe has them.
    fn properties(&self) -> Vec<(&'static str, String)> {
        let java_options = [&[JOINED_RUN_OPTIONS.to_owned()], &self.java_options[..]].concat();
        let mut properties = Vec::from(flag_properties(&self.vm_options, &java_options));
        properties.push((FACTOR_PROPERTY, timeout_factor_text(self.timeout_factor)));
        properties
    }

    fn agent_arguments(&self) -> Vec<String> {
        match self.timeout_factor {
            1.0 => Vec::new(),
            factor => vec![AGENT_FACTOR_OPTION.to_owned(), timeout_factor_text(factor)],
        }
    }
}

/// The options that must be the same for one recipe to be derived from another.
pub fn fixed_options(options: &JtregOptions) -> JtregOptions {
    // OpenJDK's probe fails on an `-X` flag that is given twice, and so jtreg runs nothing.
    let x_flags = options.flags().filter(|flag| flag.starts_with("-X") && !flag.starts_with("-XX:"));
    let mut x_names = x_flags.map(|flag| flag.split(|it: char| it == ':' || it.is_ascii_digit()).next());
    let has_repeat = !x_names.all_unique();
    let fixed = |flags: &[String]| if has_repeat || !are_plain(flags) { flags.to_vec() } else { Vec::new() };
    JtregOptions {
        vm_options: fixed(&options.vm_options),
        java_options: fixed(&options.java_options),
        timeout_factor: options.timeout_factor.filter(|&factor| !is_plain_factor(factor)),
        // These reach a command only through the options of each run, or not at all.
        keeps_default_seed: false,
        seeds_stress: false,
        conditions: Default::default(),
        disturbances: Vec::new(),
        after: Vec::new(),
        ..options.clone()
    }
}

/// `None` if it is not certain what jtreg would do. The test's actions must not name the variables in `${}`.
pub fn derive(recipe: &Recipe, from: &Variables, to: &Variables) -> Option<Recipe> {
    let can_change = |old: &[String], new: &[String]| old == new || are_plain(old) && are_plain(new);
    let factors = [from.timeout_factor, to.timeout_factor];
    if !can_change(&from.vm_options, &to.vm_options)
        || !can_change(&from.java_options, &to.java_options)
        || from.timeout_factor != to.timeout_factor && !factors.into_iter().all(is_plain_factor)
    {
        return None;
    }
    let steps = recipe.steps.iter().map(|step| derive_step(step.clone(), from, to));
    Some(Recipe { steps: steps.collect::<Option<_>>()?, ..recipe.clone() })
}

/// Whatever is replaced must first be found as `from` has it, so a jtreg that works otherwise derives nothing.
fn derive_step(mut step: Step, from: &Variables, to: &Variables) -> Option<Step> {
    for ((name, old), (_, new)) in from.properties().into_iter().zip(to.properties()) {
        if old == new {
            continue;
        }
        // jtreg's own properties come before any flag that sets the same one.
        let (prefix, found) = match &mut step.request {
            Some(request) => (String::new(), &mut request.properties.iter_mut().find(|it| it.0 == name)?.1),
            None => {
                let prefix = format!("-D{name}=");
                let word = step.words.iter_mut().find(|word| word.starts_with(&prefix))?;
                (prefix, word)
            }
        };
        if found[prefix.len()..] != old {
            return None;
        }
        *found = prefix + &new;
    }

    // The run's own options stand after the `-vmoption` flags and before the `-javaoption` ones.
    let is_driver = step.action == "driver";
    let received =
        |flags: &[String]| if is_driver { driver_options(flags).ok() } else { Some(flags.to_vec()) };
    if from.java_options != to.java_options {
        let start = position(&step.words, RUN_OPTIONS)? + 1;
        replace(&mut step.words, start, &received(&from.java_options)?, received(&to.java_options)?)?;
    }
    if from.vm_options != to.vm_options {
        let old = received(&from.vm_options)?;
        let start = position(&step.words, RUN_OPTIONS)?.checked_sub(old.len())?;
        replace(&mut step.words, start, &old, received(&to.vm_options)?)?;
    }

    if from.timeout_factor != to.timeout_factor {
        step.timeout = scaled_timeout(step.seconds, to.timeout_factor);
        if step.request.is_some() {
            let start = position(&step.words, AGENT_PORT)? + 1;
            replace(&mut step.words, start, &from.agent_arguments(), to.agent_arguments())?;
        }
    }
    Some(step)
}

fn position(words: &[String], slot: &str) -> Option<usize> {
    words.iter().position(|word| word == slot)
}

fn replace(words: &mut Vec<String>, start: usize, old: &[String], new: Vec<String>) -> Option<()> {
    words[start..].starts_with(old).then(|| drop(words.splice(start..start + old.len(), new)))
}

/// The system properties by which jtreg tells a JVM the flags.
pub(crate) fn flag_properties(vm_options: &[String], java_options: &[String]) -> [(&'static str, String); 3] {
    [
        ("test.vm.opts", vm_options.join(" ")),
        ("test.tool.vm.opts", vm_options.iter().map(|option| format!("-J{option}")).join(" ")),
        ("test.java.opts", java_options.join(" ")),
    ]
}

/// As Java prints a `float`.
pub(crate) fn timeout_factor_text(factor: f32) -> String {
    format!("{factor:?}")
}

/// Versions of Java differ in how they print a `float` that takes many digits.
fn is_plain_factor(factor: f32) -> bool {
    let decimals = timeout_factor_text(factor).split_once('.').map_or(0, |(_, decimals)| decimals.len());
    TIMEOUT_FACTORS.contains(&factor) && decimals <= 2
}

/// Whether jtreg passes each of them on as it is, and does nothing else about it.
fn are_plain(flags: &[String]) -> bool {
    let is_plain = |flag: &String| {
        // The word after one of these is its value.
        let takes_value = ["-cp", "-classpath", "-sourcepath", "-p", "-m", "-jar"].contains(&flag.as_str());
        let is_merged = ["--add-", "--class-path", "--source-path"].iter().any(|it| flag.starts_with(it));
        // A capture could not confirm a flag that jtreg prints ambiguously.
        let is_printable = flag.bytes().all(|it| (b' '..=b'~').contains(&it) && it != b'\'');
        flag.starts_with('-')
            && is_printable
            && flag.trim() == flag
            && !(takes_value || is_merged || may_change_modules(flag))
    };
    flags.iter().all(is_plain)
}

/// The JVM's modules decide whether a test is selected, and whether it can run in an agent.
pub fn may_change_modules(flag: &str) -> bool {
    let is_module_option =
        flag.starts_with("--") && flag.split('=').next().is_some_and(|it| it.contains("module"));
    let properties = ["-Djdk.module.", "-Djava.specification.", "-Djava.home"];
    is_module_option
        || properties.iter().any(|property| flag.starts_with(property))
        // These add the module of the compiler interface.
        || flag.starts_with("-XX:") && (flag.contains("JVMCI") || flag.contains("Graal"))
        || names_file_of_flags(flag)
}

/// Such a file may hold any flag, and may be edited.
pub fn names_file_of_flags(flag: &str) -> bool {
    ["@", "-XX:Flags=", "-XX:VMOptionsFile="].iter().any(|start| flag.starts_with(start))
}
