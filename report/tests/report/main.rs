//! Reports that are made by hand, and what is said of them.

mod baseline;
mod error_rates;
mod findings;
mod formats;
mod gate;
mod junit;
mod recheck;
mod rerun;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use jtfarm_model::stats::{IntervalMethod, Rate};
use jtfarm_model::*;
use jtfarm_report::baseline::{Baseline, Changes};

/// A cell's test, its setup as words, its host, and its failures among its runs.
type Row<'a> = (&'a str, &'a str, &'a str, u64, u64);

/// `earlier` has the newest first.
fn changes(now: &Report, earlier: &[&Report]) -> Changes {
    let mut baseline = Baseline::new(now);
    earlier.iter().for_each(|report| baseline.add(report));
    Changes::since(&baseline).unwrap()
}

/// The words are a platform, flags, and the name of a build.
fn setup(words: &str) -> SetupLabel {
    let mut setup = SetupLabel { suite: "jdk".to_owned(), jdk: "17".to_owned(), ..SetupLabel::default() };
    for word in words.split_whitespace() {
        match word.parse() {
            Ok(platform) => setup.platform = platform,
            Err(_) if word.starts_with('-') => setup.flags.push(word.to_owned()),
            Err(_) => setup.jdk = word.to_owned(),
        }
    }
    setup.axes.insert("flags".to_owned(), setup.flags.join(" "));
    setup
}

/// Rows that follow each other with the same test and setup are one cell. All failures have one signature.
fn report(rows: &[Row]) -> Report {
    let (mut cells, mut occurrences) = (Vec::<CellReport>::new(), Vec::new());
    let mut rates = HashMap::new();
    for same in rows.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let cell = CellId(cells.len() as u32);
        let host = |&(.., host, failed, runs): &Row| HostTally {
            host: host.to_owned(),
            tally: Tally { failed, passed: runs - failed, ..Tally::default() },
        };
        let hosts: Vec<HostTally> = same.iter().map(host).collect();
        let failing = hosts.iter().filter(|host| host.tally.failed > 0);
        occurrences.extend(failing.map(|it| Occurrences {
            cell,
            host: it.host.clone(),
            count: it.tally.failed,
        }));
        let (tally, setup): (Tally, _) = (hosts.iter().map(|host| host.tally).sum(), setup(same[0].1));
        let known = cells.iter().map(|cell| &cell.label.setup).find(|known| ***known == setup);
        cells.push(CellReport {
            cell,
            label: CellLabel {
                test: same[0].0.to_owned(),
                setup: known.cloned().unwrap_or_else(|| Arc::new(setup)),
            },
            tally,
            replayed: 0,
            not_replayable: None,
            set_aside: None,
            collision: None,
            not_run: None,
            rate: *rates
                .entry(tally.into())
                .or_insert_with_key(|&it| Rate::of(it, IntervalMethod::ClopperPearson)),
            settled: None,
            mean_seconds: 1.0,
            hosts,
        });
    }
    let (id, title, lines) = ("0123456789ab".to_owned(), "AssertionError".to_owned(), String::new());
    let signature = SignatureReport {
        signature: Signature { id, kind: FailureKind::Exception, title, lines, version: 1, former: None },
        count: occurrences.iter().map(|it| it.count).sum(),
        uncounted: 0,
        example_run: RunId::default(),
        occurrences,
        rule: None,
        bug: None,
        always_after: Vec::new(),
        merged: Vec::new(),
        id_changes: Vec::new(),
    };
    let campaign = Campaign {
        id: CampaignId::default(),
        user: String::new(),
        submitted: SystemTime::UNIX_EPOCH,
        settings: Settings::default(),
        subject: String::new(),
        state: CampaignState::Finished,
        cancelled_by: None,
        extended: false,
        elapsed: Default::default(),
        progress: Progress { tally: cells.iter().map(|cell| cell.tally).sum(), ..Progress::default() },
        answer: None,
    };
    Report { campaign, cells, signatures: Vec::from_iter((signature.count > 0).then_some(signature)) }
}
