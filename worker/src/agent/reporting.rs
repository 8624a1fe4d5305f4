//! What the agent says to the coordinator, and when.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jtfarm_model::{Ending, Heartbeat, RunReport};
use jtfarm_proto::v1::worker_message::Message;
use jtfarm_proto::{Wire, v1};
use tempfile::TempDir;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedSender;

use super::state::Ticket;
use super::{Agent, Event};
use crate::spool::{self, Spool};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// A coordinator with a full disk drops reports without a word.
const RESEND_AFTER: Duration = Duration::from_secs(10);
const REPORTS_PER_MESSAGE: usize = 500;
const UPLOADS_AT_ONCE: usize = 2;

pub struct Reporting {
    spool: Spool,
    stream: Option<UnboundedSender<v1::WorkerMessage>>,
    has_connected: bool,
    /// Passes wait for the next tick, so that they share one commit.
    reports_due: bool,
    heartbeat_due: bool,
    last_heartbeat: Instant,
    /// When the coordinator was last known not to be sitting on reports.
    last_acknowledged: Instant,
    uploading: BTreeMap<u64, RunReport>,
    upload_turns: Arc<Semaphore>,
}

impl Reporting {
    pub fn new(spool: Spool) -> Self {
        Self {
            spool,
            stream: None,
            has_connected: false,
            reports_due: false,
            heartbeat_due: false,
            last_heartbeat: Instant::now(),
            last_acknowledged: Instant::now(),
            uploading: BTreeMap::new(),
            upload_turns: Arc::new(Semaphore::new(UPLOADS_AT_ONCE)),
        }
    }

    pub fn connected(&mut self) {
        self.has_connected = true;
    }

    pub fn disconnected(&mut self) {
        self.stream = None;
    }

    pub fn hurry(&mut self) {
        self.reports_due = true;
    }

    pub fn hurry_heartbeat(&mut self) {
        self.heartbeat_due = true;
    }

    fn send(&self, message: Message) {
        if let Some(stream) = &self.stream {
            let _ = stream.send(v1::WorkerMessage { message: Some(message) });
        }
    }
}

impl Agent {
    fn heartbeat(&self) -> Heartbeat {
        Heartbeat { paused: self.paused.clone(), ..self.ledger.heartbeat() }
    }

    pub(super) fn greet(&mut self, stream: UnboundedSender<v1::WorkerMessage>) {
        self.reporting.stream = Some(stream);
        self.reporting.send(Message::Hello(v1::Hello {
            machine: self.options.machine.clone().into_wire(),
            identity: self.bench.workspace.identity.clone(),
            restarted: !self.reporting.has_connected,
            heartbeat: self.heartbeat().into_wire(),
        }));
        self.ledger.send_again();
        self.reporting.hurry();
    }

    pub(super) fn end(&mut self, ticket: &Ticket, ending: Ending, files: Option<TempDir>) {
        let Some(report) = self.ledger.end(ticket.lease, ticket.run, ending) else { return };
        let campaign = self.campaigns.get_mut(&report.campaign).expect("a campaign with a ticket is kept");
        let is_plain = matches!(&report.ending, Ending::Ran(execution) if execution.signatures().is_empty());
        if let Ending::Ran(execution) = &report.ending {
            let (run, test) = (report.run.id(report.campaign), &ticket.cell.test.name);
            tracing::debug!(campaign = %report.campaign, %run, test, outcome = %execution.outcome, way = %execution.way, "ran");
            campaign.cells.entry(ticket.run.cell).or_default().unacknowledged_failures +=
                u32::from(!is_plain);
        }
        if !is_plain
            || campaign.waiting.len() < 2 * self.options.machine.slots_for(campaign.terms.slots) as usize
        {
            self.reporting.hurry();
        }
        if let Err(error) = self.reporting.spool.add(report, files) {
            tracing::warn!(%error, "cannot spool a report; it is kept in memory");
        }
    }

    pub(super) fn acknowledged(&mut self, sequences: &[u64]) {
        self.reporting.last_acknowledged = Instant::now();
        for report in self.ledger.acknowledge(sequences) {
            if matches!(&report.ending, Ending::Ran(execution) if !execution.signatures().is_empty())
                && let Some(log) =
                    self.campaigns.get_mut(&report.campaign).and_then(|it| it.cells.get_mut(&report.run.cell))
            {
                log.unacknowledged_failures = log.unacknowledged_failures.saturating_sub(1);
            }
            if spool::artifacts(&report).is_empty() {
                self.settle(&report);
                continue;
            }
            self.reporting.uploading.insert(report.sequence, report.clone());
            let (connection, events) = (self.connection.clone(), self.events.clone());
            let (files, turns) = (self.reporting.spool.files(&report), self.reporting.upload_turns.clone());
            tokio::spawn(async move {
                let _turn = turns.acquire().await;
                spool::upload(&connection, &report, files).await;
                let _ = events.send(Event::Uploaded(report));
            });
        }
    }

    pub(super) fn settle(&mut self, report: &RunReport) {
        self.reporting.uploading.remove(&report.sequence);
        if self.ledger.settle(report) {
            self.reporting.hurry_heartbeat();
        }
    }

    pub(super) fn tick_reporting(&mut self) {
        let reporting = &mut self.reporting;
        reporting.reports_due = true;
        reporting.heartbeat_due |= reporting.last_heartbeat.elapsed() >= HEARTBEAT_INTERVAL;
        if self.ledger.unacknowledged().next().is_none() {
            reporting.last_acknowledged = Instant::now();
        } else if reporting.last_acknowledged.elapsed() >= RESEND_AFTER {
            reporting.last_acknowledged = Instant::now();
            self.ledger.send_again();
        }
        if let Err(error) =
            reporting.spool.compact(self.ledger.unacknowledged().chain(reporting.uploading.values()))
        {
            tracing::warn!(%error, "cannot shorten the spool");
        }
    }

    pub(super) fn speak(&mut self) {
        if self.reporting.stream.is_none() {
            return;
        }
        if std::mem::take(&mut self.reporting.reports_due) {
            while self.ledger.has_unsent() {
                let reports = self.ledger.take_unsent(REPORTS_PER_MESSAGE).into_wire();
                self.reporting.send(Message::Reports(v1::RunReports { reports }));
            }
        }
        if std::mem::take(&mut self.reporting.heartbeat_due) {
            self.reporting.last_heartbeat = Instant::now();
            self.reporting.send(Message::Heartbeat(self.heartbeat().into_wire()));
        }
    }
}
