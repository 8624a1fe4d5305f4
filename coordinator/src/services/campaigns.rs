//! Submitting and controlling campaigns, and reading what came of them.

use jtfarm_model::{Campaign, CampaignId, Format, Mount, Plan, Role, Submission};
use jtfarm_proto::v1::campaigns_server::Campaigns;
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Malformed, Wire, from_wire, v1};
use jtfarm_report::hints::CoordinatorOption;
use jtfarm_report::history::History;
use jtfarm_scheduler::Control;
use tonic::{Request, Response, Status};

use super::{Failed, Parts, Reply, refused, store_status};
use crate::Coordinator;
use crate::access::Caller;
use crate::baselines::{self, NamedBaseline};
use crate::dispatcher::FarmState;
use crate::references::{self, Whose};
use crate::rendering::{self, Overrides, Topic};
use crate::reproduction::pinned_job;

const ROWS_PER_PART: usize = 500;

#[tonic::async_trait]
impl Campaigns for Coordinator {
    async fn submit(&self, request: Request<v1::Submission>) -> Reply<v1::Campaign> {
        let (caller, submission) = Caller::admit(request, &[Role::Operator])?;
        let mut submission: Submission = from_wire(submission)?;
        let mounts = submission.plan.mounts.clone();
        self.blocking(move |coordinator| coordinator.secure_bundles(&mounts)).await?;
        submission.plan.rules = match submission.plan.question {
            Some(_) => self.blocking(|coordinator| Ok(coordinator.store.rules()?)).await?,
            None => Vec::new(),
        };
        let (user, submission) = self
            .blocking(move |coordinator| {
                let user = caller.token.name;
                submission.settings.baseline =
                    baselines::stored_reference(&coordinator.store, &submission, &user)?;
                Ok((user, submission))
            })
            .await?;
        let id = CampaignId::random();
        tracing::info!(campaign = %id, user, "submitted");
        let submit = move |farm: &mut FarmState| {
            farm.require_disk()?;
            farm.scheduler.submit(id, user, submission, farm.now).map_err(refused)
        };
        self.dispatcher.ask(submit).await?;
        Ok(Response::new(self.stored(id).await?.into_wire()))
    }

    async fn control(&self, request: Request<v1::ControlRequest>) -> Reply<v1::Campaign> {
        let (caller, request) = Caller::admit(request, &[Role::Operator])?;
        let id = self.to_change(&caller, request.campaign, request.force).await?.id;
        let control = match request.action.ok_or(Malformed("action"))? {
            Action::Interrupt(()) => Control::Interrupt,
            Action::Cancel(()) => Control::Cancel { user: caller.token.name.clone() },
            Action::Extend(extension) => {
                self.blocking(move |coordinator| {
                    coordinator.secure_bundles(&coordinator.store.plan(id)?.mounts)
                })
                .await?;
                Control::Extend { more: from_wire(extension.more)?, tethered: extension.tethered }
            }
        };
        tracing::info!(campaign = %id, user = caller.token.name, ?control, "controlled");
        self.dispatcher.ask(move |farm| farm.require_disk().and_then(|()| farm.control(id, control))).await?;
        Ok(Response::new(self.stored(id).await?.into_wire()))
    }

    async fn delete(&self, request: Request<v1::ChangeRequest>) -> Reply<()> {
        let (caller, request) = Caller::admit(request, &[Role::Operator])?;
        let id = self.to_change(&caller, request.campaign, request.force).await?.id;
        let delete = move |farm: &mut FarmState| match farm.scheduler.campaign(id) {
            Some(_) => Err(Status::invalid_argument("the campaign is still running; cancel it first")),
            None => farm.store.delete(id).map_err(store_status),
        };
        self.dispatcher.ask(delete).await?;
        tracing::info!(campaign = %id, user = caller.token.name, "deleted");
        let free = |coordinator: &Self| {
            coordinator.store.finish_deletions()?;
            coordinator.sweep_bundles().map_err(|error| Status::internal(error.to_string()).into())
        };
        self.blocking(free).await.map(Response::new)
    }

    async fn regroup(&self, request: Request<v1::ChangeRequest>) -> Reply<v1::Regrouped> {
        let (caller, request) = Caller::admit(request, &[Role::Operator])?;
        let campaign = self.to_change(&caller, request.campaign, request.force).await?;
        if !campaign.is_at_rest() {
            return Err(Status::invalid_argument(
                "the campaign is still running; group its failures anew when it has ended",
            ));
        }
        let regroup = move |coordinator: &Self| {
            coordinator.require_disk()?;
            Ok(coordinator
                .store
                .regroup(campaign.id, |failure| crate::regroup::new_signature(&coordinator.store, failure))?)
        };
        Ok(Response::new(v1::Regrouped { changed: self.blocking(regroup).await? }))
    }

    async fn find_to_change(&self, request: Request<v1::ChangeRequest>) -> Reply<v1::Campaign> {
        let (caller, request) = Caller::admit(request, &[Role::Operator])?;
        Ok(Response::new(self.to_change(&caller, request.campaign, request.force).await?.into_wire()))
    }

    type ListStream = Parts<v1::Campaign>;

    async fn list(&self, request: Request<()>) -> Reply<Self::ListStream> {
        Caller::admit(request, &[Role::Viewer])?;
        self.streaming(|coordinator, sink| {
            coordinator
                .store
                .campaigns()?
                .into_iter()
                .try_for_each(|campaign| sink.send(campaign.into_wire()))
        })
    }

    async fn get(&self, request: Request<v1::CampaignReference>) -> Reply<v1::Campaign> {
        Ok(Response::new(self.viewed(request).await?.into_wire()))
    }

    async fn get_plan(&self, request: Request<v1::CampaignReference>) -> Reply<v1::Plan> {
        // A plan holds the values of the variables that `-e` names.
        let (caller, reference) = Caller::admit(request, &[Role::Operator])?;
        let id = self.to_read(&caller, reference.campaign).await?.id;
        self.blocking(move |coordinator| {
            Ok(Response::new(Plan::clone(&*coordinator.store.plan(id)?).into_wire()))
        })
        .await
    }

    async fn get_job(&self, request: Request<v1::RunReference>) -> Reply<v1::Job> {
        let (_, reference) = Caller::admit(request, &[Role::Operator])?;
        self.blocking(move |Self { store, .. }| {
            Ok(Response::new(pinned_job(store, &store.find_run(&reference.run)?.failure)?.into_wire()))
        })
        .await
    }

    type WatchStream = Parts<v1::WatchEvent>;

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        let role = if request.get_ref().hold { Role::Operator } else { Role::Viewer };
        let (caller, request) = Caller::admit(request, &[role])?;
        let campaign = if request.hold {
            self.to_change(&caller, request.campaign, request.force).await?
        } else {
            self.to_read(&caller, request.campaign).await?
        };
        self.follow(caller, campaign.id, request.hold && campaign.settings.tethered).await
    }

    type GetReportStream = Parts<v1::ReportPart>;

    async fn get_report(&self, request: Request<v1::CampaignReference>) -> Reply<Self::GetReportStream> {
        let id = self.viewed(request).await?.id;
        self.streaming(move |coordinator, sink| {
            let report = coordinator.store.report(id)?;
            sink.send(v1::ReportPart { campaign: report.campaign.into_wire(), ..Default::default() })?;
            in_parts(report.cells)
                .try_for_each(|cells| sink.send(v1::ReportPart { cells, ..Default::default() }))?;
            in_parts(report.signatures)
                .try_for_each(|signatures| sink.send(v1::ReportPart { signatures, ..Default::default() }))
        })
    }

    type RenderStream = Parts<v1::Rendered>;

    async fn render(&self, request: Request<v1::RenderRequest>) -> Reply<Self::RenderStream> {
        let (caller, request) = Caller::admit(request, &[Role::Viewer])?;
        let (campaign, format) = (self.to_read(&caller, request.campaign).await?, from_wire(request.format)?);
        // A viewer has no campaigns that a name could mean.
        let user = if caller.token.role == Role::Viewer { campaign.user.clone() } else { caller.token.name };
        let baseline =
            (!request.baseline.is_empty()).then_some(NamedBaseline { reference: request.baseline, user });
        let overrides = Overrides { baseline, tolerates_known: request.tolerates_known };
        // A client may know the farm by another address, as behind a tunnel. Other formats are for other people.
        let own_address = request.coordinator.filter(|_| format == Format::Text);
        let topic = match request.topic {
            None => Topic::Report { all: request.all },
            Some(v1::render_request::Topic::Runs(())) => Topic::Runs,
            Some(v1::render_request::Topic::Causes(())) => Topic::Causes,
            Some(v1::render_request::Topic::Cause(name)) => Topic::Cause(name),
        };
        self.streaming(move |coordinator, sink| {
            let mut reading = coordinator.read(&campaign, &topic, format, &overrides)?;
            if let Some(address) = own_address {
                reading.coordinator = CoordinatorOption::new(&address);
            }
            let report = &reading.report;
            let is_report = matches!(topic, Topic::Report { .. });
            sink.send(v1::Rendered {
                data: Vec::new(),
                conclusion: is_report.then(|| reading.conclusion().into_wire()),
                why_nothing_ran: jtfarm_report::formats::text::why_nothing_ran(report),
                baseline: reading.baseline().into_wire(),
            })?;
            sink.write(rendered, |out| rendering::render(&coordinator.store, &reading, &topic, format, out))
        })
    }

    type RenderHistoryStream = Parts<v1::Rendered>;

    async fn render_history(&self, request: Request<v1::HistoryRequest>) -> Reply<Self::RenderHistoryStream> {
        let (_, v1::HistoryRequest { topic, days, json }) = Caller::admit(request, &[Role::Viewer])?;
        self.streaming(move |Self { store, .. }, sink| {
            let history = match &topic {
                None => rendering::flakiest_tests(store, days.unwrap_or(rendering::FLAKY_DAYS))?,
                Some(v1::history_request::Topic::Test(test)) => {
                    match rendering::history_of_test(store, test, days)? {
                        History::Test(lines) if lines.is_empty() => {
                            return Err(Status::not_found(format!(
                                "no campaign that has stopped has run a test `{test}`"
                            ))
                            .into());
                        }
                        history => history,
                    }
                }
                Some(v1::history_request::Topic::Signatures(())) => {
                    History::of_signatures(rendering::signatures_seen(store, days)?)
                }
            };
            sink.write(rendered, |out| match json {
                true => Ok(jtfarm_report::formats::json::write(out, &history.json())?),
                false => Ok(std::io::Write::write_all(out, history.text().as_bytes())?),
            })
        })
    }

    type ListRunsStream = Parts<v1::RunRecords>;

    async fn list_runs(&self, request: Request<v1::CampaignReference>) -> Reply<Self::ListRunsStream> {
        let id = self.viewed(request).await?.id;
        self.streaming(move |coordinator, sink| {
            coordinator
                .store
                .runs(id)?
                .try_for_each(|runs| sink.send(v1::RunRecords { runs: runs?.into_wire() }))
        })
    }

    type ListFailuresStream = Parts<v1::FailureReport>;

    async fn list_failures(&self, request: Request<v1::FailuresRequest>) -> Reply<Self::ListFailuresStream> {
        let (caller, request) = Caller::admit(request, &[Role::Viewer])?;
        let id = self.to_read(&caller, request.campaign).await?.id;
        self.streaming(move |coordinator, sink| {
            coordinator
                .store
                .failures(id, &request.signatures)?
                .try_for_each(|failure| sink.send(failure?.into_wire()))
        })
    }

    async fn get_run(&self, request: Request<v1::RunReference>) -> Reply<v1::FailureReport> {
        let (_, reference) = Caller::admit(request, &[Role::Viewer])?;
        self.blocking(move |coordinator| {
            Ok(Response::new(coordinator.store.find_run(&reference.run)?.into_wire()))
        })
        .await
    }

    type GetArtifactStream = Parts<v1::ArtifactData>;

    async fn get_artifact(&self, request: Request<v1::ArtifactReference>) -> Reply<Self::GetArtifactStream> {
        let (_, reference) = Caller::admit(request, &[Role::Viewer])?;
        self.send_artifact(reference)
    }
}

impl Coordinator {
    async fn stored(&self, id: CampaignId) -> Result<Campaign, Status> {
        self.blocking(move |coordinator| Ok(coordinator.store.campaign(id)?)).await
    }

    async fn to_read(&self, caller: &Caller, reference: String) -> Result<Campaign, Status> {
        let user = caller.token.name.clone();
        self.blocking(move |it| Ok(references::find(&it.store, &reference, Whose::Preferably(&user))?)).await
    }

    /// Every call that changes a campaign finds it here.
    async fn to_change(&self, caller: &Caller, reference: String, force: bool) -> Result<Campaign, Status> {
        let user = caller.token.name.clone();
        let campaign =
            self.blocking(move |it| Ok(references::find(&it.store, &reference, Whose::Only(&user))?)).await?;
        if campaign.user != caller.token.name && !force {
            return Err(Status::failed_precondition(format!(
                "campaign {} is {}'s, and you are {}; add --force to change it all the same",
                jtfarm_report::campaign_name(&campaign),
                campaign.user,
                caller.token.name
            )));
        }
        Ok(campaign)
    }

    async fn viewed(&self, request: Request<v1::CampaignReference>) -> Result<Campaign, Status> {
        let (caller, reference) = Caller::admit(request, &[Role::Viewer])?;
        self.to_read(&caller, reference.campaign).await
    }

    /// Checks that the bundles are whole and safe, and puts them on disk for good.
    fn secure_bundles(&self, mounts: &[Mount]) -> Result<(), Failed> {
        let bundles: std::collections::HashSet<_> = mounts.iter().map(|mount| mount.bundle).collect();
        bundles.into_iter().try_for_each(|bundle| Ok(self.shelf.sync(&self.shelf.pieces_of(bundle)?)?))
    }
}

impl FarmState {
    pub fn control(&mut self, id: CampaignId, control: Control) -> Result<(), Status> {
        if self.scheduler.campaign(id).is_none() {
            self.scheduler.load(self.store.saved_campaign(id).map_err(store_status)?, self.now);
        }
        self.scheduler.control(id, control, self.now).map_err(refused)
    }
}

fn rendered(data: Vec<u8>) -> v1::Rendered {
    v1::Rendered { data, ..Default::default() }
}

fn in_parts<T: Wire<W>, W>(rows: Vec<T>) -> impl Iterator<Item = Vec<W>> {
    let mut rows = rows.into_iter().map(T::into_wire).peekable();
    std::iter::from_fn(move || rows.peek().is_some().then(|| rows.by_ref().take(ROWS_PER_PART).collect()))
}
