//! The .jtr file: one test's description, actions, output and result.

use std::collections::HashMap;
use std::fmt::{self, Write};

use crate::status::{Status, StatusKind};

const RULE: &str = "----------";
/// The streams that a test, its compiler or an agent's JVM prints to. The others are jtreg's own.
pub const PRINTED_STREAMS: [&str; 5] = ["System.out", "System.err", "direct", "stdout", "stderr"];

#[derive(Clone, Debug, PartialEq)]
pub struct Jtr {
    /// The test description and the result's properties.
    pub properties: HashMap<String, String>,
    pub sections: Vec<Section>,
    pub status: Status,
}

/// One action, or the harness's own messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub name: String,
    pub streams: Vec<(String, String)>,
    pub status: Option<Status>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a complete .jtr file: {0}")]
pub struct MalformedJtr(&'static str);

impl Jtr {
    pub fn parse(text: &str) -> Result<Self, MalformedJtr> {
        if !text.starts_with("#Test Results (version 2)") {
            return Err(MalformedJtr("it lacks the header"));
        }
        let mut rest = text;
        while !(rest.is_empty() || rest.starts_with("#section:") || rest.starts_with("test result: ")) {
            take_line(&mut rest);
        }
        let head = &text.as_bytes()[..text.len() - rest.len()];
        let properties =
            java_properties::read(head).map_err(|_| MalformedJtr("its properties are damaged"))?;
        let mut sections: Vec<Section> = Vec::new();
        while !rest.is_empty() {
            let line = take_line(&mut rest);
            if let Some(name) = line.strip_prefix("#section:") {
                sections.push(Section { name: name.to_owned(), streams: Vec::new(), status: None });
            } else if let Some(status) = line.strip_prefix("test result: ") {
                let status = Status::parse(status).ok_or(MalformedJtr("its result is no status"))?;
                return Ok(Self { properties, sections, status });
            } else if let Some(section) = sections.last_mut() {
                if let Some(status) = line.strip_prefix("result: ") {
                    section.status = Status::parse(status);
                } else if line.starts_with(RULE) {
                    section
                        .streams
                        .push(take_stream(line, &mut rest).ok_or(MalformedJtr("a stream is cut short"))?);
                }
            }
        }
        Err(MalformedJtr("it lacks the result"))
    }

    pub fn property(&self, name: &str) -> &str {
        self.properties.get(name).map_or("", String::as_str)
    }

    /// How long the test took.
    pub fn elapsed_millis(&self) -> Option<u64> {
        self.property("elapsed").split(' ').next()?.parse().ok()
    }

    /// The action that ended the test. A failed `build` is followed by the `compile` that says why.
    pub fn failed_section(&self) -> Option<&Section> {
        self.sections
            .iter()
            .rfind(|section| section.status.as_ref().is_some_and(|it| it.verdict != StatusKind::Passed))
    }

    /// Whether any action skipped. The test's own status shows only the last one's.
    pub fn has_skip(&self) -> bool {
        self.sections
            .iter()
            .filter_map(|section| section.status.as_ref())
            .chain([&self.status])
            .any(Status::is_skip)
    }

    /// Whether the jtreg that wrote this is of that version or later. An unnumbered build counts as new.
    pub fn is_from_at_least(&self, least: &[u32]) -> bool {
        let version = self.property("jtregVersion").trim_start_matches("jtreg ");
        let version = version.split(|it: char| !it.is_ascii_digit() && it != '.').next().unwrap_or_default();
        let found: Vec<u32> = version.split('.').map(|number| number.parse().unwrap_or(0)).collect();
        found[0] == 0 || found[..] >= *least
    }
}

/// The agent of some builds of jtreg 8 prints a line around each action, which jtreg takes out again.
pub fn without_agent_separators(output: &str) -> String {
    output.replace("------ This line is the stdout/stderr output separator ------\n", "")
}

/// Where jtreg writes a test's files, relative to the work directory and less the extension.
pub fn result_stem(test: &str) -> String {
    let (file, id) = split_name(test);
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    id.map_or_else(|| stem.to_owned(), |id| format!("{stem}_{id}"))
}

/// A test's name less its `?query`, which is how jtreg reports it.
pub fn without_query(test: &str) -> &str {
    test.split_once('?').map_or(test, |(name, _)| name)
}

/// A test's file and id.
pub fn split_name(test: &str) -> (&str, Option<&str>) {
    let name = without_query(test);
    name.rsplit_once('#').map_or((name, None), |(file, id)| (file, Some(id)))
}

impl Section {
    /// Empty if there is no such stream.
    pub fn stream(&self, name: &str) -> &str {
        self.streams.iter().find(|(found, _)| found == name).map_or("", |(_, text)| text)
    }

    /// `javac` in an agent writes to a stream of its own.
    pub fn stdout(&self) -> &str {
        Some(self.stream("direct"))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| self.stream("System.out"))
    }

    pub fn elapsed(&self) -> Option<std::time::Duration> {
        std::time::Duration::try_from_secs_f64(self.message("elapsed time (seconds): ")?.parse().ok()?).ok()
    }

    pub fn ran_in_agent(&self) -> bool {
        self.message("Mode: agentvm").is_some()
    }

    /// The action as the test's description has it. `None` for one that jtreg has added, such as a build on demand.
    pub fn written_action(&self) -> Option<&str> {
        self.message("reason: User specified action: run ")
    }

    /// The rest of the first line of the messages that starts with `prefix`.
    pub fn message(&self, prefix: &str) -> Option<&str> {
        self.stream("messages").lines().find_map(|line| line.strip_prefix(prefix))
    }
}

fn take_line<'a>(rest: &mut &'a str) -> &'a str {
    let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
    *rest = after;
    line.trim_end_matches('\r')
}

/// Goes by the length in the header, since a test's output can imitate any line.
fn take_stream(header: &str, rest: &mut &str) -> Option<(String, String)> {
    let (name, size) = header.strip_prefix(RULE)?.strip_suffix(RULE)?.rsplit_once(":(")?;
    let (size, mark) = size.split_once(')')?;
    let (text, after) = rest.split_at_checked(size.split_once('/')?.1.parse().ok()?)?;
    *rest = after;
    Some((name.to_owned(), if mark == "*" { unescape(text)? } else { text.to_owned() }))
}

fn unescape(mut text: &str) -> Option<String> {
    let mut units = Vec::with_capacity(text.len());
    while let Some((plain, escape)) = text.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (unit, after) = match escape.strip_prefix('u') {
            Some(digits) => (u16::from_str_radix(digits.get(..4)?, 16).ok()?, &digits[4..]),
            None => (u16::from(b'\\'), escape.strip_prefix('\\')?),
        };
        units.push(unit);
        text = after;
    }
    units.extend(text.encode_utf16());
    Some(String::from_utf16_lossy(&units))
}

fn escape(text: &str, special: &str, plain: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for unit in text.encode_utf16() {
        match u8::try_from(unit).map(char::from) {
            Ok(character) if special.contains(character) => escaped.extend(['\\', character]),
            Ok(character) if (' '..='~').contains(&character) || plain.contains(character) => {
                escaped.push(character)
            }
            _ => write!(escaped, "\\u{unit:04x}").expect("a string takes any text"),
        }
    }
    escaped
}

/// A replayed run is written in jtreg's format, so that one reader serves both.
impl fmt::Display for Jtr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "#Test Results (version 2)\n#-----testresult-----")?;
        for (name, value) in itertools::sorted(&self.properties) {
            writeln!(out, "{name}={}", escape(value, "\\:=#!", ""))?;
        }
        for section in &self.sections {
            writeln!(out, "\n#section:{}", section.name)?;
            for (name, text) in &section.streams {
                let escaped = escape(text, "\\", "\n\r\t");
                let mark = if escaped.len() == text.len() { "" } else { "*" };
                let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                write!(
                    out,
                    "{RULE}{name}:({}/{}){mark}{RULE}\n{escaped}{end}",
                    text.lines().count(),
                    escaped.len()
                )?;
            }
            if let Some(status) = &section.status {
                writeln!(out, "result: {status}")?;
            }
        }
        writeln!(out, "\n\ntest result: {}", self.status)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn with_output(output: &str) -> Jtr {
        let status = Status::new(StatusKind::Failed, "Execution failed: boom");
        let streams =
            vec![("System.out".to_owned(), output.to_owned()), ("System.err".to_owned(), String::new())];
        Jtr {
            properties: HashMap::from([("run".to_owned(), "main A\nmain é\\ #1\n".to_owned())]),
            sections: vec![Section { name: "main".to_owned(), streams, status: Some(status.clone()) }],
            status,
        }
    }

    #[test]
    fn output_that_imitates_the_format_stays_output() {
        let jtr = with_output(
            "result: Passed. x\n\ntest result: Passed. x\n#section:main\n----------a:(1/1)----------",
        );
        assert_eq!(Jtr::parse(&jtr.to_string()), Ok(jtr));
    }

    #[test]
    fn results_are_named_by_stem_and_id() {
        assert_eq!(result_stem("a.b/Test.java#id0?method"), "a.b/Test_id0");
        assert_eq!(result_stem("Test.sh"), "Test");
    }

    #[test]
    fn versions_compare_by_number() {
        let is_strict = |version: &str| {
            let mut jtr = with_output("");
            jtr.properties.insert("jtregVersion".to_owned(), version.to_owned());
            jtr.is_from_at_least(&[7, 4])
        };
        assert!(!is_strict("jtreg 6.2 src 1") && !is_strict("jtreg 7.3.1+1") && !is_strict("jtreg 7 dev 0"));
        assert!(is_strict("jtreg 7.5.2 src 1") && is_strict("jtreg 8+2") && is_strict("jtreg 0.0 dev"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_output_survives_writing_and_reading(output in "(\\PC|[\\n\\r\\t\\\\\\x00u]){0,60}") {
            let jtr = with_output(&output);
            prop_assert_eq!(Jtr::parse(&jtr.to_string()), Ok(jtr));
        }

        #[test]
        fn a_file_cut_short_never_passes(cut in 0_usize..400) {
            let text = with_output("é\ntest result: Passed. x\n").to_string();
            let parsed = Jtr::parse(&text[..cut.min(text.len())]);
            prop_assert!(parsed.is_err() || parsed.is_ok_and(|jtr| jtr.status.verdict == StatusKind::Failed));
        }
    }
}
