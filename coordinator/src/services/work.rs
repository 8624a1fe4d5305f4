//! Workers' streams, and the artifacts that they send.

use jtfarm_model::{Ending, Execution, MAX_SLOTS, Machine, Role, RunReport};
use jtfarm_proto::v1::work_server::Work;
use jtfarm_proto::v1::worker_message::Message;
use jtfarm_proto::{Malformed, from_wire, v1};
use jtfarm_scheduler::Hello;
use jtfarm_store::Upload;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use super::{Reply, worker_refused};
use crate::Coordinator;
use crate::access::Caller;
use crate::dispatcher::FarmState;
use crate::sessions::Session;

#[tonic::async_trait]
impl Work for Coordinator {
    type ConnectStream = UnboundedReceiverStream<Result<v1::Order, Status>>;

    async fn connect(&self, request: Request<Streaming<v1::WorkerMessage>>) -> Reply<Self::ConnectStream> {
        let (caller, mut messages) = Caller::admit(request, &[Role::Worker])?;
        let Some(Message::Hello(hello)) = messages.message().await?.and_then(|message| message.message)
        else {
            return Err(Malformed("Hello").into());
        };
        let machine: Machine = from_wire(hello.machine)?;
        let name = machine.name.clone();
        if name.is_empty()
            || name.len() > 255
            || name.contains(char::is_control)
            || machine.slots.max(machine.most_slots) > MAX_SLOTS
        {
            return Err(Status::invalid_argument(format!(
                "a worker needs a name of 1 to 255 printable characters, and at most {MAX_SLOTS} slots"
            )));
        }
        let (orders, stream) = mpsc::unbounded_channel();
        let session = Session {
            id: Uuid::new_v4(),
            identity: hello.identity,
            process: hello.process,
            token: caller.token.name,
            orders,
            last_heard: Default::default(),
            rivals: Vec::new(),
        };
        let id = session.id;
        let hello = Hello {
            machine,
            owner: session.token.clone(),
            restarted: hello.restarted,
            heartbeat: from_wire(hello.heartbeat)?,
        };
        self.dispatcher.ask(move |farm| farm.welcome(hello, session)).await?;

        let coordinator = self.clone();
        tokio::spawn(async move {
            let ended = coordinator.listen(&name, id, messages).await.err().unwrap_or_else(|| Status::ok(""));
            tracing::info!(worker = name, reason = ended.message(), "disconnected");
            coordinator.dispatcher.tell(move |farm| {
                if farm.is_current(&name, id) {
                    farm.hang_up(&name, ended);
                }
            });
        });
        Ok(Response::new(UnboundedReceiverStream::new(stream)))
    }

    async fn put_artifact(&self, request: Request<v1::ArtifactPiece>) -> Reply<v1::ArtifactProgress> {
        let (_, piece) = Caller::admit(request, &[Role::Worker])?;
        let (campaign, digest) = (from_wire(piece.campaign)?, from_wire(piece.digest)?);
        let receive = move |coordinator: &Self| {
            coordinator.require_disk()?;
            let received = coordinator.store.receive_artifact(campaign, digest, piece.offset, &piece.data);
            Ok(received.inspect_err(|error| tracing::warn!(%campaign, %error, "cannot store an artifact"))?)
        };
        let offset = match self.blocking(receive).await? {
            Upload::Done => None,
            Upload::From(offset) => Some(offset),
        };
        Ok(Response::new(v1::ArtifactProgress { offset }))
    }
}

impl Coordinator {
    /// One message at a time, so that a worker cannot get ahead of the disk.
    async fn listen(
        &self,
        name: &str,
        session: Uuid,
        mut messages: Streaming<v1::WorkerMessage>,
    ) -> Result<(), Status> {
        while let Some(message) = messages.message().await? {
            let name = name.to_owned();
            let replaced = || Status::aborted("another connection has taken this one's place");
            match message.message {
                Some(Message::Heartbeat(heartbeat)) => {
                    let heartbeat = from_wire(heartbeat)?;
                    let beat = move |farm: &mut FarmState| {
                        farm.is_current(&name, session)
                            .then(|| farm.scheduler.heartbeat(&name, heartbeat, farm.now))
                            .ok_or_else(replaced)
                    };
                    self.dispatcher.ask(beat).await?;
                }
                Some(Message::Reports(reports)) => {
                    let reports: Vec<RunReport> = from_wire(reports.reports)?;
                    let is_too_large = |report: &RunReport| matches!(&report.ending, Ending::Ran(Execution { evidence: Some(evidence), .. }) if !evidence.is_within_limits());
                    if reports.iter().any(is_too_large) {
                        return Err(Status::invalid_argument("a run's evidence is over the limits"));
                    }
                    let report = move |farm: &mut FarmState| {
                        // What is not acknowledged now stays with the worker, which sends it again.
                        if farm.is_current(&name, session) && farm.disk_notice.is_none() {
                            farm.scheduler.report(&name, reports, farm.now);
                        }
                        Ok(())
                    };
                    self.dispatcher.ask(report).await?;
                }
                Some(Message::Output(output)) => self.dispatcher.outputs.publish(from_wire(output)?),
                _ => return Err(Malformed("WorkerMessage").into()),
            }
        }
        Ok(())
    }
}

impl FarmState {
    fn welcome(&mut self, hello: Hello, session: Session) -> Result<(), Status> {
        let name = hello.machine.name.clone();
        if let Some(present) = self.sessions.get_mut(&name) {
            present.yield_to(&session, &name, self.now)?;
        }
        self.scheduler.connect(hello, self.now).map_err(worker_refused)?;
        tracing::info!(worker = name, token = session.token, "connected");
        self.sessions.insert(name, Session { last_heard: self.now, ..session });
        Ok(())
    }

    /// Whether this is still the worker's session. If so, the worker has just been heard.
    fn is_current(&mut self, worker: &str, session: Uuid) -> bool {
        let current = self.sessions.get_mut(worker).filter(|current| current.id == session);
        current.map(|current| current.last_heard = self.now).is_some()
    }
}
