//! Reads what jtreg and its JVMs have left anywhere, and groups the failures in it.
//!
//! Paths and streams go in: work directories, console logs, jtreg's XML, crash logs, and archives of these.
//! A [`Triage`] comes out. Everything is read as a stream, and nothing is written under a name.

mod archive;
mod ci_marks;
mod console;
mod console_entry;
mod copies;
mod crash_files;
mod format;
mod results;
mod spool;
mod xml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;
use jtfarm_jtreg::jtr::Jtr;
use serde::Serialize;
use walkdir::WalkDir;

use self::archive::Allowance;
use self::copies::Copies;
use self::crash_files::CrashFiles;
use self::format::{Packing, TextFormat, peek};
pub use self::results::Group;
use self::results::{Detail, Results};
use self::spool::{Spool, Text};
use crate::bytes_to_diagnose;
use crate::text::pattern;

/// The limit on one .jtr or XML file, which is read whole.
const MOST_RESULT_BYTES: u64 = 256 << 20;

#[derive(Debug, Default, Serialize)]
pub struct Triage {
    /// Passing ones too.
    pub results: u64,
    /// The most frequent first.
    pub signatures: Vec<Group>,
    /// Files that could not be read to their end, each with the reason.
    pub unreadable: Vec<String>,
    /// What else the reader should know about the input.
    pub notes: Vec<String>,
    /// Whether nothing at all was in one of the formats that can be read.
    #[serde(skip)]
    pub is_all_unknown: bool,
}

#[derive(Default)]
pub struct Intake {
    results: Results,
    crash_files: CrashFiles,
    copies: Copies,
    spool: Spool,
    problems: Vec<Problem>,
    /// It rises with each result, log or file that is in one of the formats.
    recognized: u64,
}

/// A file, or a member of an archive.
#[derive(Clone)]
struct Input {
    /// That of a member is its archive's, followed by its own.
    path: PathBuf,
    /// The one that it is a member of.
    archive: Option<Rc<Path>>,
    /// The user has named it, and so wants to hear of it whatever it is.
    is_named: bool,
    /// It can be opened again by its path.
    is_on_disk: bool,
    /// It lies among a work directory's classes or scratch files, where tests leave archives and logs of their own.
    is_of_a_test: bool,
}

struct Problem {
    path: PathBuf,
    reason: String,
    /// It does not matter if the file turns out to be one that jtreg retained of a test.
    may_be_of_a_test: bool,
}

impl Input {
    fn named(path: &Path, is_on_disk: bool) -> Self {
        Self { path: path.to_owned(), archive: None, is_named: true, is_on_disk, is_of_a_test: false }
    }

    /// `root` is a directory if the file `is_on_disk`, and else an archive.
    fn inside(root: &Path, relative: &Path, is_on_disk: bool) -> Self {
        let is_of_a_test = relative.iter().any(|part| part == "scratch" || part == "classes");
        let archive = (!is_on_disk).then(|| root.into());
        Self { path: root.join(relative), archive, is_named: false, is_on_disk, is_of_a_test }
    }

    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Intake {
    /// Reads what lies at and under `paths`. A result that is named brings the files that jtreg kept beside it.
    pub fn add_paths(&mut self, paths: &[PathBuf]) -> io::Result<()> {
        let mut inputs = BTreeMap::new();
        for path in paths {
            let cannot_read = |error| io::Error::other(format!("cannot read {}: {error}", path.display()));
            let kind = path.metadata().map_err(cannot_read)?.file_type();
            if !kind.is_dir() && !kind.is_file() {
                self.add_stream(path, &mut File::open(path).map_err(cannot_read)?);
                continue;
            }
            let mut path = path.canonicalize().map_err(cannot_read)?;
            if kind.is_file() {
                // The XML has only a part of the output, so the .jtr file beside it is better.
                let result = path.with_extension("");
                if path.to_string_lossy().ends_with(".jtr.xml") && result.is_file() {
                    path = result;
                }
                inputs.insert(path.clone(), Input::named(&path, true));
                if !(path.extension().is_some_and(|it| it == "jtr")
                    && path.set_extension("")
                    && path.is_dir())
                {
                    continue;
                }
            }
            for entry in WalkDir::new(&path) {
                let entry = entry?;
                if let (true, Ok(relative)) = (entry.file_type().is_file(), entry.path().strip_prefix(&path))
                {
                    inputs
                        .entry(entry.path().to_owned())
                        .or_insert_with(|| Input::inside(&path, relative, true));
                }
            }
        }
        for input in inputs.into_values() {
            match File::open(&input.path) {
                Ok(mut file) => self.add(&input, &mut file, &Allowance::default()),
                // Tests leave files that nobody may read.
                Err(_) if !input.is_named && TextFormat::of(&input, "").is_none() => {}
                Err(error) => self.report(&input, error),
            }
        }
        Ok(())
    }

    /// Reads something that can be read only once, such as standard input.
    pub fn add_stream(&mut self, name: &Path, stream: &mut dyn Read) {
        self.add(&Input::named(name, false), stream, &Allowance::default());
    }

    pub fn finish(mut self) -> io::Result<Triage> {
        self.problems.retain(|it| !(it.may_be_of_a_test && self.results.has_retained(&it.path)));
        let describe = |it: &Problem| format!("{}: {}", it.path.display(), it.reason);
        let mut triage = self.results.finish(self.crash_files, &self.spool)?;
        triage.unreadable.extend(self.problems.iter().map(describe));
        Ok(Triage { is_all_unknown: self.recognized == 0, ..triage })
    }

    fn add(&mut self, input: &Input, content: &mut dyn Read, allowance: &Allowance) {
        if let Err(error) = self.read(input, content, allowance) {
            self.report(input, error);
        }
    }

    fn report(&mut self, input: &Input, reason: impl ToString) {
        let may_be_of_a_test = !input.is_named && !input.name().contains(".jtr");
        self.problems.push(Problem {
            path: input.path.clone(),
            reason: reason.to_string(),
            may_be_of_a_test,
        });
    }

    fn read(&mut self, input: &Input, content: &mut dyn Read, allowance: &Allowance) -> io::Result<()> {
        let (start, mut content) = peek(content)?;
        let Some(packing) = Packing::of(&start) else { return self.read_text(input, &mut content) };
        if !input.is_named && (input.is_of_a_test || !Packing::is_name_of_one(&input.name())) {
            return Ok(());
        }
        let before = (self.recognized, self.problems.len());
        let mut add =
            |member: &Input, content: &mut dyn Read, left: &Allowance| self.add(member, content, left);
        archive::unpack(packing, input, &mut content, allowance, &mut add)?;
        if input.is_named && before == (self.recognized, self.problems.len()) {
            return Err(io::Error::other("the archive holds no results and no crash logs"));
        }
        Ok(())
    }

    fn read_text(&mut self, input: &Input, content: &mut dyn Read) -> io::Result<()> {
        let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(content);
        let (start, mut content) = peek(&mut decoded)?;
        let start = String::from_utf8_lossy(&start);
        let Some(format) = TextFormat::of(input, &start) else { return Ok(()) };
        match format {
            TextFormat::Jtr => {
                self.recognized += 1;
                self.add_result_files(input, &read_whole(&mut content)?)
            }
            TextFormat::Xml => {
                let text = read_whole(&mut content)?;
                for (jtr, detail) in xml::parse(&text).map_err(io::Error::other)? {
                    self.recognized += 1;
                    self.add_result(input, &jtr, detail)?;
                }
                Ok(())
            }
            TextFormat::CrashLog | TextFormat::ThreadDump => {
                let text = read_start(&mut content, bytes_to_diagnose(&input.name()))?;
                if format == TextFormat::ThreadDump {
                    self.crash_files.add_thread_dump(input, self.spool.keep(input, &text)?);
                    return Ok(());
                }
                self.recognized += 1;
                if !self.copies.is_copy(input, &text) {
                    self.crash_files.add_log(input, &start, self.spool.keep(input, &text)?);
                }
                Ok(())
            }
            TextFormat::PerhapsConsole => self.read_console(input, &start, &mut content),
        }
    }

    /// `text` is one .jtr file, or several that `cat` has joined.
    fn add_result_files(&mut self, input: &Input, text: &str) -> io::Result<()> {
        let joints =
            pattern!(r"\ntest result: [^\n]*\n[\r\n]*(#Test Results \(version )").captures_iter(text);
        let starts = joints.filter_map(|joint| Some(joint.get(1)?.start()));
        for (start, end) in [0].into_iter().chain(starts).chain([text.len()]).tuple_windows() {
            let file = &text[start..end];
            let jtr = Jtr::parse(file).map_err(io::Error::other)?;
            if self.copies.is_copy(input, file) {
                self.results.add_copy(&input.path);
                continue;
            }
            let keep = || if start == 0 { self.spool.keep(input, file) } else { self.spool.append(file) };
            self.results.add(&input.path, &jtr, Detail::ResultFile, file, keep)?;
        }
        Ok(())
    }

    fn read_console(&mut self, input: &Input, start: &str, content: &mut dyn Read) -> io::Result<()> {
        let mut add = |jtr: &Jtr, detail| {
            self.recognized += 1;
            self.add_result(input, jtr, detail)
        };
        let log = console::read(BufReader::with_capacity(1 << 18, content), &mut add)?;
        self.recognized += u64::from(log.is_of_jtreg);
        if log.is_of_jtreg || !input.is_named {
            log.unfinished
                .iter()
                .for_each(|test| self.report(input, format!("its entry for {test} is cut short")));
            self.results.expect_failures(&input.path, log.most_failures_in_totals);
            return Ok(());
        }
        // A JVM's own output is no log of jtreg's, but it may show a crash.
        if crate::crash::quoted_in(start, &[], crate::Version::Current).is_some() {
            self.recognized += 1;
            self.crash_files.add_log(input, start, Text::InMemory(start.to_owned()));
            return Ok(());
        }
        Err(io::Error::other("it is no .jtr file, crash log or archive, and has no results of jtreg's"))
    }

    fn add_result(&mut self, input: &Input, jtr: &Jtr, detail: Detail) -> io::Result<()> {
        let streams = jtr.sections.iter().flat_map(|section| &section.streams);
        let output: String =
            streams.map(|(_, text)| &**text).filter(|it| crash_files::has_mentions(it)).collect();
        self.results.add(&input.path, jtr, detail, &output, || self.spool.append(&jtr.to_string()))
    }
}

fn read_start(content: &mut dyn Read, bytes: u64) -> io::Result<String> {
    let mut start = Vec::new();
    content.take(bytes).read_to_end(&mut start)?;
    Ok(String::from_utf8(start).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()))
}

fn read_whole(content: &mut dyn Read) -> io::Result<String> {
    let text = read_start(content, MOST_RESULT_BYTES)?;
    match content.read(&mut [0])? {
        0 => Ok(text),
        _ => Err(io::Error::other(format!(
            "it is over the limit of {} MiB for a result",
            MOST_RESULT_BYTES >> 20
        ))),
    }
}
