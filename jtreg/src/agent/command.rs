//! The command with which jtreg starts an agent. A result file does not show it, so it is built in jtreg's way.

use itertools::Itertools;
use jtfarm_model::{JtregOptions, OptionName};

use crate::recipe::{AGENT_ID, AGENT_PORT, NotReplayable};

pub(crate) const AGENT_SERVER: &str = "com.sun.javatest.regtest.agent.AgentServer";
/// In jtreg's work directory.
pub(crate) const POLICY_FILE: &str = "jtreg.policy";
pub(crate) const PATCH_DIRECTORY: &str = "patches/java.base";

/// An option that takes a list. jtreg gives the JVM each of these once, with all of its values.
struct ListOption {
    /// jtreg writes the first.
    names: &'static [&'static str],
    separator: char,
    /// Its value starts with `KEY=`, and it is given once for each key.
    has_key: bool,
}

const LIST_OPTIONS: [ListOption; 8] = [
    ListOption { names: &["--add-exports"], separator: ',', has_key: true },
    ListOption { names: &["--add-opens"], separator: ',', has_key: true },
    ListOption { names: &["--add-reads"], separator: ',', has_key: true },
    ListOption { names: &["--patch-module"], separator: ':', has_key: true },
    ListOption { names: &["--add-modules"], separator: ',', has_key: false },
    ListOption { names: &["--limit-modules"], separator: ',', has_key: false },
    ListOption { names: &["--module-path", "-p"], separator: ':', has_key: false },
    ListOption { names: &["-classpath", "-cp", "--class-path"], separator: ':', has_key: false },
];

/// All that decides an agent's command.
pub struct AgentCommand<'a> {
    pub java: &'a str,
    /// jtreg's own jars and those of the test frameworks.
    pub class_path: &'a str,
    pub options: &'a JtregOptions,
    /// What jtfarm adds for one run.
    pub run_options: Vec<String>,
    /// As `test.nativepath` has it.
    pub native_path: Option<&'a str>,
    /// As `test.timeout.factor` has it.
    pub timeout_factor: &'a str,
    /// The kind of action that it is for.
    pub action: &'a str,
    pub work: &'a str,
    /// The JDK has modules.
    pub is_patched: bool,
    pub has_policy: bool,
}

impl AgentCommand<'_> {
    /// The words have slots for the agent's number and its port.
    pub fn words(&self) -> Result<Vec<String>, NotReplayable> {
        let Self { options, work, .. } = self;
        if options.launcher_options.iter().any(|option| option.starts_with("-Djava.awt.headless")) {
            return Err(NotReplayable::Option("-J-Djava.awt.headless".to_owned()));
        }
        let mut flags = [&options.vm_options[..], &self.run_options, &options.java_options].concat();
        flags.extend(self.native_path.map(|path| format!("-Djava.library.path={path}")));
        match self.action {
            "driver" => flags = driver_options(&flags)?,
            "compile" => flags.clone_from(&options.vm_options),
            _ => {}
        }
        let named = |name| {
            options
                .values(OptionName::of(name))
                .last()
                .filter(|_| self.action != "compile")
                .map(|value| (name, value))
        };
        let (factory, factory_path) = (named("-testThreadFactory"), named("-testThreadFactoryPath"));
        flags.splice(..0, ["-classpath".to_owned(), self.class_path.to_owned()]);
        flags.extend(factory.map(|(_, class)| format!("-Djtreg.test.thread.factory={class}")));
        flags.extend(self.is_patched.then(|| format!("--patch-module=java.base={work}/{PATCH_DIRECTORY}")));

        let mut words = vec![self.java.to_owned()];
        words.extend(merge_list_options(&flags).ok_or(NotReplayable::Ambiguous)?);
        words.extend(self.has_policy.then(|| format!("-Djava.security.policy=file:{work}/{POLICY_FILE}")));
        let log = format!("{work}/agentServer.{AGENT_ID}.trace");
        let mut arguments = vec![AGENT_SERVER, "-id", AGENT_ID, "-logfile", &log];
        arguments.extend(self.has_policy.then_some("-allowSetSecurityManager"));
        arguments.extend(["-port", AGENT_PORT]);
        if self.timeout_factor != "1.0" {
            arguments.extend(["-timeoutFactor", self.timeout_factor]);
        }
        arguments.extend(factory.into_iter().chain(factory_path).flat_map(|(name, value)| [name, value]));
        words.extend(arguments.into_iter().map(str::to_owned));
        Ok(words)
    }
}

/// Of a job's flags, a `driver` action's JVM gets these only.
pub fn driver_options(flags: &[String]) -> Result<Vec<String>, NotReplayable> {
    let mut kept = Vec::new();
    let mut flags = flags.iter();
    while let Some(option) = flags.next() {
        match option.as_str() {
            // Versions of jtreg differ on this one.
            "--enable-preview" => return Err(NotReplayable::Ambiguous),
            "--module-path" | "--add-modules" | "--add-exports" | "--add-opens" => {
                kept.extend([option].into_iter().chain(flags.next()).cloned());
            }
            _ if option.starts_with("-D") => kept.push(option.clone()),
            _ => {}
        }
    }
    Ok(kept)
}

/// `None` if an option lacks its value.
pub fn merge_list_options(flags: &[String]) -> Option<Vec<String>> {
    let mut merged: Vec<String> = Vec::new();
    // Where in `merged` the value of each option and key is.
    let mut places: Vec<((&str, &str), usize)> = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let joined = flag.split_once('=').filter(|_| flag.starts_with("--"));
        let name = joined.map_or(flag.as_str(), |(name, _)| name);
        let Some(option) = LIST_OPTIONS.iter().find(|option| option.names.contains(&name)) else {
            merged.push(flag.clone());
            continue;
        };
        let value = match joined {
            Some((_, value)) => value,
            None => flags.next()?,
        };
        let (key, items) = value.split_at(value.find('=').filter(|_| option.has_key).map_or(0, |at| at + 1));
        match places.iter().find(|(known, _)| *known == (option.names[0], key)) {
            Some(&(_, place)) => {
                let all =
                    merged[place][key.len()..].split(option.separator).chain(items.split(option.separator));
                merged[place] = format!("{key}{}", all.unique().join(&option.separator.to_string()));
            }
            None => {
                places.push(((option.names[0], key), merged.len() + 1));
                merged.extend([option.names[0].to_owned(), value.to_owned()]);
            }
        }
    }
    Some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn a_driver_keeps_properties_and_module_options() {
        let flags = words("-Da=b -Xcomp --add-exports m/p=x --patch-module m=d -ea");
        assert_eq!(driver_options(&flags).unwrap(), ["-Da=b", "--add-exports", "m/p=x"]);
    }

    #[test]
    fn an_option_that_takes_a_list_is_given_once_where_it_first_stood() {
        let flags = "--add-opens=m/p=a -cp x -ea --add-opens m/q=a --class-path=y:x --add-opens m/p=b,a";
        assert_eq!(
            merge_list_options(&words(flags)).unwrap(),
            words("--add-opens m/p=a,b -classpath x:y -ea --add-opens m/q=a")
        );
        assert_eq!(merge_list_options(&words("-ea --add-modules")), None);
    }
}
