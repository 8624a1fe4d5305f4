//! The places at which a reproducer disturbs a test, each beside its source.
//!
//! The coordinator need not have the test's files, so the source is that which the patch quotes.

use std::path::Path;

use jtfarm_model::{Disturbance, Reproducer, Site, SiteAction};
use maud::{Markup, html};

use super::Text;

const LINES_AROUND: u32 = 3;

/// A line of a file as it is before the patch.
#[derive(Debug, PartialEq)]
struct SourceLine<'a> {
    file: &'a Path,
    number: u32,
    text: &'a str,
}

pub fn sites(found: &Reproducer) -> Markup {
    let source = quoted_lines(&found.patch);
    html! {
        @for disturbance in &found.variation.disturbances {
            @if let Disturbance::Site(site) = disturbance { (beside_source(site, &around(site, &source))) }
        }
    }
}

fn beside_source(site: &Site, source: &[&SourceLine]) -> Markup {
    let thread = site.thread.as_ref().map_or("any", |pattern| pattern.as_str());
    let action = match site.action {
        SiteAction::Pause { millis } => format!("pause for {millis} ms"),
        SiteAction::Gc => "collect garbage".to_owned(),
    };
    html! {
        div.place {
            dl {
                dt { "File" } dd { (Text(&site.file)) }
                dt { "Line" } dd { (site.line) }
                dt { "Thread" } dd { (Text(thread)) }
                dt { "Action" } dd { (action) ", before the line runs" }
                @if let Some(hits) = site.hits { dt { "On hit" } dd { (hits) } }
            }
            @if !source.is_empty() {
                pre.source tabindex="0" { @for line in source {
                    @let text = html! { span.faint { (format!("{:>5}", line.number)) } @if line.number == site.line { " ▶ " } @else { "   " } (Text(line.text)) };
                    @if line.number == site.line { mark { (text) } } @else { (text) } "\n"
                } }
            }
        }
    }
}

/// A site names its file by the package, which a test's directory need not follow.
fn around<'a>(site: &Site, source: &'a [SourceLine<'a>]) -> Vec<&'a SourceLine<'a>> {
    let is_it = |line: &&SourceLine| {
        line.number == site.line && line.file.file_name() == Path::new(&site.file).file_name()
    };
    let Some(marked) = source.iter().filter(is_it).max_by_key(|line| line.file.ends_with(&site.file)) else {
        return Vec::new();
    };
    source
        .iter()
        .filter(|line| line.file == marked.file && line.number.abs_diff(site.line) <= LINES_AROUND)
        .collect()
}

fn quoted_lines(patch: &str) -> Vec<SourceLine<'_>> {
    let (mut lines, mut file, mut number) = (Vec::new(), Path::new(""), 0_u32);
    for line in patch.lines() {
        if let Some(name) = line.strip_prefix("--- a/") {
            file = Path::new(name);
        } else if let Some(ranges) = line.strip_prefix("@@ -") {
            number = ranges.split([',', ' ']).next().and_then(|start| start.parse().ok()).unwrap_or(0);
        } else if let Some(text) = line.strip_prefix([' ', '-']) {
            lines.push(SourceLine { file, number, text });
            number = number.saturating_add(1);
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str = "--- a/a/T.java\n+++ b/a/T.java\n@@ -4,2 +4,3 @@\n four\n+added\n five\n\
                         @@ -20,2 +21,3 @@\n twenty\n+added\n <b>21</b>\n\\ No newline at end of file\n\
                         --- a/lib/p/T.java\n+++ b/lib/p/T.java\n@@ -5,1 +5,2 @@\n+added\n other five\n";

    fn site(file: &str, line: u32) -> Site {
        Site { file: file.to_owned(), line, action: SiteAction::Gc, thread: None, hits: None, text: None }
    }

    #[test]
    fn a_site_gets_the_lines_of_its_own_file_and_hunk() {
        let source = quoted_lines(PATCH);
        let lines = |file, line| {
            around(&site(file, line), &source).iter().map(|it| (it.number, it.text)).collect::<Vec<_>>()
        };
        assert_eq!(lines("a/T.java", 5), [(4, "four"), (5, "five")]);
        assert_eq!(lines("p/T.java", 5), [(5, "other five")]);
        assert_eq!(lines("its/package/T.java", 21), [(20, "twenty"), (21, "<b>21</b>")]);
        assert_eq!((lines("T.java", 9), lines("U.java", 5)), (vec![], vec![]));
    }

    #[test]
    fn the_line_is_marked_and_stays_text() {
        let (source, site) = (quoted_lines(PATCH), site("T.java", 21));
        let shown = beside_source(&site, &around(&site, &source)).into_string();
        assert!(shown.contains("21</span> ▶ &lt;b&gt;21&lt;/b&gt;</mark>"), "{shown}");
    }
}
