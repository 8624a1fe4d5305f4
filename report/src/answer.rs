//! What `compare`, `bisect`, `hunt`, `minimize` and `--until-below` have found, in words.

mod bisect;
mod compare;
pub(crate) mod search;

use jtfarm_model::stats::{IntervalMethod, Rate, Sample, percent};
use jtfarm_model::text::{counted, shorten};
use jtfarm_model::{Answer, Bisection, CampaignState, Claim, Comparison, Report, Side, SignatureReport};

const MOST_NAMED: usize = 10;

/// The answer in one sentence, and lines that back it.
pub struct Statement {
    pub headline: String,
    pub details: Vec<String>,
}

pub fn statement(report: &Report) -> Option<Statement> {
    let mut statement = match &report.campaign.answer {
        None => return report.campaign.settings.stop.until_below.map(|bound| bounds(report, bound)),
        Some(Answer::Comparison(comparison)) => compare::statement(report, comparison),
        Some(Answer::Bisection(bisection)) => bisect::statement(report, bisection),
        Some(Answer::Hunt(search) | Answer::Minimize(search)) => search::statement(report, search),
    };
    if report.campaign.answer.as_ref().is_some_and(|answer| !answer.is_final()) {
        statement.details.extend(why_open(report));
    }
    Some(statement)
}

/// What a reader is told of [`patch`], which comes before the reproducer's command.
pub fn patch_introduction(patch: &str) -> &'static str {
    if patch.lines().any(|line| line.starts_with("+++ b/src/")) {
        "To see it without jtfarm, apply this patch, build the JDK again, and run the command after the patch:"
    } else {
        "To see it without jtfarm, apply this patch and run the command after it:"
    }
}

/// The diff that has the effect of the reproducer's disturbances, if there is one.
pub fn patch(report: &Report) -> Option<&str> {
    Some(report.campaign.answer.as_ref()?.reproducer()?.patch.as_str()).filter(|patch| !patch.is_empty())
}

fn why_open(report: &Report) -> Option<String> {
    let campaign = &report.campaign;
    let runs = report.cells.iter().filter(|cell| cell.settled.is_none()).map(|cell| cell.tally.runs());
    let is_over = matches!(campaign.state, CampaignState::Finished | CampaignState::Incomplete);
    let id = campaign.id.short();
    (is_over && campaign.has_run_out(runs))
        .then(|| format!("The budget ran out first. `jtfarm extend {id}` gives it as much again."))
}

fn rate(sample: Sample, method: IntervalMethod) -> String {
    Rate::of(sample, method).map_or_else(|| "no runs".to_owned(), |rate| rate.describe(sample))
}

pub fn title(report: &Report, signature: &str) -> String {
    let is_it = |group: &&SignatureReport| group.key() == signature || group.ids().any(|id| id == signature);
    let group = report.signatures.iter().find(is_it).filter(|group| group.signature.title != signature);
    format!("{signature} {}", group.map(|group| shorten(&group.signature.title, 120)).unwrap_or_default())
        .trim_end()
        .to_owned()
}

fn bounds(report: &Report, bound: f64) -> Statement {
    let count = |side| report.cells.iter().filter(|cell| cell.settled == Some(side)).count();
    let open = report.unsettled().count();
    let headline = format!(
        "{} shown to fail less often than {}%, {} more often, and {open} undecided.",
        counted(count(Side::Below) as u64, "cell"),
        percent(bound),
        count(Side::Above)
    );
    Statement { headline, details: why_open(report).filter(|_| open > 0).into_iter().collect() }
}

/// A few words for a progress line.
pub fn brief(answer: &Answer) -> String {
    match answer {
        Answer::Comparison(Comparison { a, b, .. }) => {
            format!("A {} and B {} of {}", a.failures, b.failures, counted(a.trials, "pair"))
        }
        Answer::Bisection(Bisection { confirmation: Some(confirmation), is_final, samples, .. }) => {
            let stage = if *is_final { "confirmed" } else { "confirming" };
            match confirmation.claim {
                Claim::Rise => format!("{stage} build {} of {}", confirmation.newer + 1, samples.len()),
                Claim::NoRise => format!("{stage} that all builds fail alike"),
            }
        }
        Answer::Bisection(Bisection { probabilities, .. }) => {
            let (build, chance) =
                (1..).zip(probabilities).max_by(|a, b| a.1.total_cmp(b.1)).unwrap_or((0, &0.0));
            format!("{}% that it is build {build} of {}", percent(*chance), probabilities.len())
        }
        Answer::Hunt(search) | Answer::Minimize(search) => match &search.reproducer {
            Some(reproducer) => {
                format!("{} {}", search.stage, shorten(&search::brief(&reproducer.variation), 80))
            }
            None => search.stage.to_string(),
        },
    }
}
