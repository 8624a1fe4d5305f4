//! Each test's .jtr file, its `.jtr.xml` and its retained files, where jtreg would have them.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use jtfarm_jtreg::command_line::Retain;
use jtfarm_jtreg::jtr::result_stem;
use jtfarm_jtreg::status::StatusKind;
use jtfarm_model::text::printable;
use jtfarm_model::{Artifact, SCRATCH_PREFIX, matches_file_pattern};
use jtfarm_report::formats::jtreg::{TestCells, xml};

use super::directory::Directory;
use super::{Results, Wanted};
use crate::commands::artifacts::download;
use crate::commands::kept_runs::{ResultFile, result_file};
use crate::view;

/// A test that has not run keeps the files that it has there, as it does under jtreg.
pub async fn write(results: &Results<'_>, wanted: &Wanted, mut directory: Directory) -> Result<Vec<PathBuf>> {
    let stem = |test: &TestCells| results.prefix(test.suite) + &result_stem(test.test);
    // `A.java` and `A.sh` share their files, so the one that failed is written last.
    let ran = results.tests.iter().filter(|test| test.tally().runs() > 0);
    let ran = ran.sorted_by_key(|test| test.tally().failures() > 0).collect_vec();
    let stems: HashSet<String> = ran.iter().map(|test| stem(test)).collect();
    directory.remove_results(|owner| stems.contains(owner))?;

    for test in ran {
        let (stem, run) = (stem(test), results.run(test));
        let kept = match run {
            Some(run) => result_file(results.farm, run).await?,
            None => None,
        };
        let ResultFile { text, jtr } = kept.unwrap_or_else(|| {
            let jtr = test.stand_in(run);
            ResultFile { text: jtr.to_string(), jtr }
        });
        directory.write(&format!("{stem}.jtr"), &stem, text.as_bytes())?;
        // One that jtreg has left would go on telling its older verdict.
        let xml_file = format!("{stem}.jtr.xml");
        if wanted.xml || directory.root.join(&xml_file).exists() && directory.is_free(&xml_file) {
            directory.write(&xml_file, &stem, &xml(test, run, &jtr)?)?;
        }

        for artifact @ Artifact { name, digest, dropped, .. } in
            run.iter().flat_map(|run| &run.evidence.artifacts)
        {
            let is_wanted = |name: &&str| is_retained(&wanted.retain, jtr.status.verdict, name);
            let Some(name) = name.strip_prefix(SCRATCH_PREFIX).filter(is_wanted) else { continue };
            let (name, mut file) = (format!("{stem}/{name}"), directory.new_file()?);
            match digest {
                Some(digest) => {
                    download(results.farm, results.campaign, artifact, &mut file).await?;
                    directory.put(&name, &stem, file, *digest)?;
                }
                None => view::note(&printable(&format!(
                    "{name} is not kept: {}",
                    dropped.as_deref().unwrap_or_default()
                ))),
            }
        }
    }
    directory.close()
}

fn is_retained(retain: &Retain, verdict: StatusKind, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let by_status = match verdict {
        StatusKind::Passed => retain.passed,
        StatusKind::Failed => retain.failed,
        StatusKind::Error | StatusKind::NotRun => retain.errors,
    };
    by_status || retain.patterns.iter().any(|pattern| matches_file_pattern(pattern, name))
}
