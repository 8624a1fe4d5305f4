//! What an answer may cost, said before the first run. The factors are those of the simulations.

use itertools::Itertools;
use jtfarm_model::stats::{pairs_to_clear, passes_to_settle, percent};
use jtfarm_model::text::counted;
use jtfarm_model::{Bisect, Question, StopRule, Submission};

pub fn cost(Submission { settings, plan }: &Submission) -> Option<String> {
    let cells = (plan.cells().count() - plan.filtered().len().min(plan.cells().count())) as f64;
    let at_rates = |failures: f64, rates: &[f64]| {
        rates
            .iter()
            .map(|&rate| format!("{:.0} runs at a rate of {}%", failures / rate, percent(rate)))
            .join(", ")
    };
    let estimate = match (&plan.question, settings.stop.until_below) {
        (None, None) => return None,
        (None, Some(bound)) => {
            let passes = passes_to_settle(bound);
            format!(
                "A cell that never fails is shown to be below {}% after {passes} runs, which makes {:.0} in all. \
                 One whose rate is near that takes longer.",
                percent(bound),
                passes as f64 * cells
            )
        }
        (Some(Question::Compare(compare)), _) => {
            let to_clear = |tolerance: f64| cells * pairs_to_clear(tolerance) as f64;
            // Seven failures in one arm and none in the other decide.
            let to_differ = 7.0 * cells;
            format!(
                "A failure that only B has shows after about {}. Equal rates take about {:.0} failures to show. \
                 Clearing B takes at least {:.0} runs, which rule out a new failure at {}%, or {to_differ:.0} if every test \
                 fails less in B.",
                at_rates(to_differ, &[0.1, 0.01, 0.0002]),
                60.0 / compare.margin.ln().powi(2).min(3.0),
                to_clear(compare.tolerance()),
                percent(compare.tolerance())
            )
        }
        (Some(Question::Bisect(Bisect { rate })), _) => {
            let (per_halving, rates) = match rate {
                Some(rate) => (2.0, vec![*rate]),
                None => (2.9, vec![0.5, 0.05]),
            };
            // Five failures in the first bad build confirm it, and the last good one gets as many runs.
            let (searching, confirming) = (per_halving * cells.log2().max(1.0), 10.0);
            format!(
                "Finding one of {cells} builds takes about {}, of which {:.0}% confirm it. That doubles if good \
                 builds fail a tenth as often as bad ones, and grows about tenfold if they fail half as often.",
                at_rates(searching + confirming, &rates),
                100.0 * confirming / (searching + confirming)
            )
        }
        (Some(Question::Hunt(hunt)), _) => {
            let arms = cells * hunt.candidates.len() as f64;
            format!(
                "There are {arms} things to try. If one of them makes it fail, finding, shrinking and measuring it takes about {}.",
                at_rates(arms + 30.0, &[0.5, 0.05])
            )
        }
        (Some(Question::Minimize(variation)), _) => {
            let parts = variation.parts().len();
            format!(
                "Shrinking {} takes about {}.",
                counted(parts as u64, "flag"),
                at_rates(30.0 + 5.0 * parts as f64, &[0.9, 0.1])
            )
        }
    };
    Some(format!("{estimate} The budget is {}.", budget(settings.stop)))
}

fn budget(stop: StopRule) -> String {
    let limits = [
        stop.budget.map(|runs| format!("{} in all", counted(runs, "run"))),
        stop.runs.map(|runs| format!("{} a cell", counted(runs.into(), "run"))),
        stop.duration.map(|time| humantime::format_duration(time).to_string()),
    ];
    limits.into_iter().flatten().join(" or ")
}
