//! The files that `jtreg -xml` writes, one for each test, and files into which several have been joined.
//!
//! They have the output of only the first `main`, `shell` or `compile` action, which is seldom the one that failed.

use std::collections::HashMap;

use jtfarm_jtreg::jtr::{Jtr, Section};
use jtfarm_jtreg::status::{Status, StatusKind};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use regex::Captures;

use super::console::is_test_name;
use super::results::Detail;
use crate::text::{after, before, pattern};

/// Later versions of jtreg add a crash's report to the failure, after this line.
const CRASH: &str = "--- JVM Crash Details ---";

/// One `testsuite` element.
#[derive(Default)]
struct Suite {
    test: String,
    has_error: bool,
    properties: HashMap<String, String>,
    failure: Option<String>,
    stdout: String,
    stderr: String,
}

pub fn parse(text: &str) -> Result<Vec<(Jtr, Detail)>, String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let damaged = |error: quick_xml::Error| format!("its XML is damaged: {error}");
    let (mut results, mut open) = (Vec::new(), None::<Suite>);
    loop {
        match (reader.read_event().map_err(damaged)?, &mut open) {
            (Event::Start(element), _) if element.name().as_ref() == b"testsuite" => {
                let has_error = attribute(&element, "errors") == "1";
                open = Some(Suite { test: attribute(&element, "name"), has_error, ..Suite::default() });
            }
            (Event::Start(element), Some(suite)) => {
                let mut content =
                    || reader.read_text(element.name()).map(|raw| decode(&raw)).map_err(damaged);
                match element.name().as_ref() {
                    b"property" => {
                        suite.properties.insert(attribute(&element, "name"), attribute(&element, "value"));
                    }
                    b"failure" | b"error" => suite.failure = Some(content()?),
                    b"system-out" => suite.stdout = content()?,
                    b"system-err" => suite.stderr = content()?,
                    _ => {}
                }
            }
            (Event::End(element), Some(_)) if element.name().as_ref() == b"testsuite" => {
                results.extend(open.take().filter(Suite::is_of_jtreg).map(Suite::into_result));
            }
            (Event::Eof, Some(_)) => return Err("its XML is cut short".to_owned()),
            (Event::Eof, None) if results.is_empty() => {
                return Err("it is XML, but not what `jtreg -xml` writes; name the work directory".to_owned());
            }
            (Event::Eof, None) => return Ok(results),
            _ => {}
        }
    }
}

impl Suite {
    fn is_of_jtreg(&self) -> bool {
        self.properties.contains_key("execStatus") || is_test_name(&self.test)
    }

    fn into_result(self) -> (Jtr, Detail) {
        let Self { test, has_error, mut properties, failure, mut stdout, mut stderr } = self;
        let of_elements = || match &failure {
            Some(reason) if has_error => Status::new(StatusKind::Error, before(reason, CRASH)),
            Some(reason) => Status::new(StatusKind::Failed, before(reason, CRASH)),
            None => Status::new(StatusKind::Passed, ""),
        };
        let status =
            properties.get("execStatus").and_then(|line| Status::parse(line)).unwrap_or_else(of_elements);
        let actions: Vec<&str> =
            properties.get("sections").map_or("script_messages main", |it| it).split(' ').skip(1).collect();
        let shown = actions.iter().position(|action| ["main", "shell", "compile"].contains(action));
        let mut has_output = actions.is_empty() || shown == Some(actions.len() - 1);
        if !has_output {
            // What an earlier action printed must not be taken for the reason.
            has_output = stderr.contains("JavaTest Message: Test threw exception");
            if !has_output {
                (stdout, stderr) = Default::default();
            }
        }
        if let Some(report) = failure.as_deref().and_then(|it| after(it, CRASH)).filter(|_| !has_output) {
            (stdout, has_output) = (report.to_owned(), true);
        }
        let streams = vec![("System.out".to_owned(), stdout), ("System.err".to_owned(), stderr)];
        let section =
            |name: &&str| Section { name: (*name).to_owned(), streams, status: Some(status.clone()) };
        let sections = Vec::from_iter(actions.last().map(section));
        properties.entry("test".to_owned()).or_insert(test);
        let detail = if has_output { Detail::XmlWithOutput } else { Detail::XmlWithoutOutput };
        (Jtr { properties, sections, status }, detail)
    }
}

fn attribute(element: &BytesStart, name: &str) -> String {
    let found = element.try_get_attribute(name).ok().flatten();
    found.map(|it| decode(&String::from_utf8_lossy(&it.value))).unwrap_or_default()
}

/// Besides XML's entities, jtreg writes `\u0007` for a control character and `\uu` for `\u`.
fn decode(raw: &str) -> String {
    let text = unescape(raw).unwrap_or(raw.into());
    let text = pattern!(r"\\u(u|[0-9a-f]{4})").replace_all(&text, |found: &Captures| {
        let character = u32::from_str_radix(&found[1], 16).ok().and_then(char::from_u32);
        character.map_or_else(|| "\\u".to_owned(), String::from)
    });
    // jtreg indents the closing tag.
    text.strip_suffix("    ").unwrap_or(&text).to_owned()
}
