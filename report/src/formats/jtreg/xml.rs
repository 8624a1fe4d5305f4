//! One test's `.jtr.xml` file, with the names by which CI systems know the test from jtreg's.

use std::io;

use itertools::Itertools;
use jtfarm_jtreg::jtr::{Jtr, split_name};
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::Failure;
use jtfarm_model::text::{printable, printable_lines};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::TestCells;
use crate::naming::setup_in_full;

type Xml = Writer<Vec<u8>>;

pub fn xml(test: &TestCells, run: Option<&Failure>, jtr: &Jtr) -> io::Result<Vec<u8>> {
    let (status, class) = (test.status(run), printable(test.test));
    let flag = |verdict| if status.verdict == verdict { "1" } else { "0" };
    let time = format!("{:.3}", run.map_or(test.seconds(), |run| run.duration.as_secs_f64()));
    let mut totals = vec![
        ("errors", flag(StatusKind::Error).to_owned()),
        ("failures", flag(StatusKind::Failed).to_owned()),
        ("tests", "1".to_owned()),
        ("name", class.clone()),
        ("time", time.clone()),
    ];
    totals.extend(run.map(|run| ("hostname", printable(&run.host))));
    totals.extend(run.map(|run| ("timestamp", crate::timestamp(run.ended - run.duration))));

    let write_properties = |xml: &mut Xml| {
        let id = run.map(|run| ("jtfarmRun", run.id.to_string()));
        let properties = jtr.properties.iter().sorted().map(|(name, value)| (name.as_str(), value.clone()));
        for (name, value) in properties.chain(id) {
            let (name, value) = (printable(name), printable_lines(&value));
            xml.create_element("property")
                .with_attributes([("name", &*name), ("value", &*value)])
                .write_empty()?;
        }
        Ok(())
    };
    let write_verdict = |xml: &mut Xml| {
        if status.verdict == StatusKind::Passed {
            return Ok(());
        }
        // jtreg writes this element for an error too.
        let failure = xml.create_element("failure").with_attribute(("type", "Failed."));
        let lines = [status.reason.clone()].into_iter().chain(failing_cells(test)).join("\n");
        failure.write_text_content(BytesText::new(&printable_lines(&lines))).map(drop)
    };
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 4);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suite =
        xml.create_element("testsuite").with_attributes(totals.iter().map(|(name, it)| (*name, it.as_str())));
    suite.write_inner_content(|xml| {
        xml.create_element("properties").write_inner_content(write_properties)?;
        let name = case_name(&class);
        let case = xml.create_element("testcase").with_attributes([
            ("classname", &*class),
            ("name", &name),
            ("time", &time),
        ]);
        case.write_inner_content(write_verdict)?;
        for (element, stream) in [("system-out", "System.out"), ("system-err", "System.err")] {
            let text: String = jtr.sections.iter().map(|section| section.stream(stream)).collect();
            xml.create_element(element).write_text_content(BytesText::new(&printable_lines(&text)))?;
        }
        Ok(())
    })?;
    Ok([xml.into_inner(), b"\n".to_vec()].concat())
}

/// `Test_id0` for `a/Test.java#id0`.
fn case_name(test: &str) -> String {
    let (file, id) = split_name(test);
    let file = file.rsplit('/').next().unwrap_or(file);
    [file.split('.').next().unwrap_or(file)].into_iter().chain(id).join("_")
}

/// A line for each, where the test has several cells.
fn failing_cells<'a>(test: &'a TestCells) -> impl Iterator<Item = String> + 'a {
    let failing = test.cells.iter().filter(|cell| test.cells.len() > 1 && cell.tally.failures() > 0);
    failing.map(|cell| {
        format!("{} of {} runs with {}", cell.tally.failures(), cell.tally.runs(), setup_in_full(&cell.label))
    })
}
