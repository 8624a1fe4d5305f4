//! Ranks what differs between two sets of recordings.

mod figures;
mod permutation;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::summary::Summary;
use crate::text::{Counted, Printable};
use permutation::Series;

/// The chance of reporting any difference between sets that are alike.
const SIGNIFICANCE: f64 = 0.05;
const MAX_UNCONFIRMED: usize = 10;
const MAX_SHOWN: usize = 30;

/// The result of [`diff`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub verdict: DiffResult,
    pub a_recordings: usize,
    pub b_recordings: usize,
    /// Recordings on either side whose figures may be too low because they are damaged.
    pub damaged_recordings: usize,
    pub figures_compared: usize,
    /// What differs beyond noise, the clearest first.
    pub differences: Vec<Difference>,
    /// The ten largest gaps that noise could explain.
    pub unconfirmed: Vec<Difference>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffResult {
    Different,
    NoDifferenceFound,
    /// No gap, however large, could be told from noise with so few recordings.
    TooFewRecordings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Such as `GC pauses (ms)` or `events jdk.Deoptimization`.
    pub figure: String,
    pub a: Spread,
    pub b: Spread,
    /// The gap between the sides, in units of the noise within them.
    pub score: f64,
    /// Already adjusted for the number of figures compared.
    pub p_value: f64,
}

/// A figure across the recordings of one side.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub mean: f64,
    pub min: f64,
    pub max: f64,
}

/// Compares two sets of recordings, each from a run of its own.
pub fn diff(a: &[Summary], b: &[Summary]) -> Diff {
    let all: Vec<_> = a.iter().chain(b).collect();
    let mut result = Diff {
        verdict: DiffResult::TooFewRecordings,
        a_recordings: a.len(),
        b_recordings: b.len(),
        damaged_recordings: all.iter().filter(|summary| !summary.contents.damage.is_empty()).count(),
        figures_compared: 0,
        differences: Vec::new(),
        unconfirmed: Vec::new(),
    };
    if a.is_empty() || b.is_empty() {
        return result;
    }

    let mut figures: Vec<_> = figures::figures(&all).into_iter().collect();
    result.figures_compared = figures.len();
    figures.retain(|(_, values)| values.iter().any(|value| *value != values[0]));
    let series: Vec<_> = figures.iter().map(|(_, values)| Series::new(values)).collect();
    for permutation::Ranked { index, score, p_value } in permutation::rank(&series, a.len(), b.len()) {
        let (figure, values) = &figures[index];
        let (a, b) = values.split_at(a.len());
        let difference =
            Difference { figure: figure.clone(), a: Spread::of(a), b: Spread::of(b), score, p_value };
        if p_value <= SIGNIFICANCE {
            result.differences.push(difference);
        } else if result.unconfirmed.len() < MAX_UNCONFIRMED {
            result.unconfirmed.push(difference);
        }
    }
    if !result.differences.is_empty() {
        result.verdict = DiffResult::Different;
    } else if permutation::least_p_value(a.len(), b.len()) <= SIGNIFICANCE {
        result.verdict = DiffResult::NoDifferenceFound;
    }
    result
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        Spread {
            mean: values.iter().sum::<f64>() / values.len() as f64,
            min: values.iter().copied().fold(f64::INFINITY, f64::min),
            max: values.iter().copied().fold(0.0, f64::max),
        }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let recordings = |count: usize| Counted(count as u64, "recording");
        let figures = Counted(self.figures_compared as u64, "figure");
        writeln!(
            f,
            "A: {}. B: {}. {figures} compared.",
            recordings(self.a_recordings),
            recordings(self.b_recordings)
        )?;
        if self.damaged_recordings > 0 {
            writeln!(
                f,
                "note: figures may be too low in {} with damage",
                recordings(self.damaged_recordings)
            )?;
        }
        match self.verdict {
            DiffResult::Different => {
                write!(f, "Differences beyond run-to-run noise, the clearest first:")?;
                return table(f, &self.differences, true);
            }
            DiffResult::NoDifferenceFound => {
                write!(
                    f,
                    "Nothing differs beyond run-to-run noise. More recordings may show smaller differences."
                )?;
            }
            DiffResult::TooFewRecordings => write!(
                f,
                "Too few recordings to tell a difference from run-to-run noise.\n\
                 It takes at least 4 against 3, 5 against 2, or 19 against 1."
            )?,
        }
        if !self.unconfirmed.is_empty() {
            write!(f, "\n\nThe largest gaps, any of which may be noise:")?;
            table(f, &self.unconfirmed, self.verdict != DiffResult::TooFewRecordings)?;
        }
        Ok(())
    }
}

fn table(f: &mut fmt::Formatter, rows: &[Difference], with_p_values: bool) -> fmt::Result {
    let shown = &rows[..rows.len().min(MAX_SHOWN)];
    let width =
        shown.iter().flat_map(|row| [row.a, row.b]).map(|side| side.to_string().len()).max().unwrap_or(0);
    let mut line = |a: &str, b: &str, p_value: &str, figure: &str| {
        let p_value = if with_p_values { format!("{p_value:>6}  ") } else { String::new() };
        write!(f, "\n  {a:>width$}  {b:>width$}  {p_value}{}", Printable(figure))
    };
    line("A", "B", "p", "figure")?;
    for row in shown {
        line(&row.a.to_string(), &row.b.to_string(), &format!("{:.4}", row.p_value), &row.figure)?;
    }
    match rows.len() - shown.len() {
        0 => Ok(()),
        more => write!(f, "\n  ... and {more} more"),
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let round = |value: f64| if value < 100.0 { (value * 100.0).round() / 100.0 } else { value.round() };
        write!(f, "{}", round(self.mean))?;
        if self.min == self.max { Ok(()) } else { write!(f, " ({}..{})", round(self.min), round(self.max)) }
    }
}
