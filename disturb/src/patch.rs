//! The diff that makes a test's source do by itself what its sites do.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use jtfarm_model::{Hits, LONG_PAUSE_MILLIS, Site, SiteAction};

use crate::observation::Observation;
use crate::program::Program;
use crate::source_file::Origin;

const CONTEXT_LINES: usize = 3;

/// `sites` come with the indexes of their lines. `None` unless every one of them can be written as a statement.
pub fn patch(
    program: &Program,
    observation: &Observation,
    sites: &[(usize, &Site)],
    top: &Path,
) -> Option<String> {
    let mut by_file: BTreeMap<&Path, BTreeMap<usize, Vec<String>>> = BTreeMap::new();
    for (number, &(line, site)) in sites.iter().enumerate() {
        let file = program.file_of(line);
        let path = file.source_path()?;
        program.statement(line)?;
        // The JDK's lines are also run before the test starts, which is not observed.
        let is_needless =
            |threads: &_| file.origin != Origin::Jdk && observation.is_run_only_by(line, threads);
        let thread = site.thread.clone().filter(|threads| !is_needless(threads));
        let index = program.line(line).number as usize - 1;
        let added = by_file.entry(path).or_default().entry(index).or_default();
        let action = with_margin(site.action, observation);
        added.extend(statement(&Site { thread, action, ..site.clone() }, number));
    }
    let file = |(path, added): (&Path, _)| {
        let name = path.strip_prefix(top).ok()?.display();
        Some(format!("--- a/{name}\n+++ b/{name}\n{}", hunks(&fs::read_to_string(path).ok()?, &added)?))
    };
    by_file.into_iter().map(file).collect()
}

/// A pause that must outlast a wait may be exactly as long, and win only by the moment that the probe itself takes.
/// A sleep lacks that moment, so it gets a fifth more. A long pause has some wait to outlast, if only in the JDK.
fn with_margin(action: SiteAction, observation: &Observation) -> SiteAction {
    match action {
        SiteAction::Pause { millis }
            if millis >= LONG_PAUSE_MILLIS || observation.timeouts.contains(&millis.into()) =>
        {
            SiteAction::Pause { millis: millis + millis / 5 }
        }
        _ => action,
    }
}

/// Lines of Java that need no import and no field. `number` tells the sites' counters apart.
fn statement(site: &Site, number: usize) -> Vec<String> {
    let mut lines = vec![match site.action {
        SiteAction::Gc => "System.gc();".to_owned(),
        SiteAction::Pause { millis } => format!(
            "try {{ Thread.sleep({millis}); }} catch (InterruptedException pauseEnded) {{ Thread.currentThread().interrupt(); }}"
        ),
    }];
    let within = |head: String, body: Vec<String>| {
        let body = body.into_iter().map(|line| format!("    {line}"));
        [head].into_iter().chain(body).chain(["}".to_owned()]).collect_vec()
    };
    if let Some(Hits { first, last }) = site.hits {
        let count = format!(
            "int hitsSoFar = System.getProperties().merge(\"hits.{number}\", \".\", (hitsBefore, oneHit) -> \
             hitsBefore.toString().length() > {last} ? hitsBefore : hitsBefore + \".\").toString().length();"
        );
        let guarded = within(format!("if (hitsSoFar >= {first} && hitsSoFar <= {last}) {{"), lines);
        lines = [vec![count], guarded].concat();
    }
    match &site.thread {
        Some(threads) => {
            let pattern = threads.as_str().replace('.', "[.]").replace('?', ".").replace('*', ".*");
            within(format!("if (Thread.currentThread().getName().matches(\"{pattern}\")) {{"), lines)
        }
        None if site.hits.is_some() => within("{".to_owned(), lines),
        None => lines,
    }
}

/// `added` has the lines that go before each line of the text, by its index.
fn hunks(text: &str, added: &BTreeMap<usize, Vec<String>>) -> Option<String> {
    let lines = text.split_inclusive('\n').collect_vec();
    let around =
        |&index: &usize| index.saturating_sub(CONTEXT_LINES)..(index + CONTEXT_LINES).min(lines.len());
    let ranges = added.keys().map(around);
    let ranges = ranges.coalesce(|a, b| if b.start <= a.end { Ok(a.start..b.end) } else { Err((a, b)) });
    let (mut diff, mut growth) = (String::new(), 0);
    for range in ranges {
        let more: usize = added.range(range.clone()).map(|(_, new)| new.len()).sum();
        let (start, length) = (range.start + 1, range.len());
        writeln!(diff, "@@ -{start},{length} +{},{} @@", start + growth, length + more).ok()?;
        growth += more;
        for (index, line) in range.clone().zip(lines.get(range)?) {
            let indent = &line[..line.len() - line.trim_start().len()];
            let end = if line.ends_with("\r\n") { "\r\n" } else { "\n" };
            for new in added.get(&index).into_iter().flatten() {
                write!(diff, "+{indent}{new}{end}").ok()?;
            }
            write!(diff, " {line}").ok()?;
            if !line.ends_with('\n') {
                diff += "\n\\ No newline at end of file\n";
            }
        }
    }
    Some(diff)
}
