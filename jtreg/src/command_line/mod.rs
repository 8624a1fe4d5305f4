//! A jtreg command line as people type it.

mod output;
mod program;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jtfarm_model::{ExecutionMode, JtregOption, JtregOptions, MAX_SLOTS, OptionName, TIMEOUT_FACTORS};

pub(crate) use self::output::OutputOption;
pub use self::output::{Detail, Output, ReportMode, Retain, Verbose};
pub use self::program::Program;
use crate::keywords::{self, MAX_TOKENS};
use crate::named_files::absolute_flag;
use crate::options::{Meaning, OPTIONS, Value};
use crate::{Unreadable, read_text, suggestion};

/// Each keyword expression and problem list among them is applied to every cell.
const MAX_OPTIONS: usize = 1000;
const MAX_ARGUMENT_FILE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine {
    /// Only a pasted line has one.
    pub program: Option<Program>,
    pub jdk: Option<PathBuf>,
    /// `-dir`: where relative test names start.
    pub base: Option<PathBuf>,
    /// `None` unless it was chosen, so that a preset may choose.
    pub mode: Option<ExecutionMode>,
    pub options: JtregOptions,
    pub output: Output,
    /// `-concurrency`.
    pub concurrency: Option<u32>,
    /// `-status`: only tests that had one of these the last time. Empty for all tests.
    pub statuses: BTreeSet<LastStatus>,
    pub tests: Vec<String>,
}

/// What jtreg made of a test the last time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LastStatus {
    NotRun,
    Pass,
    Error,
    Fail,
}

impl LastStatus {
    fn parse(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "notrun" => Some(Self::NotRun),
            "pass" => Some(Self::Pass),
            "error" => Some(Self::Error),
            "fail" => Some(Self::Fail),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CommandLineError {
    #[error("neither jtfarm nor jtreg has an option `{name}`{hint}")]
    Unknown { name: String, hint: String },
    #[error(
        "`{0}` is an option of jtfarm's, but not here; check this command's `--help`, and keep it before any `--` and out of argument files"
    )]
    Misplaced(String),
    #[error("`{0}` needs a value, as in `{0}:VALUE`")]
    MissingValue(String),
    #[error("`{0}` takes no value")]
    UnexpectedValue(String),
    #[error("`{option}` needs {expected}")]
    BadValue { option: String, expected: &'static str },
    #[error("`{option}` has no meaning in a campaign: {mend}")]
    Unsupported { option: String, mend: &'static str },
    #[error("{} has a quote that is not closed", .0.display())]
    OpenQuote(PathBuf),
    #[error("`{option}` names {}, which does not exist", path.display())]
    MissingFile { option: String, path: PathBuf },
    #[error(
        "jtreg is given more than the limit of {MAX_OPTIONS} options besides JVM flags; join the problem lists or keyword expressions"
    )]
    TooManyOptions,
    #[error("a keyword expression has more than the limit of {MAX_TOKENS} keywords and signs; shorten it")]
    KeywordsTooLong,
    #[error("with {}, the argument files are over their limit of {} MiB; name directories or groups instead", .0.display(), MAX_ARGUMENT_FILE_BYTES >> 20)]
    ArgumentFilesTooLarge(PathBuf),
    #[error("an argument file names `{0}`, but cannot include another; name both on the command line")]
    NestedArgumentFile(String),
    #[error("there is no {}; leave out the words that start jtreg, and jtfarm finds it by itself", .0.display())]
    MissingProgram(PathBuf),
    #[error("jtfarm runs jtreg tests, and `{0}` is not jtreg.jar")]
    OtherProgram(String),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

impl CommandLine {
    /// Relative paths start at `directory`. A misspelt option is also compared with `other_options`.
    pub fn parse(
        words: &[String],
        directory: &Path,
        other_options: &[String],
    ) -> Result<Self, CommandLineError> {
        let mut parsed = Self::default();
        let words = expand_argument_files(words, directory)?;
        let mut words = words.as_slice();
        if let Some((program, rest)) = Program::split_off(words, directory)? {
            parsed.options.launcher_options.clone_from(&program.launcher_options);
            (parsed.program, words) = (Some(program), rest);
        }
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            if word.starts_with('@') {
                return Err(CommandLineError::NestedArgumentFile(word));
            }
            if !word.starts_with('-') {
                parsed.tests.extend(Some(word).filter(|test| !test.is_empty()));
                continue;
            }
            let (name, value) = word
                .split_once([':', '='])
                .map_or((word.as_str(), None), |(name, value)| (name, Some(value)));
            let known =
                OPTIONS.iter().find(|(names, ..)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
            // `-Da=1` sets a property, although `-da` is an option.
            let is_property = name.starts_with("-D") && word[name.len()..].starts_with('=');
            let Some(&(names, takes, meaning)) = known.filter(|_| !is_property) else {
                if let Some(option) = word.strip_prefix("-J") {
                    parsed.options.launcher_options.push(option.to_owned());
                } else if word.starts_with("-X") || word.starts_with("-D") {
                    parsed.options.vm_options.push(absolute_flag(&word, directory));
                } else if other_options.iter().any(|own| own == name) {
                    return Err(CommandLineError::Misplaced(name.to_owned()));
                } else {
                    let known = OPTIONS.iter().flat_map(|(names, ..)| names.iter().copied());
                    let hint = suggestion(name, known.chain(other_options.iter().map(String::as_str)));
                    return Err(CommandLineError::Unknown { name: name.to_owned(), hint });
                }
                continue;
            };
            let value = match (takes, value) {
                (Value::None, Some(_)) => return Err(CommandLineError::UnexpectedValue(name.to_owned())),
                (Value::Required, None) => {
                    Some(words.next().ok_or_else(|| CommandLineError::MissingValue(word.clone()))?)
                }
                _ => value.map(str::to_owned),
            };
            parsed.apply(&word, names[0], meaning, value.as_deref(), directory)?;
            if parsed.options.other.len() > MAX_OPTIONS {
                return Err(CommandLineError::TooManyOptions);
            }
        }
        Ok(parsed)
    }

    /// As if the two had been typed one after the other, except that later tests replace earlier ones.
    pub fn followed_by(mut self, later: Self) -> Self {
        let options = &mut self.options;
        options.vm_options.extend(later.options.vm_options);
        options.java_options.extend(later.options.java_options);
        options.launcher_options.extend(later.options.launcher_options);
        options.other.extend(later.options.other);
        options.timeout_factor = later.options.timeout_factor.or(options.timeout_factor);
        Self {
            program: later.program.or(self.program),
            jdk: later.jdk.or(self.jdk),
            base: later.base.or(self.base),
            mode: later.mode.or(self.mode),
            options: self.options,
            output: self.output.followed_by(later.output),
            concurrency: later.concurrency.or(self.concurrency),
            statuses: if later.statuses.is_empty() { self.statuses } else { later.statuses },
            tests: if later.tests.is_empty() { self.tests } else { later.tests },
        }
    }

    fn apply(
        &mut self,
        word: &str,
        name: &str,
        meaning: Meaning,
        given: Option<&str>,
        directory: &Path,
    ) -> Result<(), CommandLineError> {
        let value = given.unwrap_or_default();
        let bad_value = |expected| CommandLineError::BadValue { option: word.to_owned(), expected };
        let flags = |split: bool| {
            let flags = if split { value.split_whitespace().collect() } else { vec![value.trim()] };
            flags.into_iter().filter(|flag| !flag.is_empty()).map(|flag| absolute_flag(flag, directory))
        };
        let options = &mut self.options;
        match meaning {
            Meaning::Output(option) => self.output.set(option, value, directory).map_err(bad_value)?,
            // jtreg's `auto` is one for each processor, which is the default here.
            Meaning::Concurrency if value == "auto" => self.concurrency = None,
            Meaning::Concurrency => {
                let number = value.parse().ok().filter(|number| (1..=MAX_SLOTS).contains(number));
                self.concurrency = Some(number.ok_or_else(|| bad_value("`auto` or a number of slots"))?);
            }
            Meaning::Status => {
                let words = value.split(',').filter(|word| !word.is_empty());
                let statuses: Option<_> = words.map(LastStatus::parse).collect();
                self.statuses = statuses.ok_or_else(|| bad_value("some of pass, fail, error and notRun"))?;
            }
            Meaning::Unsupported(mend) => {
                return Err(CommandLineError::Unsupported { option: word.to_owned(), mend });
            }
            Meaning::Passed if name == "-k" && keywords::is_too_long(value) => {
                return Err(CommandLineError::KeywordsTooLong);
            }
            Meaning::Passed => options.other.push(match OptionName::of(name) {
                OptionName::Lock => OptionName::Lock.with(directory.join(value).display()),
                name => JtregOption { name, value: given.map(str::to_owned) },
            }),
            Meaning::PassedPaths => {
                let existing = |path| {
                    let path = directory.join(path);
                    path.canonicalize()
                        .map_err(|_| CommandLineError::MissingFile { option: name.to_owned(), path })
                };
                let paths: Vec<PathBuf> =
                    value.split(':').filter(|path| !path.is_empty()).map(existing).try_collect()?;
                if !paths.is_empty() {
                    options
                        .other
                        .push(OptionName::of(name).with(paths.iter().map(|path| path.display()).join(":")));
                }
            }
            Meaning::Jdk => self.jdk = Some(directory.join(value)),
            Meaning::Base => self.base = Some(directory.join(value)),
            Meaning::Mode(mode) => self.mode = Some(mode),
            Meaning::TimeoutFactor => {
                let factor = value.parse().ok().filter(|factor| TIMEOUT_FACTORS.contains(factor));
                options.timeout_factor = Some(factor.ok_or_else(|| bad_value("a number from 0.1 to 100"))?);
            }
            Meaning::Ignore => match given.unwrap_or("run").to_lowercase().as_str() {
                kind @ ("quiet" | "error" | "run") => options.other.push(OptionName::Ignore.with(kind)),
                _ => return Err(bad_value("quiet, error or run")),
            },
            Meaning::Flag => options.vm_options.push(absolute_flag(word, directory)),
            Meaning::FlagWithValue => {
                let name = word.split('=').next().unwrap_or(word);
                options.vm_options.push(absolute_flag(&format!("{name}={value}"), directory));
            }
            Meaning::VmOptions { split } => options.vm_options.extend(flags(split)),
            Meaning::JavaOptions { split } => options.java_options.extend(flags(split)),
        }
        Ok(())
    }
}

/// Unlike jtreg, this takes `#` as a comment only at the start of a word, so `Test.java#id0` is one test.
fn expand_argument_files(words: &[String], directory: &Path) -> Result<Vec<String>, CommandLineError> {
    let (mut expanded, mut bytes) = (Vec::new(), 0);
    for word in words {
        let Some(file) = word.strip_prefix('@') else {
            expanded.push(word.clone());
            continue;
        };
        let path = directory.join(file);
        let text = read_text(&path)?;
        bytes += text.len();
        if bytes > MAX_ARGUMENT_FILE_BYTES {
            return Err(CommandLineError::ArgumentFilesTooLarge(path));
        }
        let words = shlex::split(&text.replace("\r\n", "\n").replace('\r', "\n"));
        expanded.extend(words.ok_or(CommandLineError::OpenQuote(path))?);
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_in(directory: &Path, line: &str) -> Result<CommandLine, String> {
        CommandLine::parse(&shlex::split(line).unwrap(), directory, &["--runs".to_owned()])
            .map_err(|error| error.to_string())
    }

    #[test]
    fn flags_keep_their_commas_and_spaces() {
        let line = "-Xcomp -vmoptions:'-a  -b' -XX:CompileCommand=exclude,a.B::c '-javaoption:-Dx=a b' -ea:p... -Da=1 \
                    -v:fail,error,time,nopass -retain:fail,error,*.dmp -w dir -nr -CONC:4 -timeoutfactor:1.5 -e:A= -k:!x \
                    -J-Djavatest.maxOutputSize=9 --add-modules m -avm A.java#id0 root:tier1";
        let parsed = parse_in(Path::new("/"), line).unwrap();
        let expected = [
            "-Xcomp",
            "-a",
            "-b",
            "-XX:CompileCommand=exclude,a.B::c",
            "-ea:p...",
            "-Da=1",
            "--add-modules=m",
        ];
        assert_eq!(parsed.options.vm_options, expected);
        assert_eq!(parsed.options.java_options, ["-Dx=a b"]);
        assert_eq!(parsed.options.other, ["-e:A=", "-k:!x"].map(JtregOption::from));
        assert_eq!(parsed.options.launcher_options, ["-Djavatest.maxOutputSize=9"]);
        assert_eq!((parsed.options.timeout_factor, parsed.mode), (Some(1.5), Some(ExecutionMode::AgentVm)));
        assert_eq!(parsed.tests, ["A.java#id0", "root:tier1"]);
    }

    #[test]
    fn options_about_output_are_kept() {
        let parse = |line| parse_in(Path::new("/here"), line).unwrap();
        let parsed =
            parse("-w work -r:/report -xml:verify -retain:fail,*.dmp -nr -conc:3 -status:FAIL,notRun");
        let expected = Output {
            work_directory: Some("/here/work".into()),
            report_directory: Some("/report".into()),
            report: Some(ReportMode::None),
            xml: true,
            retain: Some(Retain { failed: true, patterns: vec!["*.dmp".into()], ..Retain::default() }),
            verbose: None,
        };
        assert_eq!((parsed.output, parsed.concurrency), (expected, Some(3)));
        assert_eq!(parsed.statuses, [LastStatus::Fail, LastStatus::NotRun].into());
        for (line, details) in [
            ("-va", [Detail::Full; 3]),
            ("-v", [Detail::Default; 3]),
            ("-vt", [Detail::Summary; 3]),
            ("-vf", [Detail::Brief, Detail::Full, Detail::Brief]),
            ("-verbose:fail,error,summary", [Detail::Summary, Detail::Full, Detail::Full]),
            ("-v:nopass,error", [Detail::None, Detail::Brief, Detail::Full]),
        ] {
            let Verbose { passed, failed, errors, .. } = parse(line).output.verbose.unwrap();
            assert_eq!([passed, failed, errors], details, "{line}");
        }
    }

    #[test]
    fn a_pasted_line_may_start_with_its_program() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        for file in ["jt/bin/jtreg", "jt/lib/jtreg.jar", "jdk/bin/java", "hotspot/jtreg/TEST.ROOT"] {
            std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), "").unwrap();
        }
        let program = |line| {
            let parsed = parse_in(root, line).unwrap();
            assert_eq!(parsed.tests, ["A.java"]);
            (parsed.program.unwrap(), parsed.options.launcher_options)
        };
        assert_eq!(program("jtreg -nr A.java").0, Program::default());
        assert_eq!(program("java -jar jtreg.jar A.java").0, Program::default());
        assert_eq!(program("jt/bin/jtreg A.java").0.jtreg, Some(root.join("jt/bin/jtreg")));
        let (found, options) =
            program("jdk/bin/java -Xmx1g -Dprogram=jtreg -jar jt/lib/jtreg.jar -J-Da=b A.java");
        assert_eq!(found.jtreg, Some(root.join("jt/lib/jtreg.jar")));
        assert_eq!(found.java, Some(root.join("jdk/bin/java")));
        assert_eq!(options, ["-Xmx1g", "-Da=b"]);
        for (directory, tests) in
            [("", "hotspot/jtreg"), ("", "test/jtreg"), ("hotspot", "jtreg"), ("", "java")]
        {
            assert_eq!(parse_in(&root.join(directory), tests).unwrap().tests, [tests]);
        }
        assert!(parse_in(root, "/no/bin/jtreg A.java").unwrap_err().starts_with("there is no /no/bin/jtreg"));
        assert!(parse_in(root, "java -jar other.jar").unwrap_err().ends_with("is not jtreg.jar"));
    }

    #[test]
    fn files_are_found_from_the_clients_directory() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        std::fs::write(root.join("a.jar"), "").unwrap();
        std::fs::write(
            root.join("args"),
            "\u{feff}# why\r\n-exclude:a.jar '-Dx=a b'\r\nA.java#id0 # B.java\r\n",
        )
        .unwrap();
        let parsed = parse_in(&root, "@args -javaagent:a.jar=a.jar -Xbootclasspath/a:a.jar:b.jar").unwrap();
        let jar = root.join("a.jar").display().to_string();
        assert_eq!(parsed.options.other, [OptionName::Exclude.with(&jar)]);
        let expected = [
            "-Dx=a b".to_owned(),
            format!("-javaagent:{jar}=a.jar"),
            format!("-Xbootclasspath/a:{jar}:b.jar"),
        ];
        assert_eq!(parsed.options.vm_options, expected);
        assert_eq!(parsed.tests, ["A.java#id0"]);
    }

    #[test]
    fn mistakes_are_named_with_their_mend() {
        let error = |line| parse_in(Path::new("/"), line).unwrap_err();
        assert!(error("-timeoutFacter:4").ends_with("did you mean `-timeoutFactor`?"));
        assert!(error("--rums 4").ends_with("did you mean `--runs`?"));
        assert!(error("-verbose:gc").ends_with("-vmoption:-verbose:gc"));
        assert!(error("-status:failed").ends_with("pass, fail, error and notRun"));
        assert_eq!(error("-timeout:soon"), "`-timeout:soon` needs a number from 0.1 to 100");
        assert_eq!(error("-exclude:/no/such"), "`-exclude` names /no/such, which does not exist");
    }
}
