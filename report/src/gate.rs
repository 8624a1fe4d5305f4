//! `--fail-on new`: a known failure is tolerated only while it is no worse than in the baseline.

use std::collections::BTreeSet;

use itertools::Itertools;
use jtfarm_model::{Conclusion, Report};
use serde::Serialize;

use crate::answer::Statement;
use crate::baseline::Changes;
use crate::causes::by_cell;

/// What has become of the known failures. Each is named by its bug.
#[derive(Serialize)]
pub struct Gate<'a> {
    /// Those that are more frequent than in the baseline, beyond chance.
    pub worse: BTreeSet<&'a str>,
    /// Those that have runs with which no baseline has anything to compare.
    pub not_compared: BTreeSet<&'a str>,
    #[serde(skip)]
    has_named_baseline: bool,
}

impl<'a> Gate<'a> {
    /// `None` unless the campaign tolerates known failures. A question or a rerun is judged in its own way.
    pub fn of(report: &'a Report, changes: Option<&Changes>) -> Option<Self> {
        let settings = &report.campaign.settings;
        if !settings.tolerates_known || report.campaign.answer.is_some() || settings.reruns.is_some() {
            return None;
        }
        let (mut worse, mut not_compared) = (BTreeSet::new(), BTreeSet::new());
        for group in report.signatures.iter().filter(|group| report.counts_against(group)) {
            let (Some(bug), id) = (group.bug.as_deref(), &group.signature.id) else { continue };
            let signatures = changes.map_or(&[][..], |changes| &changes.signatures);
            if signatures.iter().any(|it| it.is_regression() && it.of.id == *id) {
                worse.insert(bug);
            } else if changes.is_none_or(|changes| changes.not_compared.contains(id)) {
                not_compared.insert(bug);
            }
        }
        // Several bugs can make a cell worse together, while none of them is shown to be worse alone.
        let causes = by_cell(report);
        for cell in changes.iter().flat_map(|changes| &changes.cells).filter(|it| it.is_regression()) {
            let groups = causes.get(&cell.of.cell).into_iter().flatten().map(|(group, _)| *group);
            let bugs: Option<Vec<&str>> = groups
                .filter(|group| report.counts_against(group))
                .map(|group| group.bug.as_deref())
                .collect();
            if let Some(bugs) = bugs.filter(|bugs| !bugs.iter().any(|bug| worse.contains(bug))) {
                worse.extend(bugs);
            }
        }
        Some(Self { worse, not_compared, has_named_baseline: settings.baseline.is_some() })
    }

    /// A series has to start with a campaign that has no baseline. But one that was named and cannot be used
    /// must not let a gate pass.
    fn is_inconclusive(&self) -> bool {
        self.has_named_baseline && !self.not_compared.is_empty()
    }

    pub fn statement(&self) -> Option<Statement> {
        let (worse, not_compared) = (self.worse.iter().join(", "), self.not_compared.iter().join(", "));
        let (headline, advice) = if !self.worse.is_empty() {
            (format!("The gate fails, since known failures are worse than in the baseline: {worse}."), None)
        } else if self.is_inconclusive() {
            (
                format!(
                    "The gate cannot pass, since the baseline has nothing to compare with: {not_compared}."
                ),
                Some("It must have run the failing tests, with the same build names, platforms and flags."),
            )
        } else if !self.not_compared.is_empty() {
            (
                format!(
                    "Known failures are tolerated at any rate, since no baseline has their cells: {not_compared}."
                ),
                Some("A campaign is compared with --baseline, or with your earlier ones of the same --name."),
            )
        } else {
            return None;
        };
        Some(Statement { headline, details: advice.map(str::to_owned).into_iter().collect() })
    }
}

/// What a campaign comes to, for an exit status.
pub fn conclusion(report: &Report, changes: Option<&Changes>) -> Conclusion {
    match (report.conclusion(), Gate::of(report, changes)) {
        (_, Some(gate)) if !gate.worse.is_empty() => Conclusion::Failures,
        (Conclusion::Good, Some(gate)) if gate.is_inconclusive() => Conclusion::Inconclusive,
        (conclusion, _) => conclusion,
    }
}
