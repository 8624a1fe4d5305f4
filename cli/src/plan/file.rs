//! The campaign file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jtfarm_jtreg::{read_text, suggestion};
use jtfarm_model::Platform;
use serde::{Deserialize, Deserializer, de};

use crate::arguments::{FailOn, Preset, parse_share};

const MAX_BYTES: u64 = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CampaignFile {
    pub name: Option<String>,
    pub tests: Strings,
    /// As on a jtreg command line.
    pub jtreg_options: Words,
    pub problem_lists: Strings,
    pub preset: Option<Preset>,
    pub jtreg: Option<PathBuf>,
    pub jdk: Strings,
    pub builds: Vec<BuildEntry>,
    pub platforms: Vec<Platform>,
    pub flags: Strings,
    pub conditions: Strings,
    pub axes: toml::Table,
    pub exclude: Vec<toml::Table>,

    pub runs: Option<u32>,
    #[serde(deserialize_with = "duration")]
    pub duration: Option<Duration>,
    pub max_failures: Option<u32>,
    pub budget: Option<u64>,
    pub retries: Option<u32>,
    #[serde(deserialize_with = "share")]
    pub until_below: Option<f64>,
    #[serde(rename = "match")]
    pub aim: Option<String>,
    pub fail_on: Option<FailOn>,
    pub baseline: Option<String>,
    pub jfr: Option<String>,
    pub strict_jfr: bool,
    pub no_replay: bool,
    pub fail_fast: bool,
    pub cores: bool,
    /// For each cell.
    pub keep_passing: u32,
    pub slots: Option<u32>,
    pub priority: Option<i32>,
    pub workers: Strings,
    pub labels: Strings,
    #[serde(deserialize_with = "duration")]
    pub wait_for_workers: Option<Duration>,
    pub send: Vec<PathBuf>,

    /// Where its relative paths start.
    #[serde(skip)]
    pub directory: PathBuf,
}

/// It needs either `jdk` or `dir`, and the rest overrides what is found from that.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BuildEntry {
    pub name: Option<String>,
    pub jdk: Option<String>,
    pub dir: Option<PathBuf>,
    pub platform: Option<Platform>,
    pub debug_level: Option<String>,
    pub test_image: Option<PathBuf>,
    pub test_tree: Option<PathBuf>,
    pub compile_jdk: Option<PathBuf>,
    pub jtreg: Option<PathBuf>,
    pub timeout_factor: Option<f32>,
}

impl CampaignFile {
    pub fn read(path: &Path) -> Result<Self> {
        let (file, directory) = read_toml(path)?;
        Ok(Self { directory, ..file })
    }
}

/// With the directory at which its relative paths start.
pub fn read_toml<T: de::DeserializeOwned>(path: &Path) -> Result<(T, PathBuf)> {
    anyhow::ensure!(
        path.metadata().map_or(0, |it| it.len()) <= MAX_BYTES,
        "{} is over the limit of 16 MiB for such a file",
        path.display()
    );
    let file = parse_toml(&read_text(path)?).with_context(|| path.display().to_string())?;
    Ok((file, std::path::absolute(path)?.parent().unwrap_or(path).to_owned()))
}

pub fn parse_toml<T: de::DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| explain(&error, text))
}

fn explain(error: &toml::de::Error, text: &str) -> anyhow::Error {
    let start = error.span().map_or(0, |span| span.start);
    let line = 1 + text.bytes().take(start).filter(|&byte| byte == b'\n').count();
    // serde lists the keys that it knows in backticks, after the one that it does not.
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    match (error.message().starts_with("unknown field"), quoted.next()) {
        (true, Some(key)) => {
            let known: Vec<&str> = quoted.collect();
            let hint = Some(suggestion(key, &known)).filter(|hint| !hint.is_empty());
            anyhow!(
                "line {line}: there is no key `{key}`{}",
                hint.unwrap_or_else(|| format!("; the keys are {}", known.join(", ")))
            )
        }
        _ => anyhow!(
            "line {line}, `{}`: {}",
            jtfarm_model::text::shorten(text.lines().nth(line - 1).unwrap_or_default().trim(), 80),
            error.message()
        ),
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let mend = || de::Error::custom("a time needs a unit, in quotes: \"90s\", \"10m\" or \"8h\"");
    humantime::parse_duration(&String::deserialize(deserializer).map_err(|_| mend())?)
        .map(Some)
        .map_err(|_| mend())
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let value = toml::Value::deserialize(deserializer)?;
    parse_share(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        .map(Some)
        .map_err(de::Error::custom)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "this needs a string or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

/// A list, or one string that stands for a list of one.
#[derive(Default, Deserialize)]
#[serde(from = "OneOrMany")]
pub struct Strings(pub Vec<String>);

impl From<OneOrMany> for Strings {
    fn from(value: OneOrMany) -> Self {
        match value {
            OneOrMany::One(one) => Self(vec![one]),
            OneOrMany::Many(many) => Self(many),
        }
    }
}

/// A list of words, or one string that is split as a shell would.
#[derive(Default, Deserialize)]
#[serde(try_from = "OneOrMany")]
pub struct Words(pub Vec<String>);

impl TryFrom<OneOrMany> for Words {
    type Error = anyhow::Error;

    fn try_from(value: OneOrMany) -> Result<Self> {
        match value {
            OneOrMany::One(line) => split(&line).map(Self),
            OneOrMany::Many(words) => Ok(Self(words)),
        }
    }
}

pub fn split(line: &str) -> Result<Vec<String>> {
    shlex::split(&line.replace('\r', " ")).with_context(|| format!("`{line}` has a quote that is not closed"))
}
