//! The questions that a campaign can ask, and their answers.

use jtfarm_model::stats::{Ratio, Sample};
use jtfarm_model::*;

use crate::v1;
use crate::wire::{Malformed, Wire};

choices! {
    Question in question { Compare, Bisect, Hunt, Minimize }
    Answer in answer { Comparison, Bisection, Hunt, Minimize }
}

enumerations! {
    Verdict { Undecided, AFailsMore, BFailsMore, NoDifference }
    TestVerdict { BFailsMore, Incomplete, Undecided, Cleared, NotCompared }
    Claim { Rise, NoRise }
    Stage { Searching, Shrinking, Measuring, Done }
}

messages! {
    Compare { margin, tolerance }
    Bisect { rate }
    Hunt { candidates }
    Candidate { group, variation }
    Comparison { verdict, margin, a, b, ratio, signatures, tests, clearance }
    TestComparison { test, cell, a, b, verdict, worse_signatures }
    Clearance { pooled, tolerance, compared, cleared, unseen_below }
    SignatureComparison { signature, a, b, verdict }
    Sample { failures, trials }
    Ratio { estimate, low, high }
    Bisection { probabilities, samples, first_bad, is_final, confirmation }
    Confirmation { claim, older, newer, older_runs, newer_runs }
    Search { stage, reproducer, side_effects, others }
    Reproducer { run, signature, variation, fresh, control_cell, control, patch, held_millis }
}
