//! What the bisection of a git range has found, as text and as JSON.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use jtfarm_model::CampaignId;
use jtfarm_model::stats::{Sample, percent};
use jtfarm_model::text::{counted, printable, shorten};
use jtfarm_report::duration;
use jtfarm_report::hints::CoordinatorOption;
use jtfarm_report::table::Table;
use serde::Serialize;

const SHORT_ID: usize = 11;
const SUBJECT_WIDTH: usize = 60;
/// The model behind the probability is not good for more nines than this.
const HIGHEST_PROBABILITY: f64 = 0.9999;

#[derive(Serialize)]
pub struct Summary {
    pub outcome: Outcome,
    pub goal: Goal,
    /// The answer, if it has been found.
    pub commit: Option<Suspect>,
    /// The commit before it does not have the test.
    pub adds_test: bool,
    /// That the change was made by one of the suspects.
    pub probability: Option<f64>,
    pub suspects: Vec<Suspect>,
    pub suspect_count: usize,
    pub good_side: Option<Sample>,
    pub bad_side: Option<Sample>,
    /// The oldest first.
    pub tried: Vec<Tried>,
    #[serde(skip)]
    pub is_aimed: bool,
    /// What this command has spent, without any earlier one that it goes on from.
    pub builds: u64,
    pub runs: u64,
    pub seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Found,
    /// The commits that would tell the suspects apart cannot be tested.
    Several,
    GoodFails,
    BadPasses,
    OutOfBudget,
    Interrupted,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    FirstBad,
    Fix,
}

#[derive(Serialize)]
pub struct Suspect {
    pub commit: String,
    pub subject: String,
    pub author: String,
    pub date: String,
}

#[derive(Serialize)]
pub struct Tried {
    pub commit: String,
    pub subject: String,
    pub roles: Vec<Role>,
    #[serde(flatten)]
    pub sample: Sample,
    /// Of all its failures, also those that do not count.
    pub causes: Vec<Cause>,
    pub campaign: Option<CampaignId>,
    /// Why it is of no use.
    pub skipped: Option<String>,
    /// Why it ran without the disturbances that were asked for.
    pub undisturbed: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    GoodEnd,
    BadEnd,
    /// The nearest commit that has run without the suspects, and with them.
    Before,
    After,
}

#[derive(Serialize)]
pub struct Cause {
    pub signature: String,
    pub title: String,
    pub runs: u64,
}

pub fn print(summary: &Summary, coordinator: &CoordinatorOption, json: bool) -> Result<()> {
    if json {
        return super::print_json(summary);
    }
    let lines = summary.statement().into_iter().map(|line| printable(&coordinator.add_to(&line))).join("\n");
    let spent = [counted(summary.builds, "build"), counted(summary.runs, "run")].join(" and ");
    let time = duration(Duration::from_secs_f64(summary.seconds));
    let table = if summary.tried.is_empty() { String::new() } else { summary.table() + "\n" };
    super::print(&format!("\n{table}{lines}\nIt took {spent}, in {time}."))
}

fn failed(Sample { failures, trials }: Sample) -> String {
    format!("{failures} of {trials}")
}

impl Summary {
    fn with_role(&self, role: Role) -> Option<&Tried> {
        self.tried.iter().find(|it| it.roles.contains(&role))
    }

    fn table(&self) -> String {
        let mut table = Table::new(["commit", "failed", "campaign", "subject"]);
        for Tried { commit, subject, sample, campaign, skipped, .. } in &self.tried {
            table.row([
                commit[..SHORT_ID].to_owned(),
                if skipped.is_some() { "skipped".to_owned() } else { failed(*sample) },
                campaign.map(|id| id.short().to_string()).unwrap_or_default(),
                shorten(subject, SUBJECT_WIDTH),
            ]);
        }
        table.render("  ").trim_end().to_owned() + "\n"
    }

    fn statement(&self) -> Vec<String> {
        let what = if self.goal == Goal::Fix { "The fix" } else { "The first bad commit" };
        let end = |role| self.with_role(role).map(|it| failed(it.sample)).unwrap_or_default();
        let again = "Run the same command to go on from here.";
        let mut lines = vec![match (self.outcome, &self.commit) {
            (_, Some(Suspect { commit, subject, .. })) => {
                format!("{what} is {} {subject}", &commit[..SHORT_ID])
            }
            (Outcome::Found | Outcome::Several, _) => {
                format!(
                    "{what} is one of {} that cannot be told apart, since those between them cannot be tested:",
                    self.suspect_count
                )
            }
            (Outcome::GoodFails, _) => format!(
                "The good end fails too: in {} runs, and the bad end in {}. Name another with --good.",
                end(Role::GoodEnd),
                end(Role::BadEnd)
            ),
            (Outcome::BadPasses, _) => format!(
                "The bad end does not fail{}: {} runs. Give it a --reproducer from `jtfarm hunt`, or a lower --rate to try for longer.",
                if self.is_aimed { " in the way that is aimed at" } else { "" },
                end(Role::BadEnd)
            ),
            (Outcome::OutOfBudget, _) => format!("The budget has run out. {again}"),
            (Outcome::Interrupted, _) => format!("Interrupted. {again}"),
        }];
        match (self.outcome, self.probability) {
            (Outcome::Found | Outcome::Several, Some(probability)) => {
                lines.extend(self.evidence(probability))
            }
            (_, Some(probability)) if self.runs > 0 => lines.push(format!(
                "  So far it is {}% likely to be among {}, up to {}.",
                percent(probability.min(HIGHEST_PROBABILITY)),
                counted(self.suspect_count as u64, "commit"),
                self.suspects.last().map_or("", |it| &it.commit[..SHORT_ID])
            )),
            _ => {}
        }
        lines.extend(self.causes());
        lines
    }

    fn evidence(&self, probability: f64) -> Vec<String> {
        let mut lines = Vec::new();
        for Suspect { commit, subject, author, date } in &self.suspects {
            let skipped =
                self.tried.iter().find(|it| it.commit == *commit).and_then(|it| it.skipped.as_ref());
            match self.outcome {
                Outcome::Found => lines.push(format!("  By {author}, {date}")),
                _ => lines.push(format!("  {} {subject}", &commit[..SHORT_ID])),
            }
            lines.extend(skipped.map(|reason| format!("    It {reason}")));
        }
        lines.push(format!("  Probability: {}%", percent(probability.min(HIGHEST_PROBABILITY))));
        let sides = if self.goal == Goal::Fix {
            [self.bad_side, self.good_side]
        } else {
            [self.good_side, self.bad_side]
        };
        for ((role, when), all) in
            [(Role::Before, "Before it"), (Role::After, "With it")].into_iter().zip(sides)
        {
            if let Some((Tried { commit, sample, undisturbed, .. }, all)) = self.with_role(role).zip(all) {
                let (commit, own, all) = (&commit[..SHORT_ID], failed(*sample), failed(all));
                lines.push(format!(
                    "  {when}: {commit} failed {own} runs, and all commits on that side {all}"
                ));
                let caveat = "    It ran without the reproducer's disturbance, whose line it lacks. It may have the bug in another form.";
                lines.extend(undisturbed.as_ref().map(|_| caveat.to_owned()));
            }
        }
        if self.adds_test {
            lines.push(
                "  This commit adds the test. To try the test on older JDKs, add --tests-from HEAD"
                    .to_owned(),
            );
        }
        lines
    }

    /// What the failures were, at the commits that the statement rests on.
    fn causes(&self) -> Vec<String> {
        let roles = match (self.outcome, self.goal) {
            (Outcome::Found | Outcome::Several, Goal::FirstBad) => [Role::After, Role::BadEnd],
            (Outcome::Found | Outcome::Several, Goal::Fix) => [Role::Before, Role::BadEnd],
            _ => [Role::GoodEnd, Role::BadEnd],
        };
        let causes = roles.into_iter().filter_map(|role| self.with_role(role)).flat_map(|it| &it.causes);
        let line = |cause: &Cause| format!("  Failure: {} {}", cause.signature, cause.title);
        let mut lines = causes.unique_by(|it| &it.title).take(5).map(line).collect_vec();
        if lines.len() > 1 && !self.is_aimed {
            lines.push("  All of these were counted; --match aims at one.".to_owned());
        }
        lines
    }
}
