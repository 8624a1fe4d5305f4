//! A load generator: workers that run nothing, each on its own TLS connection to a coordinator on loopback.

mod fetch;
mod player;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Parser, Subcommand};
use jtfarm_model::*;
use jtfarm_proto::{Address, Connection, Join, Wire, v1};

use crate::fetch::Fetch;
use crate::player::{Counters, Player};

#[derive(Parser)]
struct Arguments {
    /// The directory that `jtfarm init` made
    farm: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Submit a campaign of made-up tests, and print its id
    Submit { tests: u32, setups: u32, runs: u32, name: Option<String> },
    /// Read the newest campaign through one of the two calls that no command makes
    Read {
        #[arg(value_parser = ["GetReport", "ListRuns"])]
        call: String,
    },
    /// Play workers, and print a line of counts every second
    Play(Play),
    /// Upload a bundle, let many clients download it at once, and print a line of counts every second
    Fetch(Fetch),
}

#[derive(Args)]
struct Play {
    #[arg(long)]
    workers: u32,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// Results in a message
    #[arg(long, default_value = "1")]
    batch: usize,
    /// The pause between an acknowledgement and a worker's next message
    #[arg(long, default_value = "0")]
    pause_millis: u64,
    /// Report runs that were never leased, which the coordinator acknowledges and discards
    #[arg(long)]
    discard: bool,
}

fn connect(join: &Join) -> Result<Connection> {
    Connection::to(&Address::Remote(join.clone())).map_err(|error| anyhow!(error))
}

fn submission(tests: u32, setups: u32, runs: u32, name: String) -> Submission {
    let test = |index| Test {
        name: format!("area{}/package{}/Test{index}.java", index % 7, index % 311),
        time_limit: 120,
        ..Test::default()
    };
    let platforms = [Platform::X86_64, Platform::X86_32, Platform::Aarch64];
    let setup = |index: u32| {
        let flag = format!("-XX:Variant={}", index / 3);
        let options =
            JtregOptions { java_options: vec!["-ea".to_owned(), flag.clone()], ..JtregOptions::default() };
        Setup { build: index % 3, axes: [("flags".to_owned(), flag)].into(), options, ..Setup::default() }
    };
    let plan = Plan {
        builds: platforms
            .map(|platform| Build { name: "release".to_owned(), platform, ..Build::default() })
            .into(),
        suites: vec![Suite {
            name: "jdk".to_owned(),
            tests: (0..tests).map(test).collect(),
            ..Suite::default()
        }],
        setups: (0..setups).map(setup).collect(),
        ..Plan::default()
    };
    let stop = StopRule { runs: Some(runs), ..StopRule::default() };
    Submission {
        settings: Settings { name, stop, wait_for_workers: Duration::from_secs(3600), ..Settings::default() },
        plan,
    }
}

async fn count<T>(parts: tonic::Response<tonic::Streaming<T>>, rows: fn(&T) -> usize) -> Result<usize> {
    let (mut parts, mut total) = (parts.into_inner(), 0);
    while let Some(part) = parts.message().await? {
        total += rows(&part);
    }
    Ok(total)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { farm, command } = Arguments::parse();
    let role = if matches!(command, Command::Play(_)) { Role::Worker } else { Role::Operator };
    let join: Join = std::fs::read_to_string(farm.join(format!("{role}.join")))?.parse()?;
    ensure!(
        join.address.parse::<SocketAddr>().is_ok_and(|it| it.ip().is_loopback()),
        "only a farm on loopback is loaded"
    );
    match command {
        Command::Submit { tests, setups, runs, name } => {
            let submission: v1::Submission =
                submission(tests, setups, runs, name.unwrap_or_default()).into_wire();
            println!("{}", connect(&join)?.campaigns().submit(submission).await?.into_inner().id);
        }
        Command::Read { call } => {
            let (mut client, last) =
                (connect(&join)?.campaigns(), v1::CampaignReference { campaign: "last".to_owned() });
            let rows = match call.as_str() {
                "GetReport" => count(client.get_report(last).await?, |part| part.cells.len()).await?,
                _ => count(client.list_runs(last).await?, |part| part.runs.len()).await?,
            };
            println!("{rows}");
        }
        Command::Fetch(fetch) => fetch.run(&join).await?,
        Command::Play(play) => {
            let (counters, play, began) = (Arc::new(Counters::default()), Arc::new(play), Instant::now());
            for number in 0..play.workers {
                tokio::spawn(Player::new(number, play.clone(), counters.clone()).run(connect(&join)?));
            }
            while began.elapsed().as_secs() < play.seconds {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let (connected, acknowledged) =
                    (counters.connected.load(Relaxed), counters.acknowledged.load(Relaxed));
                println!(
                    "{}",
                    serde_json::json!({ "seconds": began.elapsed().as_secs_f64(), "connected": connected, "acknowledged": acknowledged })
                );
            }
        }
    }
    Ok(())
}
