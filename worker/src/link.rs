//! The stream to the coordinator, opened again whenever it breaks.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use jtfarm_model::RunOutput;
use jtfarm_proto::v1::worker_message::Message as WireMessage;
use jtfarm_proto::{Connection, Wire, describe, from_wire, is_refusal, v1};
use jtfarm_worker_core::{Event, Message};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;
use uuid::Uuid;

use crate::driver::Input;

/// The jitter keeps a farm's workers from all coming back at once.
const DELAYS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_secs(2))
    .with_jitter()
    .without_max_times();

/// Live output shares the stream with heartbeats, which must never queue for long behind it.
const OUTPUT_BYTES_PER_SECOND: f64 = (1 << 20) as f64;
const OUTPUT_BURST: Duration = Duration::from_secs(8);

type Stream = UnboundedSender<v1::WorkerMessage>;

/// The sending half of the stream.
pub struct Link {
    stream: Option<Stream>,
    pub output: OutputSender,
    /// The worker's directory, and this process.
    identity: String,
    process: Uuid,
}

impl Link {
    pub fn new(identity: String) -> Self {
        Self { stream: None, output: OutputSender::default(), identity, process: Uuid::new_v4() }
    }

    pub fn use_stream(&mut self, stream: Stream) {
        self.output.state().stream = Some(stream.clone());
        self.stream = Some(stream);
    }

    /// What cannot be sent now is said again on the next stream.
    pub fn send(&self, message: Message) {
        let message = match message {
            Message::Hello { machine, restarted, heartbeat } => WireMessage::Hello(v1::Hello {
                machine: machine.into_wire(),
                identity: self.identity.clone(),
                process: self.process.to_string(),
                restarted,
                heartbeat: heartbeat.into_wire(),
            }),
            Message::Heartbeat(heartbeat) => WireMessage::Heartbeat(heartbeat.into_wire()),
            Message::Reports(reports) => {
                WireMessage::Reports(v1::RunReports { reports: reports.into_wire() })
            }
        };
        if let Some(stream) = &self.stream {
            let _ = stream.send(v1::WorkerMessage { message: Some(message) });
        }
    }
}

/// Lets tasks put live output on the stream. What cannot be sent now is lost.
#[derive(Clone, Default)]
pub struct OutputSender(Arc<Mutex<OutputState>>);

#[derive(Default)]
struct OutputState {
    stream: Option<Stream>,
    /// When all that has been afforded would be across, at the allowed rate.
    busy_until: Option<Instant>,
}

impl OutputSender {
    fn state(&self) -> MutexGuard<'_, OutputState> {
        self.0.lock().expect("no holder of the lock panics")
    }

    /// Counts the bytes towards the worker's rate, unless they would be over it.
    pub fn can_afford(&self, bytes: usize) -> bool {
        let (mut state, now) = (self.state(), Instant::now());
        let start = state.busy_until.unwrap_or(now).max(now);
        let end = start + Duration::from_secs_f64(bytes as f64 / OUTPUT_BYTES_PER_SECOND);
        let is_affordable = end <= now + OUTPUT_BURST;
        if is_affordable {
            state.busy_until = Some(end);
        }
        is_affordable
    }

    pub fn send(&self, output: RunOutput) {
        if let Some(stream) = &self.state().stream {
            let _ = stream.send(v1::WorkerMessage { message: Some(WireMessage::Output(output.into_wire())) });
        }
    }
}

/// Returns only when the coordinator refuses this worker, with its reason.
pub async fn stay_connected(connection: Connection, inputs: UnboundedSender<Input>) -> String {
    let mut delays = None;
    loop {
        let ended = converse(&connection, &inputs, || delays = None).await;
        let status = ended.err().unwrap_or_else(|| Status::unavailable("the stream ended"));
        let _ = inputs.send(Event::Disconnected.into());
        if is_refusal(&status) {
            return describe(&status);
        }
        let delays = delays.get_or_insert_with(|| {
            tracing::warn!(error = describe(&status), "not connected; will keep trying");
            DELAYS.build()
        });
        tokio::time::sleep(delays.next().expect("the delays never end")).await;
    }
}

async fn converse(
    connection: &Connection,
    inputs: &UnboundedSender<Input>,
    on_connect: impl FnOnce(),
) -> Result<(), Status> {
    let (sender, messages) = mpsc::unbounded_channel::<v1::WorkerMessage>();
    let _ = inputs.send(Input::Stream(sender));
    let mut orders = connection.work().connect(UnboundedReceiverStream::new(messages)).await?.into_inner();
    tracing::info!("connected");
    on_connect();
    let _ = inputs.send(Event::Connected.into());
    while let Some(order) = orders.message().await? {
        let _ = inputs.send(Event::Order(from_wire(order)?).into());
    }
    Ok(())
}
