//! Repairing a farm whose files are damaged.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use jtfarm_coordinator::{Repair, Repaired, Source};
use jtfarm_model::text::{counted, printable_lines};

use crate::farm::logins;
use crate::view;

pub fn execute(directory: &Path, address: Option<&str>, json: bool) -> Result<()> {
    let address = address.map(logins::address).transpose()?;
    let Repaired { results, rewritten, joins, lost } =
        jtfarm_coordinator::repair(directory, address.as_deref())?;
    let mut lines = results.iter().flat_map(describe).collect_vec();
    lines.extend(rewritten.iter().map(|path| format!("Wrote {} anew.", path.display())));
    if !joins.is_empty() {
        lines.push(format!(
            "The list of tokens was damaged too, so every token has been revoked. New ones are in {}.",
            joins.iter().map(|path| path.display()).join(", ")
        ));
    }
    lines.extend(lost.iter().map(|file| format!("{file}. It is now listed as not kept.")));
    if json {
        view::print_json(&serde_json::json!({ "repairs": lines }))
    } else if lines.is_empty() {
        view::print("Nothing needed repair.")
    } else {
        view::print(&printable_lines(&lines.join("\n")))
    }
}

fn describe(Repair { damage, source, set_aside, volumes_set_aside, .. }: &Repair) -> [String; 3] {
    let outcome = match source {
        Source::Remainder { lost_commits: Some(0) | None } => {
            "The results are whole as far as they go, and have been kept.".to_owned()
        }
        Source::Remainder { lost_commits: Some(lost) } => {
            format!(
                "The results have been kept up to the damage, which cost the last {}.",
                counted(*lost, "commit")
            )
        }
        Source::AutomaticBackup { taken } => format!(
            "The results have gone back to the automatic backup of {}. What was stored since is lost, except tokens.",
            humantime::format_rfc3339_seconds(*taken)
        ),
        Source::Nothing => {
            "No copy of the results was whole, so the farm now has no campaigns. If you have a \
                            backup of your own, use `jtfarm restore` instead."
                .to_owned()
        }
    };
    let volumes = match volumes_set_aside {
        0 => String::new(),
        count => format!(", with {} of files from runs that were lost", counted(*count, "volume")),
    };
    let kept =
        format!("The damaged results are in {}{volumes}. Remove that when you like.", set_aside.display());
    [format!("The damage: {damage}."), outcome, kept]
}
