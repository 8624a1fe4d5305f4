//! Connects the core to the world: gives it events and the time, and performs its actions.
//!
//! This loop sends the heartbeats, so it touches no file and starts no process. It hands all such work to
//! a runtime of its own, whose threads may be stuck on a sick disk without silencing the worker.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jtfarm_bundle::remove_tree;
use jtfarm_model::{RunReport, WorkerFault};
use jtfarm_proto::{Connection, v1};
use jtfarm_worker_core::{Action, Assignment, Event, FetchFailure, Files, JobId, TaskId, Unusable, Worker};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::WorkerError;
use crate::conditions::Guards;
use crate::context::{Context, blocking};
use crate::execute::{self, Task};
use crate::fetch::fetch_job;
use crate::jobs::ReadyJob;
use crate::link::{self, Link};
use crate::requires;
use crate::spool::Spool;

const DISK_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// For JDKs that have been rebuilt, and for agent JVMs that are no longer needed.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const UPLOADS_AT_ONCE: usize = 2;
/// How long the last heartbeat and the last files get before the worker exits.
const WIND_UP: Duration = Duration::from_millis(250);

pub enum Input {
    Event(Event),
    /// A new stream to the coordinator.
    Stream(UnboundedSender<v1::WorkerMessage>),
    Prepared(JobId, Result<Arc<ReadyJob>, Unusable>),
}

impl From<Event> for Input {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

enum SpoolWork {
    Add(RunReport, Option<Files>),
    Shorten(Vec<RunReport>),
    /// It passes through here so that its files are in the spool by then.
    Upload(RunReport),
}

struct RunningTask {
    job: JobId,
    cancel: CancellationToken,
    /// Held until the next tasks have theirs, so that load has no gap between two runs.
    _conditions: Option<Arc<Guards>>,
}

pub struct Driver {
    connection: Connection,
    context: Arc<Context>,
    link: Link,
    inputs: UnboundedSender<Input>,
    spool: UnboundedSender<SpoolWork>,
    jobs: HashMap<JobId, Arc<ReadyJob>>,
    tasks: HashMap<TaskId, RunningTask>,
    abandon_fetch: CancellationToken,
    /// Held by whatever may evict bundles.
    evicting: Arc<Mutex<()>>,
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
}

impl Driver {
    pub async fn run(
        mut core: Worker,
        connection: Connection,
        context: Context,
        spool: Spool,
    ) -> Result<(), WorkerError> {
        let (started, drain) = (Instant::now(), context.drain.clone());
        let (mut driver, mut inbox) = Self::start(connection, context, spool)?;
        let link = link::stay_connected(driver.connection.clone(), driver.inputs.clone());
        tokio::pin!(link);
        let (mut checks, mut is_draining) = (tokio::time::interval(CHECK_INTERVAL), false);
        while !core.is_done() {
            let first = tokio::select! {
                refusal = &mut link => return Err(WorkerError::Refused(refusal)),
                input = inbox.recv() => input,
                () = tokio::time::sleep_until(started + core.next_poll()) => None,
                () = drain.cancelled(), if !is_draining => {
                    is_draining = true;
                    Some(Event::Drain.into())
                }
                _ = checks.tick() => {
                    driver.check_jdks();
                    driver.close_expired_agents();
                    None
                }
            };
            let mut ended = Vec::new();
            for input in first.into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())) {
                let event = driver.receive(input);
                if let Event::TaskEnded(id, _) = &event {
                    ended.extend(driver.tasks.remove(id));
                }
                core.handle(event, started.elapsed());
            }
            core.poll(started.elapsed()).into_iter().for_each(|action| driver.perform(action));
        }
        let context = driver.context.clone();
        let closing = driver.runtime().spawn(async move { context.idle_agents.close_all(&context).await });
        let _ = tokio::join!(closing, tokio::time::timeout(WIND_UP, &mut link));
        Ok(())
    }

    fn start(
        connection: Connection,
        context: Context,
        spool: Spool,
    ) -> std::io::Result<(Self, UnboundedReceiver<Input>)> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_name("jt-tasks").enable_all().build()?;
        let ((inputs, inbox), (spool_work, spool_inbox)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (context, (uploads, reports)) = (Arc::new(context), (connection.clone(), inputs.clone()));
        runtime.spawn_blocking(move || keep_spool(spool, spool_inbox, &uploads, &reports));
        runtime.spawn(watch_disk(context.clone(), inputs.clone()));
        let driver = Self {
            connection,
            link: Link::new(context.workspace.identity.clone()),
            context,
            inputs,
            spool: spool_work,
            jobs: HashMap::new(),
            tasks: HashMap::new(),
            abandon_fetch: CancellationToken::new(),
            evicting: Arc::default(),
            runtime: Some(runtime),
        };
        Ok((driver, inbox))
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is not being dropped")
    }

    /// Keeps what the core has no use for.
    fn receive(&mut self, input: Input) -> Event {
        match input {
            Input::Event(event) => event,
            Input::Stream(stream) => {
                self.link.use_stream(stream);
                Event::Connecting
            }
            Input::Prepared(id, ready) => {
                Event::Prepared(id, ready.map(|ready| drop(self.jobs.insert(id, ready))))
            }
        }
    }

    /// The core is always answered: if `work` panics, then by `broken` with the message.
    fn answer(
        &self,
        work: impl Future<Output = Input> + Send + 'static,
        broken: impl FnOnce(String) -> Input + Send + 'static,
    ) {
        let (runtime, inputs) = (self.runtime(), self.inputs.clone());
        let working = runtime.spawn(tracing::Instrument::in_current_span(work));
        runtime.spawn(
            async move { inputs.send(working.await.unwrap_or_else(|error| broken(error.to_string()))) },
        );
    }

    fn perform(&mut self, action: Action) {
        let context = self.context.clone();
        let fault = |panic: String| Unusable::from(WorkerFault::new(panic));
        match action {
            Action::Send(message) => self.link.send(message),
            Action::Fetch { id, job, keep } => {
                self.abandon_fetch = CancellationToken::new();
                let (connection, abandon, evicting) =
                    (self.connection.clone(), self.abandon_fetch.clone(), self.evicting.clone());
                let fetch = async move {
                    let _turn = evicting.lock().await;
                    let job = Arc::unwrap_or_clone(job);
                    Event::Fetched(id, fetch_job(&connection, &context.checkouts, job, keep, abandon).await)
                        .into()
                };
                self.answer(fetch, move |panic| {
                    Event::Fetched(id, Err(FetchFailure::Unusable(fault(panic)))).into()
                });
            }
            Action::AbandonFetch => self.abandon_fetch.cancel(),
            Action::TrimCaches { keep } => {
                let Ok(turn) = self.evicting.clone().try_lock_owned() else { return };
                self.in_background(move || {
                    context.make_room(&keep);
                    drop(turn);
                });
            }
            Action::Prepare { id, job } => {
                let prepare = move || ReadyJob::prepare(Arc::unwrap_or_clone(job), id.campaign, &context);
                let prepare = async move { Input::Prepared(id, blocking(prepare).await.map(Arc::new)) };
                self.answer(prepare, move |panic| Input::Prepared(id, Err(fault(panic))));
            }
            Action::LookUp(id, cells) => {
                let ready = self.jobs[&id].clone();
                let look_up = move || {
                    cells.iter().map(|cell| (cell.id, requires::look_up(&context, &ready, cell))).collect()
                };
                let look_up = async move { Event::LookedUp(id, blocking(look_up).await).into() };
                self.answer(look_up, move |panic| Input::Prepared(id, Err(fault(panic))));
            }
            Action::ForgetJob(id) => drop(self.jobs.remove(&id)),
            Action::Start(assignment) => self.start_task(assignment),
            Action::Cancel(id) => self.tasks.get(&id).into_iter().for_each(|task| task.cancel.cancel()),
            Action::Spool(report, files) => drop(self.spool.send(SpoolWork::Add(report, files))),
            Action::ShortenSpool(needed) => drop(self.spool.send(SpoolWork::Shorten(needed))),
            Action::Upload(report) => drop(self.spool.send(SpoolWork::Upload(report))),
        }
    }

    fn start_task(&mut self, assignment: Assignment) {
        let (id, job, way, cancel) =
            (assignment.id, assignment.job, assignment.way, CancellationToken::new());
        let ended = move |breakage: Option<String>| {
            Event::TaskEnded(id, breakage.map(|why| execute::host_fault("the worker failed", &why, way)))
                .into()
        };
        let conditions = self.context.conditions.apply(assignment.conditions).map(Arc::new);
        let _conditions = conditions.as_ref().ok().cloned();
        self.tasks.insert(id, RunningTask { job, cancel: cancel.clone(), _conditions });
        let conditions = match conditions {
            Ok(conditions) => conditions,
            Err(error) => return drop(self.inputs.send(ended(Some(error.to_string())))),
        };
        let ready = &self.jobs[&job];
        let ready = ready.without_jfr.as_ref().filter(|_| assignment.without_jfr).unwrap_or(ready).clone();
        let live = crate::live::LiveOutput::new(&self.link.output, &ready, &assignment);
        let (task, inputs) = (
            Task { context: self.context.clone(), ready, assignment, conditions, cancel, live },
            self.inputs.clone(),
        );
        let run = async move {
            task.live.clone().during(execute::execute(task, |event| drop(inputs.send(event.into())))).await;
            ended(None)
        };
        self.answer(run, move |panic| ended(Some(panic)));
    }

    fn in_background(&self, work: impl FnOnce() + Send + 'static) {
        self.runtime().spawn_blocking(work);
    }

    fn close_expired_agents(&self) {
        let (context, has_tasks) = (self.context.clone(), !self.tasks.is_empty());
        self.runtime().spawn(async move { context.idle_agents.close_expired(&context, has_tasks).await });
    }

    fn check_jdks(&self) {
        let running =
            self.tasks.values().filter_map(|task| Some((task.job, self.jobs.get(&task.job)?.clone())));
        let (jobs, inputs): (HashMap<_, _>, _) = (running.collect(), self.inputs.clone());
        self.in_background(move || {
            for (id, ready) in jobs {
                if let Err(changed) = ready.check_jdk() {
                    let _ = inputs.send(Input::Prepared(id, Err(changed.into())));
                }
            }
        });
    }
}

impl Drop for Driver {
    /// Dropping the tasks ends their keepers and removes their directories. A runtime cannot wait for that
    /// from within another, so a thread does.
    fn drop(&mut self) {
        self.spool = mpsc::unbounded_channel().0;
        let runtime = self.runtime.take();
        let _ =
            std::thread::spawn(move || runtime.map(|it| it.shutdown_timeout(Duration::from_secs(5)))).join();
    }
}

async fn watch_disk(context: Arc<Context>, inputs: UnboundedSender<Input>) {
    loop {
        let context = context.clone();
        let _ = inputs.send(Event::FreeDisk(blocking(move || context.workspace.free_bytes()).await).into());
        tokio::time::sleep(DISK_CHECK_INTERVAL).await;
    }
}

fn keep_spool(
    mut spool: Spool,
    mut work: UnboundedReceiver<SpoolWork>,
    connection: &Connection,
    inputs: &UnboundedSender<Input>,
) {
    let turns = Arc::new(Semaphore::new(UPLOADS_AT_ONCE));
    while let Some(work) = work.blocking_recv() {
        let written = match work {
            SpoolWork::Add(report, files) => spool.add(&report, files),
            SpoolWork::Shorten(needed) => spool.shorten(&needed),
            SpoolWork::Upload(report) => {
                let (connection, inputs, turns, files) =
                    (connection.clone(), inputs.clone(), turns.clone(), spool.files(&report));
                tokio::spawn(async move {
                    let _turn = turns.acquire().await;
                    crate::upload::upload(&connection, &report, &files).await;
                    blocking(move || remove_tree(&files)).await;
                    inputs.send(Event::Uploaded(report.sequence).into())
                });
                Ok(())
            }
        };
        if let Err(error) = written {
            tracing::warn!(%error, "cannot write the spool; reports are kept in memory");
        }
    }
}
