//! What is done to a running test to provoke its races, and the words of `--condition` that say so.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

pub const MAX_PAUSE_MILLIS: u32 = 600_000;
/// The most that one run may have.
pub const MAX_DISTURBANCES: usize = 100;
/// Given this long, a test may fail only because it expects something to be done in time.
pub const LONG_PAUSE_MILLIS: u32 = 500;
const MAX_WORD_BYTES: usize = 500;
const MAX_TIMEOUT_SECONDS: u32 = 86_400;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Disturbance {
    Site(Site),
    Stall(Stall),
    /// Each run's seed chooses sites or stalls of this kind.
    Random(RandomKind),
    /// Each action times out after this long, unless its own limit is shorter.
    Timeout {
        seconds: u32,
    },
}

/// Something that a thread does just before it runs a line.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    /// The source file with its package, such as `jdk/test/lib/Utils.java`, or any end of that path.
    pub file: String,
    pub line: u32,
    pub action: SiteAction,
    /// `None` for every thread.
    pub thread: Option<ThreadPattern>,
    /// Counted in each JVM, over the threads that match. `None` for every time.
    pub hits: Option<Hits>,
    pub text: Option<LineText>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SiteAction {
    Pause { millis: u32 },
    Gc,
}

impl SiteAction {
    /// 0 for a collection.
    pub fn pause_millis(self) -> u32 {
        match self {
            Self::Pause { millis } => millis,
            Self::Gc => 0,
        }
    }
}

/// Threads or processes that are stopped from outside, each of them once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stall {
    pub target: StallTarget,
    pub millis: u32,
    /// How long each has lived when it is stopped.
    pub after_millis: u32,
    /// Which of those that match, in the order in which they appear. `None` for all.
    pub hits: Option<Hits>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum StallTarget {
    /// By the name that the kernel has for them, which is the first 15 bytes of the JVM's.
    Threads(ThreadPattern),
    /// The processes that the test starts.
    Children,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum RandomKind {
    Pauses,
    LongPauses,
    Gc,
    Stalls,
    JdkPauses,
    JdkLongPauses,
    JdkGc,
}

impl RandomKind {
    /// Whether it chooses among the lines of the JDK, and not those of the test and its libraries.
    pub fn is_in_jdk(self) -> bool {
        matches!(self, Self::JdkPauses | Self::JdkLongPauses | Self::JdkGc)
    }

    pub fn is_long(self) -> bool {
        matches!(self, Self::LongPauses | Self::JdkLongPauses)
    }
}

/// A range of occurrences. The first is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hits {
    pub first: u32,
    pub last: u32,
}

/// Hashes of a line of source and of the lines around it, by which it is found after it has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineText {
    pub own: u32,
    pub previous: u32,
    pub next: u32,
}

/// Thread names, with `*` for any text and `?` for any one character.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadPattern(String);

/// What was done to one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disturbed {
    /// Those that took effect. None is [`Disturbance::Random`].
    pub disturbances: Vec<Disturbance>,
    /// A diff that does the same to the test's source. It is empty if there can be none.
    pub patch: String,
    /// What its pauses add up to: those of one thread, or one at each site if that is more.
    pub held_millis: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{word}` {problem}")]
pub struct InvalidDisturbance {
    word: String,
    problem: &'static str,
}

impl Disturbance {
    /// What the words of disturbances have before their `=`.
    pub const NAMES: [&str; 5] = ["pause", "gc", "stall", "disturb", "timeout"];

    /// How long it holds a thread each time, if it does.
    pub fn millis(&self) -> Option<u32> {
        match *self {
            Self::Site(Site { action: SiteAction::Pause { millis }, .. })
            | Self::Stall(Stall { millis, .. }) => Some(millis),
            _ => None,
        }
    }

    /// The same, but holding a thread for at most this long.
    pub fn shortened_to(self, most: u32) -> Self {
        self.map_millis(|millis| millis.min(most))
    }

    /// The same, but holding a thread for another time, if it holds one.
    pub fn map_millis(mut self, change: impl FnOnce(u32) -> u32) -> Self {
        if let Self::Site(Site { action: SiteAction::Pause { millis }, .. })
        | Self::Stall(Stall { millis, .. }) = &mut self
        {
            *millis = change(*millis);
        }
        self
    }

    pub fn random_kind(&self) -> Option<RandomKind> {
        match *self {
            Self::Random(kind) => Some(kind),
            _ => None,
        }
    }

    pub fn is_random(&self) -> bool {
        self.random_kind().is_some()
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Timeout { .. })
    }

    /// For a table, where a long list would hide the rest.
    pub fn summary(all: &[Self]) -> Vec<String> {
        const MOST_NAMED: usize = 2;
        let brief = |disturbance: &Self| match disturbance {
            Self::Site(site) => Self::Site(Site { text: None, ..site.clone() }).to_string(),
            other => other.to_string(),
        };
        let more = (all.len() > MOST_NAMED).then(|| format!("+{}", all.len() - MOST_NAMED));
        all.iter().take(MOST_NAMED).map(brief).chain(more).collect()
    }
}

impl Hits {
    pub fn contains(self, hit: u32) -> bool {
        (self.first..=self.last).contains(&hit)
    }

    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let number = |text: &str| u32::try_from(text.parse::<i32>().ok()?).ok();
        let hits = Self { first: number(first)?, last: number(last)? };
        (1..=hits.last).contains(&hits.first).then_some(hits)
    }
}

impl LineText {
    /// Of each hash, which is five hex digits.
    const BITS: u32 = 20;

    fn parse(text: &str) -> Option<Self> {
        let number = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 15)?;
        let [own, previous, next] = [2, 1, 0].map(|place| (number >> (place * Self::BITS)) as u32 & 0xf_ffff);
        Some(Self { own, previous, next })
    }

    /// White space does not count.
    pub fn of(previous: &str, line: &str, next: &str) -> Self {
        let hash = |line: &str| {
            let [a, b, c, d, ..] =
                *blake3::hash(line.split_whitespace().collect::<String>().as_bytes()).as_bytes();
            u32::from_be_bytes([a, b, c, d]) >> (u32::BITS - Self::BITS)
        };
        Self { own: hash(line), previous: hash(previous), next: hash(next) }
    }
}

impl ThreadPattern {
    /// A character that a condition or a Java string could not hold as it is becomes `?`.
    pub fn new(pattern: &str) -> Self {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "*?_-.#".contains(it);
        Self(pattern.chars().map(|it| if is_plain(it) { it } else { '?' }).collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, name: &str) -> bool {
        wildmatch::WildMatch::new(&self.0).matches(name)
    }
}

fn parse_millis(text: &str) -> Option<u32> {
    match text.strip_suffix("ms") {
        Some(millis) => millis.parse().ok(),
        None => text.strip_suffix('s')?.parse::<u32>().ok()?.checked_mul(1000),
    }
}

fn parse_hold(text: Option<&str>) -> Result<u32, &'static str> {
    let millis = text.and_then(parse_millis).filter(|millis| (1..=MAX_PAUSE_MILLIS).contains(millis));
    millis.ok_or("needs a time from 1ms to 600s, as in pause=Test.java:42:100ms or stall=C2*:2s")
}

fn parse_hits(text: &str) -> Result<Hits, &'static str> {
    Hits::parse(text).ok_or("needs a number or a range from 1 on, as in hits=3 or hits=1-5")
}

fn set_once<T>(option: &mut Option<T>, value: T) -> Result<(), &'static str> {
    if option.replace(value).is_some() { Err("gives one of its options twice") } else { Ok(()) }
}

fn parse_site(text: &str, is_pause: bool) -> Result<Site, &'static str> {
    let mut fields = text.split(':');
    let file = fields.next().filter(|file| !file.is_empty() && !file.contains(char::is_control));
    let line = fields.next().and_then(|line| line.parse().ok()).filter(|&line| line > 0);
    let (file, line) =
        file.zip(line).ok_or("needs a file and a line, as in pause=Test.java:42:100ms or gc=Test.java:42")?;
    let action =
        if is_pause { SiteAction::Pause { millis: parse_hold(fields.next())? } } else { SiteAction::Gc };
    let mut site = Site { file: file.to_owned(), line, action, thread: None, hits: None, text: None };
    for field in fields {
        match field.split_once('=') {
            Some(("thread", name)) if !name.is_empty() => {
                set_once(&mut site.thread, ThreadPattern::new(name))?
            }
            Some(("hits", hits)) => set_once(&mut site.hits, parse_hits(hits)?)?,
            Some(("text", hash)) => {
                let text =
                    LineText::parse(hash).ok_or("needs the 15 hex digits after text= that hunt printed")?;
                set_once(&mut site.text, text)?
            }
            _ => return Err("may end only in :thread=NAME, :hits=FIRST-LAST and :text=HASH"),
        }
    }
    Ok(site)
}

fn parse_stall(text: &str) -> Result<Stall, &'static str> {
    let mut fields = text.split(':');
    let target = match fields.next().unwrap_or_default() {
        "" => return Err("needs `children` or the name of a thread, as in stall=C2*:2s"),
        "children" => StallTarget::Children,
        name => StallTarget::Threads(ThreadPattern::new(name)),
    };
    let (millis, mut after, mut hits) = (parse_hold(fields.next())?, None, None);
    for field in fields {
        match field.split_once('=') {
            Some(("after", time)) => set_once(
                &mut after,
                parse_millis(time).ok_or("needs a time with a unit, as in after=200ms")?,
            )?,
            Some(("hits", range)) => set_once(&mut hits, parse_hits(range)?)?,
            _ => return Err("may end only in :after=TIME and :hits=FIRST-LAST"),
        }
    }
    Ok(Stall { target, millis, after_millis: after.unwrap_or(0), hits })
}

fn parse(word: &str) -> Result<Disturbance, &'static str> {
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    match name.to_lowercase().as_str() {
        _ if word.len() > MAX_WORD_BYTES => Err("is longer than 500 bytes"),
        "pause" => parse_site(value, true).map(Disturbance::Site),
        "gc" => parse_site(value, false).map(Disturbance::Site),
        "stall" => parse_stall(value).map(Disturbance::Stall),
        "disturb" => value
            .parse()
            .map(Disturbance::Random)
            .or(Err("needs one of pauses, long-pauses, gc, stalls, jdk-pauses, jdk-long-pauses and jdk-gc")),
        "timeout" => {
            let seconds = value.strip_suffix('s').and_then(|seconds| seconds.parse().ok());
            let seconds = seconds.filter(|seconds| (1..=MAX_TIMEOUT_SECONDS).contains(seconds));
            Ok(Disturbance::Timeout {
                seconds: seconds.ok_or("needs 1 to 86400 seconds, as in timeout=20s")?,
            })
        }
        _ => Err("is no disturbance"),
    }
}

impl FromStr for Disturbance {
    type Err = InvalidDisturbance;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        parse(word).map_err(|problem| InvalidDisturbance { word: crate::text::shorten(word, 200), problem })
    }
}

impl TryFrom<String> for Disturbance {
    type Error = InvalidDisturbance;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        word.parse()
    }
}

impl From<Disturbance> for String {
    fn from(disturbance: Disturbance) -> Self {
        disturbance.to_string()
    }
}

impl fmt::Display for Disturbance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Site(Site { file, line, action, thread, hits, text }) => {
                match action {
                    SiteAction::Pause { millis } => write!(formatter, "pause={file}:{line}:{millis}ms")?,
                    SiteAction::Gc => write!(formatter, "gc={file}:{line}")?,
                }
                if let Some(thread) = thread {
                    write!(formatter, ":thread={}", thread.as_str())?;
                }
                if let Some(hits) = hits {
                    write!(formatter, ":hits={hits}")?;
                }
                text.map_or(Ok(()), |LineText { own, previous, next }| {
                    write!(formatter, ":text={own:05x}{previous:05x}{next:05x}")
                })
            }
            Self::Stall(Stall { target, millis, after_millis, hits }) => {
                let target = match target {
                    StallTarget::Threads(pattern) => pattern.as_str(),
                    StallTarget::Children => "children",
                };
                write!(formatter, "stall={target}:{millis}ms")?;
                if *after_millis > 0 {
                    write!(formatter, ":after={after_millis}ms")?;
                }
                hits.map_or(Ok(()), |hits| write!(formatter, ":hits={hits}"))
            }
            Self::Random(kind) => write!(formatter, "disturb={kind}"),
            Self::Timeout { seconds } => write!(formatter, "timeout={seconds}s"),
        }
    }
}

impl fmt::Display for Hits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { write!(formatter, "{first}") } else { write!(formatter, "{first}-{last}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(word: &str) -> String {
        word.parse::<Disturbance>().map_or_else(|error| error.problem.to_owned(), |it| it.to_string())
    }

    #[test]
    fn words_read_back_as_they_are_printed() {
        for word in [
            "pause=a/B.java:42:100ms:thread=pool-*-thread-?:hits=2-5:text=00ab01020304050",
            "gc=B.java:1:hits=3",
            "stall=C2*:1500ms:after=20ms",
            "stall=children:30ms:hits=2",
            "disturb=long-pauses",
            "timeout=20s",
        ] {
            assert_eq!(check(word), word);
        }
        assert_eq!(check("Pause=B.java:7:2s:thread=a\"b"), "pause=B.java:7:2000ms:thread=a?b");
    }

    #[test]
    fn a_wrong_word_is_told_what_it_needs() {
        for (word, problem) in [
            ("pause", "needs a file and a line"),
            ("gc=B.java:0", "needs a file and a line"),
            ("pause=B.java:7", "needs a time"),
            ("pause=B.java:7:100", "needs a time"),
            ("pause=B.java:7:9999999s", "needs a time"),
            ("gc=B.java:7:100ms", "may end only in"),
            ("gc=B.java:7:hits=3-2", "needs a number or a range"),
            ("gc=B.java:7:hits=1:hits=2", "gives one of its options twice"),
            ("stall=:1s", "needs `children`"),
            ("disturb=all", "needs one of"),
        ] {
            assert!(check(word).starts_with(problem), "{word} {}", check(word));
        }
    }
}
