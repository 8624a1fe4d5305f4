//! The command that jtreg prints in a section's `rerun` stream.

use std::collections::BTreeMap;

use crate::agent::command::AGENT_SERVER;

pub(crate) const MAIN_WRAPPER: &str = "com.sun.javatest.regtest.agent.MainWrapper";
const CONTINUED: &str = " \\\n";

#[derive(Debug, PartialEq, Eq)]
pub struct Rerun {
    pub directory: String,
    pub environment: BTreeMap<String, String>,
    pub words: Vec<String>,
}

impl Rerun {
    /// `None` where the text could stand for more than one command.
    ///
    /// jtreg does not escape a `'` within a word, so the caller must know that there is none.
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.strip_suffix('\n')?.split(CONTINUED);
        let [directory] = split(lines.next()?.strip_prefix("cd ")?.strip_suffix(" &&")?)?.try_into().ok()?;
        let mut rerun = Self { directory, environment: BTreeMap::new(), words: Vec::new() };
        for line in lines {
            let indent = if rerun.words.is_empty() { "    " } else { "        " };
            if let Some(words) = line.strip_prefix(indent) {
                rerun.words.extend(split(words)?);
            } else {
                let [variable] = split(line).filter(|_| rerun.words.is_empty())?.try_into().ok()?;
                let (name, value) = variable.split_once('=')?;
                rerun.environment.insert(name.to_owned(), value.to_owned());
            }
        }
        (!rerun.words.is_empty()).then_some(rerun)
    }

    /// A system property that `java` or `javac` is given.
    pub fn property(&self, name: &str) -> Option<&str> {
        let settings =
            self.words.iter().filter_map(|word| word.strip_prefix("-J").unwrap_or(word).strip_prefix("-D"));
        settings.into_iter().find_map(|setting| setting.strip_prefix(name)?.strip_prefix('='))
    }
}

/// The options of the JVM; none unless the command is that of a Java action or an agent.
pub fn jvm_options(command: &[String]) -> &[String] {
    let wrapper = command.iter().position(|word| word == MAIN_WRAPPER || word == AGENT_SERVER);
    wrapper.and_then(|wrapper| command.get(1..wrapper)).unwrap_or_default()
}

/// An empty word shows only as an extra space, and a newline as a line that is not continued.
fn split(line: &str) -> Option<Vec<String>> {
    let mut words = vec![String::new()];
    let mut quoted = false;
    for character in line.chars() {
        match character {
            '\n' => return None,
            '\'' => quoted = !quoted,
            ' ' if !quoted => words.push(String::new()),
            _ => words.last_mut()?.push(character),
        }
    }
    (!quoted && words.iter().all(|word| !word.is_empty())).then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(arguments: &str) -> Option<Vec<String>> {
        let text = format!("cd '/w x' && \\\nA= \\\nB='1 2' \\\n    java \\\n        {arguments}\n");
        let rerun = Rerun::parse(&text)?;
        assert_eq!(
            (rerun.directory.as_str(), &*rerun.environment["A"], &*rerun.environment["B"]),
            ("/w x", "", "1 2")
        );
        Some(rerun.words[1..].to_vec())
    }

    #[test]
    fn only_spaces_and_single_quotes_mean_anything() {
        let expected = ["-Dm=a b", "A$B", "\"x", "*;|(y)\"", "c\\d"];
        assert_eq!(words("-Dm='a b' \\\n        'A$B' \"x *;|(y)\" 'c\\d'").unwrap(), expected);
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        for text in ["a  b", "a ", " a", "it's", "a\nb", "a \\\n...overflow... \\\n        b"] {
            assert_eq!(words(text), None, "{text:?}");
        }
    }
}
