//! What a finding claims and the counts behind it, and how both are put into words.

use std::fmt;

use itertools::Itertools;
use jtfarm_model::Platform;
use jtfarm_model::stats::Sample;

/// Something that some runs have and others lack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trait {
    Platform(Platform),
    /// An option of the launcher that chooses another VM.
    VmOption(String),
    /// The name of a build.
    Jdk(String),
    DebugLevel(String),
    /// A flag or a condition.
    With(String),
    Without(String),
    Host(String),
}

impl Trait {
    pub fn is_vm(&self) -> bool {
        matches!(self, Self::VmOption(_) | Self::Jdk(_))
    }

    /// The words that stand before and after the names of traits of this kind.
    fn frame(&self) -> (&'static str, &'static str) {
        match self {
            Self::Platform(_) => ("on ", ""),
            Self::VmOption(_) => ("on the ", " VM"),
            Self::Jdk(_) => ("on JDK ", ""),
            Self::DebugLevel(_) => ("on ", " builds"),
            Self::With(_) => ("with ", ""),
            Self::Without(_) => ("without ", ""),
            Self::Host(_) => ("on host ", ""),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Platform(platform) => platform.to_string(),
            Self::Jdk(name)
            | Self::VmOption(name)
            | Self::DebugLevel(name)
            | Self::With(name)
            | Self::Without(name)
            | Self::Host(name) => name.clone(),
        }
    }
}

/// The traits in each claim are sorted, and the claim is about the runs that have all of them.
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    MoreOften(Vec<Trait>),
    Only(Vec<Trait>),
    /// Each of those runs fails, and no other does.
    AlwaysAndOnly(Vec<Trait>),
    /// Every run fails, and all were on one VM, so nothing says whether the VM matters.
    Always,
    AlwaysOnEveryVm,
}

impl Claim {
    /// Such a test is no flake: it belongs on that VM's problem list.
    pub fn always_fails_on_one_vm(&self) -> bool {
        matches!(self, Self::AlwaysAndOnly(traits) if traits.iter().any(Trait::is_vm))
    }
}

fn place(traits: &[Trait]) -> String {
    let phrase = |same: &[Trait]| {
        let (before, after) = same[0].frame();
        format!("{before}{}{after}", same.iter().map(Trait::name).join(" and "))
    };
    traits.chunk_by(|a, b| a.frame() == b.frame()).map(phrase).join(" ")
}

/// Such as `only on x86_32`.
impl fmt::Display for Claim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MoreOften(traits) => write!(formatter, "more often {}", place(traits)),
            Self::Only(traits) => write!(formatter, "only {}", place(traits)),
            Self::AlwaysAndOnly(traits) => {
                write!(formatter, "always fails {}, and only there", place(traits))
            }
            Self::Always => formatter.write_str("in every run, so it is not intermittent"),
            Self::AlwaysOnEveryVm => formatter.write_str("in every run, on each JDK that was tried"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counts {
    /// The runs that the claim is about.
    pub there: Sample,
    /// The other runs of the same tests, unless the claim is about all of them.
    pub elsewhere: Option<Sample>,
}

impl fmt::Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {} runs", self.there.failures, self.there.trials)?;
        match self.elsewhere {
            Some(Sample { failures, trials }) => {
                write!(formatter, ", against {failures} of the {trials} other runs of the same tests")
            }
            None => Ok(()),
        }
    }
}
