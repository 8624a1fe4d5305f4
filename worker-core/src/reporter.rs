//! What a worker says to the coordinator, and when.

use std::collections::BTreeMap;
use std::time::Duration;

use jtfarm_model::{Ending, Heartbeat, Machine, RunReport};

use crate::campaign::Ticket;
use crate::events::{Action, Message};
use crate::ledger::Ledger;
use crate::task::Files;
use crate::{Now, TICK};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// A coordinator with a full disk drops reports without a word.
const RESEND_AFTER: Duration = Duration::from_secs(10);
const REPORTS_PER_MESSAGE: usize = 500;
/// The spool is written anew once it has grown by this many reports.
const MOST_SPOOLED: usize = 10_000;

#[derive(Default)]
pub struct Reporter {
    pub ledger: Ledger,
    /// Why the worker takes no work.
    paused: Option<String>,
    has_stream: bool,
    has_connected: bool,
    /// Passes wait a moment, so that they share one commit.
    reports_due: Option<Now>,
    heartbeat_due: Now,
    /// When the coordinator was last known not to be sitting on reports.
    last_acknowledged: Now,
    uploading: BTreeMap<u64, RunReport>,
    spooled: usize,
    spool_shortened: Now,
}

impl Reporter {
    pub fn new(spooled: Vec<RunReport>) -> Self {
        Self { spooled: spooled.len(), ledger: Ledger::with_reports(spooled), ..Self::default() }
    }

    pub fn greet(&mut self, machine: &Machine, now: Now, actions: &mut Vec<Action>) {
        let (restarted, heartbeat) = (!self.has_connected, self.heartbeat());
        actions.push(Action::Send(Message::Hello { machine: machine.clone(), restarted, heartbeat }));
        (self.has_stream, self.heartbeat_due, self.last_acknowledged) = (true, now + HEARTBEAT_INTERVAL, now);
        self.ledger.send_again();
        self.hurry_reports();
    }

    pub fn connected(&mut self) {
        self.has_connected = true;
    }

    pub fn disconnected(&mut self) {
        self.has_stream = false;
    }

    pub fn set_paused(&mut self, paused: Option<String>) {
        if paused != self.paused {
            match &paused {
                Some(why) => tracing::info!("paused: {why}"),
                None => tracing::info!("working again"),
            }
            self.paused = paused;
            self.hurry_heartbeat();
        }
    }

    pub fn hurry_reports(&mut self) {
        self.reports_due = Some(Now::ZERO);
    }

    pub fn hurry_heartbeat(&mut self) {
        self.heartbeat_due = Now::ZERO;
    }

    fn heartbeat(&self) -> Heartbeat {
        Heartbeat { paused: self.paused.clone(), ..self.ledger.heartbeat() }
    }

    /// False if the run has been reported already, as when it was recalled.
    pub fn report(
        &mut self,
        ticket: &Ticket,
        ending: Ending,
        files: Option<Files>,
        now: Now,
        actions: &mut Vec<Action>,
    ) -> bool {
        if self.ledger.unacknowledged().next().is_none() {
            self.last_acknowledged = now;
        }
        let Some(report) = self.ledger.end(ticket.lease, ticket.run, ending) else { return false };
        actions.push(Action::Spool(report.clone(), files));
        self.spooled += 1;
        self.reports_due.get_or_insert(now + TICK);
        true
    }

    /// Gives the reports that the coordinator now has.
    pub fn acknowledged(&mut self, sequences: &[u64], now: Now, actions: &mut Vec<Action>) -> Vec<RunReport> {
        self.last_acknowledged = now;
        let reports = self.ledger.acknowledge(sequences);
        for report in &reports {
            if report.artifacts().is_empty() {
                self.settle(report);
            } else {
                self.uploading.insert(report.sequence, report.clone());
                actions.push(Action::Upload(report.clone()));
            }
        }
        reports
    }

    pub fn uploaded(&mut self, sequence: u64) {
        if let Some(report) = self.uploading.remove(&sequence) {
            self.settle(&report);
        }
    }

    fn settle(&mut self, report: &RunReport) {
        if self.ledger.settle(report) {
            self.hurry_heartbeat();
        }
    }

    pub fn poll(&mut self, now: Now, actions: &mut Vec<Action>) {
        let needed = || self.ledger.unacknowledged().chain(self.uploading.values());
        let can_be_emptied =
            self.spooled > 0 && needed().next().is_none() && now >= self.spool_shortened + TICK;
        if can_be_emptied || self.spooled >= MOST_SPOOLED {
            actions.push(Action::ShortenSpool(needed().cloned().collect()));
            (self.spooled, self.spool_shortened) = (0, now);
        }
        if !self.has_stream {
            return;
        }
        if now >= self.last_acknowledged + RESEND_AFTER {
            self.last_acknowledged = now;
            self.ledger.send_again();
            self.hurry_reports();
        }
        if self.reports_due.take_if(|due| now >= *due).is_some() {
            while self.ledger.has_unsent() {
                actions.push(Action::Send(Message::Reports(self.ledger.take_unsent(REPORTS_PER_MESSAGE))));
            }
        }
        if now >= self.heartbeat_due {
            self.heartbeat_due = now + HEARTBEAT_INTERVAL;
            actions.push(Action::Send(Message::Heartbeat(self.heartbeat())));
        }
    }

    pub fn next_poll(&self, now: Now) -> Now {
        match self.has_stream {
            true => self.reports_due.map_or(self.heartbeat_due, |due| due.min(self.heartbeat_due)),
            false => now + HEARTBEAT_INTERVAL,
        }
    }
}
