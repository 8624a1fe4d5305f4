//! The join strings that have been remembered, in a file that only its owner can read.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jtfarm_model::Role;
use jtfarm_proto::Join;

pub const DEFAULT_PORT: u16 = 7470;
const FILE: &str = "logins";

fn all(data_dir: &Path) -> Vec<Join> {
    std::fs::read_to_string(data_dir.join(FILE))
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.parse().ok())
        .collect()
}

/// The addresses of the farms that a person has logged in to. A worker's login is not one of those.
pub fn farms_of_user(data_dir: &Path) -> Vec<String> {
    all(data_dir)
        .into_iter()
        .filter(|join| join.role != Role::Worker)
        .map(|join| join.address)
        .unique()
        .collect()
}

/// It takes the place of an earlier one for the same farm and role.
pub fn remember(data_dir: &Path, join: &Join) -> Result<()> {
    let others =
        all(data_dir).into_iter().filter(|other| (&other.address, other.role) != (&join.address, join.role));
    let text: String = others.chain([join.clone()]).map(|join| format!("{join}\n")).collect();
    jtfarm_bundle::write_whole(&data_dir.join(FILE), text.as_bytes())
        .with_context(|| format!("cannot write to {}", data_dir.display()))
}

/// `HOST:PORT` from however people write a farm's address.
pub fn address(url: &str) -> Result<String> {
    let address = url.split_once("://").map_or(url, |(_, rest)| rest).trim_end_matches('/');
    ensure!(
        !address.contains('/'),
        "--coordinator takes only an address; pipe a join string into `jtfarm login`, where others cannot see it"
    );
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    Ok(if has_port { address.to_owned() } else { format!("{address}:{DEFAULT_PORT}") })
}

/// A login with the role, or else with another that the coordinator may accept.
pub fn find(data_dir: &Path, url: Option<&str>, role: Role) -> Result<Join> {
    let wanted = url.map(address).transpose()?;
    let mut logins = all(data_dir);
    logins.retain(|join| wanted.as_ref().is_none_or(|wanted| join.address.eq_ignore_ascii_case(wanted)));
    if !logins.iter().map(|join| &join.address).all_equal() {
        bail!(
            "there are logins for {}; name one with --coordinator",
            logins.iter().map(|join| &join.address).unique().join(" and ")
        );
    }
    let farm = wanted.unwrap_or_else(|| "a farm".to_owned());
    let best = logins.into_iter().min_by_key(|join| (join.role != role, join.role == Role::Worker));
    best.with_context(|| format!("there is no login for {farm}; pipe a join string into `jtfarm login`"))
}
