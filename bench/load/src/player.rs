//! One played worker. It keeps the real worker's ledger, and its rhythm of heartbeats and reconnections.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jtfarm_model::*;
use jtfarm_proto::v1::worker_message::Message;
use jtfarm_proto::{Connection, Wire, from_wire, v1};
use jtfarm_worker_core::Ledger;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use crate::Play;

const HEARTBEAT: Duration = Duration::from_secs(5);
const SLOTS: u32 = 4;

#[derive(Default)]
pub struct Counters {
    pub connected: AtomicU64,
    pub acknowledged: AtomicU64,
}

pub struct Player {
    machine: Machine,
    play: Arc<Play>,
    counters: Arc<Counters>,
    ledger: Ledger,
    waiting: VecDeque<(LeaseId, CampaignId, Run)>,
    random: SmallRng,
    has_connected: bool,
}

impl Player {
    pub fn new(number: u32, play: Arc<Play>, counters: Arc<Counters>) -> Self {
        let machine = Machine {
            name: format!("played-{number:05}"),
            platforms: vec![Platform::X86_64, Platform::X86_32, Platform::Aarch64],
            slots: SLOTS,
            cores: SLOTS,
            memory_bytes: 8 << 30,
            // As many as a server's processor has.
            cpu_features: (0..120).map(|feature| format!("flag{feature} ")).collect(),
            os: "Linux".to_owned(),
            ..Machine::default()
        };
        let (ledger, waiting) = Default::default();
        Self {
            machine,
            play,
            counters,
            ledger,
            waiting,
            random: SmallRng::seed_from_u64(number.into()),
            has_connected: false,
        }
    }

    pub async fn run(mut self, connection: Connection) {
        let mut delay = Duration::from_millis(50);
        loop {
            let mut is_connected = false;
            let _ = self.converse(&connection, &mut is_connected).await;
            if is_connected {
                self.counters.connected.fetch_sub(1, Relaxed);
                delay = Duration::from_millis(50);
            }
            sleep(delay.mul_f64(self.random.random_range(0.5..1.0))).await;
            delay = (delay * 2).min(Duration::from_secs(4));
        }
    }

    /// One cell in fifty fails a twentieth of its runs, and one in a thousand fails them all.
    fn execute(&mut self, campaign: CampaignId, run: Run) -> Ending {
        let lot = run.cell.0.wrapping_mul(2_654_435_761) >> 8;
        let fails = lot.is_multiple_of(1000) || lot.is_multiple_of(50) && self.random.random_bool(0.05);
        let evidence = fails.then(|| {
            let (id, title) =
                (format!("{:012x}", lot % 199), format!("AssertionError: made up, number {}", lot % 199));
            let signature = Signature {
                id,
                kind: FailureKind::Exception,
                lines: format!("{title}\n").repeat(12),
                title,
                version: 1,
                former: None,
            };
            Box::new(Evidence {
                status: "Failed.".to_owned(),
                signatures: vec![signature],
                ..Evidence::default()
            })
        });
        Ending::Ran(Execution {
            outcome: if fails { Outcome::Failed } else { Outcome::Passed },
            way: Way::Replay,
            duration: Duration::from_millis(self.random.random_range(500..1500)),
            seed: campaign.seed(run.ordinal),
            not_replayable: None,
            agents: Vec::new(),
            evidence,
        })
    }

    fn next_reports(&mut self) -> Vec<RunReport> {
        if self.play.discard {
            let ((lease, campaign), batch) = (Default::default(), self.play.batch);
            let report = |_| {
                let run = Run { cell: CellId(self.random.random_range(0..100_000)), ordinal: 1 };
                RunReport { sequence: 0, lease, campaign, run, ending: self.execute(campaign, run) }
            };
            return (0..batch).map(report).collect();
        }
        for _ in 0..self.play.batch {
            let Some((lease, campaign, run)) = self.waiting.pop_front() else { break };
            let ending = self.execute(campaign, run);
            self.ledger.end(lease, run, ending);
        }
        self.ledger.take_unsent(usize::MAX)
    }

    async fn converse(&mut self, connection: &Connection, is_connected: &mut bool) -> Result<(), Status> {
        let (sender, messages) = mpsc::unbounded_channel();
        let send = |message| drop(sender.send(v1::WorkerMessage { message: Some(message) }));
        send(Message::Hello(v1::Hello {
            machine: self.machine.clone().into_wire(),
            process: String::new(),
            identity: self.machine.name.clone(),
            restarted: !self.has_connected,
            heartbeat: self.ledger.heartbeat().into_wire(),
        }));
        let mut orders =
            connection.work().connect(UnboundedReceiverStream::new(messages)).await?.into_inner();
        (*is_connected, self.has_connected) = (true, true);
        self.counters.connected.fetch_add(1, Relaxed);
        self.ledger.send_again();

        let pause = Duration::from_millis(self.play.pause_millis);
        let mut heartbeat = std::pin::pin!(sleep(HEARTBEAT.mul_f64(self.random.random())));
        let (mut ready_at, mut is_awaiting) = (Instant::now() + pause.mul_f64(self.random.random()), false);
        loop {
            let has_work =
                !is_awaiting && (self.play.discard || !self.waiting.is_empty() || self.ledger.has_unsent());
            if has_work && ready_at <= Instant::now() {
                send(Message::Reports(v1::RunReports { reports: self.next_reports().into_wire() }));
                is_awaiting = true;
                continue;
            }
            let order = tokio::select! {
                order = orders.message() => order?.ok_or_else(|| Status::unavailable("the stream ended"))?,
                () = async { sleep_until(ready_at).await }, if has_work => continue,
                () = &mut heartbeat => {
                    heartbeat.as_mut().reset(Instant::now() + HEARTBEAT);
                    send(Message::Heartbeat(self.ledger.heartbeat().into_wire()));
                    continue;
                }
            };
            match from_wire(order)? {
                Order::Lease(lease) if self.ledger.accept(&lease) => {
                    self.waiting.extend(lease.runs.iter().map(|&run| (lease.id, lease.campaign, run)))
                }
                Order::Lease(_) => {}
                Order::Recall(recall) => {
                    self.ledger.recall(&recall);
                    self.waiting.retain(|&(lease, _, run)| self.ledger.is_open(lease, run));
                }
                Order::Acknowledge(Acknowledgement { sequences }) => {
                    let reports = self.ledger.acknowledge(&sequences);
                    let results = reports.iter().filter(|report| report.ending != Ending::Returned).count();
                    self.counters
                        .acknowledged
                        .fetch_add(if self.play.discard { sequences.len() } else { results } as u64, Relaxed);
                    if reports.iter().filter(|report| self.ledger.settle(report)).count() > 0 {
                        send(Message::Heartbeat(self.ledger.heartbeat().into_wire()));
                    }
                    (ready_at, is_awaiting) = (Instant::now() + pause, false);
                }
            }
        }
    }
}
