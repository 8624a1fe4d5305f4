//! jtreg's report directory: its text files, and the campaign's own page in place of jtreg's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use jtfarm_jtreg::jtr::{Jtr, result_stem, without_query};
use jtfarm_model::Format;
use jtfarm_proto::{Wire, v1};
use jtfarm_report::formats::jtreg::{Entry, TEXT_FILES, text_files};

use super::directory::Directory;
use super::{Results, Wanted};

pub const PAGE: &str = "html/report.html";
const INDEX: &str = "index.html";
const OWNER: &str = "/report";

/// An entry, and what starts the names of its suite's files.
type Prefixed = (String, Entry);

pub fn check(directory: &Directory) -> Result<()> {
    let mut names =
        TEXT_FILES.iter().map(|name| format!("text/{name}")).chain([PAGE, INDEX].map(str::to_owned));
    match names.find(|name| !directory.is_free(name)) {
        Some(name) => bail!(
            "the report would replace {}, which jtfarm has not written; name another directory for it",
            directory.root.join(name).display()
        ),
        None => Ok(()),
    }
}

pub async fn write(results: &Results<'_>, wanted: &Wanted, mut directory: Directory) -> Result<Vec<PathBuf>> {
    let of_campaign = results.tests.iter().map(|test| {
        let (name, status) = (test.test.to_owned(), test.status(results.run(test)));
        let entry =
            Entry { name, status, not_run: test.not_run().map(|it| it.kind), seconds: test.seconds() };
        (results.prefix(test.suite), entry)
    });
    let mut entries = of_campaign.collect_vec();
    if let Some(work) = wanted.work_directory.as_deref().filter(|_| wanted.with_earlier) {
        entries.extend(earlier_results(work, &entries));
    }

    directory.remove_results(|owner| owner == OWNER)?;
    let in_full =
        |(prefix, entry): &Prefixed| Entry { name: format!("{prefix}{}", entry.name), ..entry.clone() };
    let whole = (String::new(), entries.iter().map(in_full).collect_vec());
    let of_suites = entries.into_iter().filter(|(prefix, _)| !prefix.is_empty()).into_group_map();
    for (prefix, entries) in of_suites.into_iter().chain([whole]) {
        for (name, text) in TEXT_FILES.iter().zip(text_files(&entries)) {
            directory.write(&format!("{prefix}text/{name}"), OWNER, text.as_bytes())?;
        }
    }
    directory.write(PAGE, OWNER, &page(results).await?)?;
    let index = format!(
        "<!doctype html>\n<title>Report</title>\n<meta http-equiv=\"refresh\" content=\"0; url={PAGE}\">\n\
         <a href=\"{PAGE}\">The report</a>\n"
    );
    directory.write(INDEX, OWNER, index.as_bytes())?;
    directory.close()
}

async fn page(results: &Results<'_>) -> Result<Vec<u8>> {
    let request = v1::RenderRequest {
        campaign: results.campaign.to_string(),
        format: Format::Html.into_wire(),
        ..Default::default()
    };
    let mut parts = results.farm.connection.campaigns().render(request).await?.into_inner();
    let mut page = Vec::new();
    while let Some(part) = parts.message().await? {
        page.extend(part.data);
    }
    Ok(page)
}

/// The results in the work directory of tests that are not among the `known`.
fn earlier_results(work: &Path, known: &[Prefixed]) -> Vec<Prefixed> {
    let known_files: HashSet<String> =
        known.iter().map(|(prefix, entry)| format!("{prefix}{}.jtr", result_stem(&entry.name))).collect();
    let prefixes: HashSet<&str> = known.iter().map(|(prefix, _)| prefix.as_str()).collect();
    let read = |file: walkdir::DirEntry| {
        let name = file.path().strip_prefix(work).ok()?.to_str()?;
        if !file.file_type().is_file() || !name.ends_with(".jtr") || known_files.contains(name) {
            return None;
        }
        let jtr = Jtr::parse(&String::from_utf8_lossy(&std::fs::read(file.path()).ok()?)).ok()?;
        let test = without_query(jtr.property("test")).to_owned();
        // A .jtr file anywhere else is one that a test has left among its own files.
        let prefix =
            name.strip_suffix(&format!("{}.jtr", result_stem(&test))).filter(|it| prefixes.contains(it))?;
        let millis = jtr.elapsed_millis().unwrap_or(0) as f64;
        Some((
            prefix.to_owned(),
            Entry { name: test, status: jtr.status, not_run: None, seconds: millis / 1000.0 },
        ))
    };
    walkdir::WalkDir::new(work).into_iter().flatten().filter_map(read).collect()
}
