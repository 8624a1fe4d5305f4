//! Says which tests passed only on a retry, since the exit status does not.

use jtfarm_model::Report;
use jtfarm_model::text::counted;

use crate::answer::Statement;

const MOST_TESTS: usize = 20;

pub fn statement(report: &Report) -> Option<Statement> {
    let cells: Vec<_> = report.passed_on_retry().collect();
    let line = |cell: &&jtfarm_model::CellReport| {
        format!("{} passed after {}", cell.label.test, counted(cell.tally.failures(), "failure"))
    };
    let more = (cells.len() > MOST_TESTS).then(|| format!("and {} more", cells.len() - MOST_TESTS));
    let headline = format!(
        "{} passed only on a retry. Those failures are recorded, but do not set the exit status.",
        counted(cells.len() as u64, "cell")
    );
    let details = cells.iter().take(MOST_TESTS).map(line).chain(more).collect();
    (!cells.is_empty()).then_some(Statement { headline, details })
}
