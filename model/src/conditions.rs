//! What the machine is like during a run, and changes to a cell's flags and conditions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Disturbance, InvalidDisturbance, LONG_PAUSE_MILLIS, MAX_DISTURBANCES, RandomKind};

pub const MAX_LOAD: u32 = 16;
pub const MAX_OVERSUBSCRIPTION: u32 = 16;
const MAX_PROCESSORS: u32 = 1024;

/// Zero leaves a thing as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    /// The run is pinned to this many processors.
    pub cpus: u32,
    /// Busy threads on each processor.
    pub load: u32,
    /// This many runs share each slot.
    pub oversubscribe: u32,
    /// Nothing else runs on the worker.
    pub idle: bool,
    /// The memory that the JVM sizes its heap for. Once the JDK is known it becomes a flag.
    #[serde(skip_serializing_if = "is_zero")]
    pub memory_mib: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// One of the [`Conditions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Memory { mib: u32 },
    Cpus(u32),
    Load(u32),
    Oversubscribe(u32),
    Idle,
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Memory { mib } => write!(formatter, "memory={}", crate::memory::size(mib.into())),
            Self::Cpus(count) => write!(formatter, "cpus={count}"),
            Self::Load(count) => write!(formatter, "load={count}"),
            Self::Oversubscribe(count) => write!(formatter, "oversubscribe={count}"),
            Self::Idle => formatter.write_str("idle"),
        }
    }
}

impl From<Condition> for Conditions {
    fn from(condition: Condition) -> Self {
        let none = Self::default();
        match condition {
            Condition::Memory { mib } => Self { memory_mib: mib, ..none },
            Condition::Cpus(cpus) => Self { cpus, ..none },
            Condition::Load(load) => Self { load, ..none },
            Condition::Oversubscribe(oversubscribe) => Self { oversubscribe, ..none },
            Condition::Idle => Self { idle: true, ..none },
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidCondition {
    #[error(
        "`{0}` is no condition; they are processors=N, memory=SIZE, cpus=N, load=N, oversubscribe=N, idle, after=TEST, \
         pause=FILE:LINE:TIME, gc=FILE:LINE, stall=THREAD:TIME, disturb=KIND and timeout=TIME"
    )]
    Unknown(String),
    #[error("`{0}` needs a whole number from {1} to {2}, as in {0}={1}")]
    Number(&'static str, u32, u32),
    #[error("`memory={0}` needs a size with a unit, such as 512m or 128g")]
    Memory(String),
    #[error("`{0}` is given twice in one condition")]
    Twice(String),
    #[error("a machine cannot be idle and also loaded or oversubscribed")]
    IdleAndBusy,
    #[error(transparent)]
    Disturbance(#[from] InvalidDisturbance),
    #[error("a condition may have up to {MAX_DISTURBANCES} pauses, collections and stalls")]
    TooManyDisturbances,
}

impl Conditions {
    pub fn validate(self) -> Result<(), InvalidCondition> {
        if self.load > MAX_LOAD {
            Err(InvalidCondition::Number("load", 1, MAX_LOAD))
        } else if self.oversubscribe > MAX_OVERSUBSCRIPTION {
            Err(InvalidCondition::Number("oversubscribe", 2, MAX_OVERSUBSCRIPTION))
        } else if self.idle && self.load + self.oversubscribe > 0 {
            Err(InvalidCondition::IdleAndBusy)
        } else {
            Ok(())
        }
    }

    /// Each condition that is set, by itself.
    pub fn each(self) -> impl Iterator<Item = Condition> {
        let Self { cpus, load, oversubscribe, idle, memory_mib } = self;
        [
            (memory_mib > 0).then_some(Condition::Memory { mib: memory_mib }),
            (cpus > 0).then_some(Condition::Cpus(cpus)),
            (load > 0).then_some(Condition::Load(load)),
            (oversubscribe > 0).then_some(Condition::Oversubscribe(oversubscribe)),
            idle.then_some(Condition::Idle),
        ]
        .into_iter()
        .flatten()
    }

    /// What `other` sets wins.
    pub fn with(self, other: Self) -> Self {
        let either = |old: u32, new: u32| if new > 0 { new } else { old };
        let calm = if other.idle { Self::default() } else { self };
        Self {
            cpus: either(self.cpus, other.cpus),
            load: either(calm.load, other.load),
            oversubscribe: either(calm.oversubscribe, other.oversubscribe),
            memory_mib: either(self.memory_mib, other.memory_mib),
            idle: other.idle || self.idle && other.load + other.oversubscribe == 0,
        }
    }

    /// The part that other runs on the worker would feel. Only runs that agree on it may overlap.
    pub fn shared(self) -> Self {
        Self { cpus: 0, memory_mib: 0, ..self }
    }

    pub fn words(self) -> Vec<String> {
        self.each().map(|condition| condition.to_string()).collect()
    }
}

/// What is added to a cell to make another.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Variation {
    pub flags: Vec<String>,
    pub conditions: Conditions,
    #[serde(default)]
    pub disturbances: Vec<Disturbance>,
    /// Tests that run first, in the same agent JVMs.
    #[serde(default)]
    pub after: Vec<String>,
}

impl Variation {
    /// Reads conditions as people write them. `processors` becomes a flag at once, since every JDK takes it.
    pub fn of_conditions(text: &str) -> Result<Self, InvalidCondition> {
        let (mut variation, mut seen) = (Self::default(), Vec::new());
        for word in text.split([' ', '\t', '\r', '\n', ',']).filter(|word| !word.is_empty()) {
            let lower = word.to_lowercase();
            let (name, value) = lower.split_once('=').unwrap_or((&lower, ""));
            let number = |name, least, most| {
                let number = value.parse().ok().filter(|number| (least..=most).contains(number));
                number.ok_or(InvalidCondition::Number(name, least, most))
            };
            let Self { flags, conditions, disturbances, after } = &mut variation;
            match name {
                _ if Disturbance::NAMES.contains(&name) => {
                    disturbances.push(word.parse()?);
                    continue;
                }
                "after" if !value.is_empty() => {
                    after.extend(word.split_once('=').map(|(_, test)| test.to_owned()));
                    continue;
                }
                "processors" => flags
                    .push(format!("-XX:ActiveProcessorCount={}", number("processors", 1, MAX_PROCESSORS)?)),
                "memory" => {
                    conditions.memory_mib = crate::memory::mebibytes(value)
                        .ok_or_else(|| InvalidCondition::Memory(value.into()))?
                }
                "cpus" => conditions.cpus = number("cpus", 1, MAX_PROCESSORS)?,
                "load" => conditions.load = number("load", 1, MAX_LOAD)?,
                "oversubscribe" => {
                    conditions.oversubscribe = number("oversubscribe", 2, MAX_OVERSUBSCRIPTION)?
                }
                "idle" if value.is_empty() => conditions.idle = true,
                _ => return Err(InvalidCondition::Unknown(word.to_owned())),
            }
            if seen.iter().any(|other| other == name) {
                return Err(InvalidCondition::Twice(name.to_owned()));
            }
            seen.push(name.to_owned());
        }
        variation.validate().map(|()| variation)
    }

    pub fn validate(&self) -> Result<(), InvalidCondition> {
        if self.disturbances.len() > MAX_DISTURBANCES {
            return Err(InvalidCondition::TooManyDisturbances);
        }
        self.conditions.validate()
    }

    /// Its smallest parts, in order. An option stays with its value, as in `--add-opens a/b=c`.
    pub fn parts(&self) -> Vec<Self> {
        let options = self.flags.chunk_by(|_, next| !next.starts_with(['-', '@']));
        let flags = options.map(|words| Self { flags: words.to_vec(), ..Self::default() });
        let conditions = self.conditions.each().map(|it| Self { conditions: it.into(), ..Self::default() });
        // A timeout causes nothing. It only saves waiting for a hang, so it stays with each disturbance.
        let (timeouts, others): (Vec<_>, Vec<_>) =
            self.disturbances.iter().cloned().partition(Disturbance::is_timeout);
        let disturbances = others
            .into_iter()
            .map(|it| Self { disturbances: [&[it][..], &timeouts].concat(), ..Self::default() });
        let after = self.after.iter().map(|test| Self { after: vec![test.clone()], ..Self::default() });
        flags.chain(conditions).chain(disturbances).chain(after).collect()
    }

    /// The longest that it holds a thread at a time, in milliseconds.
    pub fn longest_pause(&self) -> u32 {
        self.disturbances.iter().filter_map(Disturbance::millis).max().unwrap_or(0)
    }

    /// Whether any test that expects something to be done in time could fail under it.
    pub fn has_long_pause(&self) -> bool {
        self.longest_pause() >= LONG_PAUSE_MILLIS || self.random_kinds().any(RandomKind::is_long)
    }

    pub fn random_kinds(&self) -> impl Iterator<Item = RandomKind> {
        self.disturbances.iter().filter_map(Disturbance::random_kind)
    }

    /// Whether each run's seed chooses disturbances.
    pub fn is_random(&self) -> bool {
        self.disturbances.iter().any(Disturbance::is_random)
    }

    /// Whether it only makes the JVM accept other flags.
    pub fn only_unlocks(&self) -> bool {
        matches!(&self.flags[..], [flag] if flag.starts_with("-XX:+Unlock") || flag == "-XX:+IgnoreUnrecognizedVMOptions")
    }
}

impl<'a> FromIterator<&'a Variation> for Variation {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.flags.extend_from_slice(&part.flags);
            whole.after.extend_from_slice(&part.after);
            whole.conditions = whole.conditions.with(part.conditions);
            whole.disturbances.retain(|it| !part.disturbances.contains(it));
            whole.disturbances.extend_from_slice(&part.disturbances);
        }
        whole
    }
}

/// The tests that are to run first, as `--condition` takes them.
pub fn after_words(tests: &[String]) -> Vec<String> {
    tests.iter().map(|test| format!("after={test}")).collect()
}

impl fmt::Display for Variation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let disturbances = self.disturbances.iter().map(ToString::to_string).collect();
        formatter.write_str(
            &[self.flags.clone(), self.conditions.words(), disturbances, after_words(&self.after)]
                .concat()
                .join(" "),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> String {
        Variation::of_conditions(text).map_or_else(|error| error.to_string(), |it| it.to_string())
    }

    #[test]
    fn conditions_are_read_as_people_write_them() {
        assert_eq!(check("Memory=128GB, processors=32"), "-XX:ActiveProcessorCount=32 memory=128g");
        assert_eq!(check(" load=2  cpus=1 "), "cpus=1 load=2");
        assert_eq!(check(""), "");
        assert_eq!(check("memory=512"), "`memory=512` needs a size with a unit, such as 512m or 128g");
        assert_eq!(check("load"), "`load` needs a whole number from 1 to 16, as in load=1");
        assert_eq!(check("cpus=1 cpus=2"), "`cpus` is given twice in one condition");
        assert_eq!(Variation::of_conditions("idle load=1"), Err(InvalidCondition::IdleAndBusy));
    }

    #[test]
    fn parts_keep_an_option_with_its_value_and_add_up_to_the_whole() {
        let flags = ["-ea", "--add-opens", "a/b=c", "-Xint"].map(String::from).into();
        let whole = Variation {
            flags,
            ..Variation::of_conditions("cpus=1 idle gc=A.java:1 gc=A.java:2 timeout=9s").unwrap()
        };
        let parts = whole.parts();
        let words: Vec<String> = parts.iter().map(ToString::to_string).collect();
        assert_eq!(
            words,
            [
                "-ea",
                "--add-opens a/b=c",
                "-Xint",
                "cpus=1",
                "idle",
                "gc=A.java:1 timeout=9s",
                "gc=A.java:2 timeout=9s"
            ]
        );
        assert_eq!(parts.iter().collect::<Variation>(), whole);
    }
}
