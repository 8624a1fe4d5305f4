//! Tells jtfarm's words on a command line from jtreg's.

use std::ffi::OsString;

use clap::CommandFactory;

use super::{Arguments, RUNNING};

const REPRO: &str = "repro";

/// `--` is optional, so jtreg's words are moved behind one. `-nr` would otherwise read as `-n r`.
pub fn separate_jtreg_words(words: Vec<OsString>) -> Vec<OsString> {
    let mut command = Arguments::command();
    command.build();
    // How many of the following words an option of ours takes.
    let ours = |word: &str, run: Option<&clap::Command>| {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let is_named = |option: &&clap::Arg| {
            option.get_long().is_some_and(|long| name == format!("--{long}"))
                || option.get_short().is_some_and(|short| name == format!("-{short}"))
        };
        let is_count = word.strip_prefix("-n").is_some_and(|count| count.parse::<u64>().is_ok());
        let needs_value =
            |option: &clap::Arg| option.get_num_args().is_some_and(|range| range.min_values() > 0);
        run.unwrap_or(&command)
            .get_arguments()
            .find(is_named)
            .map(|option| usize::from(needs_value(option) && value.is_none()))
            .or(is_count.then_some(0))
    };
    let mut words = words.into_iter();
    let (mut kept, mut theirs, mut run) = (Vec::from_iter(words.next()), Vec::new(), None);
    while let Some(word) = words.next() {
        match ours(&word.to_string_lossy(), run) {
            Some(values) => kept.extend([word].into_iter().chain(words.by_ref().take(values))),
            None if run.is_some() && word == "--" => theirs.extend(words.by_ref()),
            // Of `repro`'s other words, only JVM flags are not its own.
            None if run.is_some_and(|run| run.get_name() == REPRO)
                && !word.to_string_lossy().starts_with('-') =>
            {
                kept.push(word)
            }
            None if run.is_some() => theirs.push(word),
            None if word == REPRO || RUNNING.iter().any(|name| word == *name) => {
                (run, kept) = (command.find_subcommand(&word), [kept, vec![word]].concat())
            }
            None => kept.extend([word].into_iter().chain(words.by_ref())),
        }
    }
    [kept, Vec::from_iter(run.map(|_| "--".into())), theirs].concat()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::arguments::Command;

    #[test]
    fn the_double_dash_is_optional() {
        let line = "jtfarm --json run -n5 -nr --flags -Xint -jdk /j A.java --flags= --slots 2 -- --name x";
        let parsed =
            Arguments::parse_from(separate_jtreg_words(line.split(' ').map(OsString::from).collect()));
        let Command::Run(run) = parsed.command else { panic!("it is another command") };
        assert_eq!(run.jtreg_arguments, ["-nr", "-jdk", "/j", "A.java", "--name", "x"]);
        assert_eq!((run.stop.runs, run.slots, parsed.common.json), (Some(5), Some(2), true));
        assert_eq!(run.matrix.flags, ["-Xint", ""]);
    }

    #[test]
    fn flags_may_stand_anywhere_after_repro() {
        let words = "jtfarm repro -Xint RUN -Xlog:gc -n 5".split(' ').map(OsString::from).collect();
        assert_eq!(separate_jtreg_words(words).join(" ".as_ref()), "jtfarm repro RUN -n 5 -- -Xint -Xlog:gc");
    }
}
