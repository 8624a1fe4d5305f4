//! The farm that a command talks to.

pub mod local;
pub mod logins;

use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result, anyhow, ensure};
use jtfarm_model::{Campaign, CampaignId, Role, Submission};
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Address, Connection, Wire, from_wire, v1};
use jtfarm_report::campaign_name;
use jtfarm_report::hints::CoordinatorOption;
use tonic::{Code, Status, Streaming};

use crate::arguments::Common;
use crate::view;

pub struct Farm {
    pub connection: Connection,
    pub data_dir: PathBuf,
    /// What the commands that are suggested need to reach it.
    pub option: CoordinatorOption,
    /// Keeps a local farm from exiting; `None` for a remote one.
    presence: Option<local::Presence>,
}

impl Common {
    pub fn data_dir(&self) -> Result<PathBuf> {
        let base = std::env::var_os("XDG_DATA_HOME").filter(|base| !base.is_empty()).map(PathBuf::from);
        let default =
            || Some(base.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("jtfarm"));
        let directory = self
            .data_dir
            .clone()
            .or_else(default)
            .context("there is no home directory; name a directory with --data-dir")?;
        Ok(std::path::absolute(directory)?)
    }

    pub fn remote(&self) -> Option<&str> {
        self.coordinator.as_deref().filter(|address| !address.is_empty())
    }

    /// `--coordinator` as it was given, reduced to an address. A join string in its place gives none.
    pub fn coordinator_option(&self) -> CoordinatorOption {
        match self.coordinator.as_deref() {
            None => CoordinatorOption::default(),
            Some("") => CoordinatorOption::new(""),
            Some(url) => logins::address(url).map(|it| CoordinatorOption::new(&it)).unwrap_or_default(),
        }
    }
}

impl Farm {
    /// The farm that `--coordinator` names, or else the local one, which is started if need be.
    pub async fn open(common: &Common) -> Result<Self> {
        if common.remote().is_some() {
            return Self::remote(common, Role::Operator);
        }
        let data_dir = common.data_dir()?;
        if common.coordinator.is_none() {
            note_shared_farms(&data_dir);
        }
        let presence = local::attend(&data_dir).await?;
        let (connection, option) = (connect(&presence.address())?, common.coordinator_option());
        Ok(Self { connection, data_dir, option, presence: Some(presence) })
    }

    /// The farm that `--coordinator` names, or else the only one that there is a login for.
    pub fn remote(common: &Common, role: Role) -> Result<Self> {
        let data_dir = common.data_dir()?;
        let join = logins::find(&data_dir, common.remote(), role)?;
        let option = CoordinatorOption::new(&join.address);
        Ok(Self { connection: connect(&Address::Remote(join))?, data_dir, option, presence: None })
    }

    pub fn is_local(&self) -> bool {
        self.presence.is_some()
    }

    pub async fn campaign(&self, reference: &str) -> Result<Campaign> {
        Ok(from_wire(self.connection.campaigns().get(refer(reference)).await?.into_inner())?)
    }

    /// The campaign that a command is about to change. Another user's needs `force`, or a yes at a terminal
    /// to a question that starts with `verb`.
    pub async fn target(&self, verb: &str, reference: &str, force: bool) -> Result<Target> {
        let find = async |force: bool| -> Result<Campaign, Status> {
            let request = v1::ChangeRequest { campaign: reference.to_owned(), force };
            Ok(from_wire(self.connection.campaigns().find_to_change(request).await?.into_inner())?)
        };
        match find(force).await {
            Err(refusal) if refusal.code() == Code::FailedPrecondition && view::can_ask() => {
                let campaign = find(true).await?;
                let question = format!("{verb} {}'s campaign {}?", campaign.user, campaign_name(&campaign));
                ensure!(view::ask(&question)?, "nothing was changed");
                Ok(Target { id: campaign.id, force: true })
            }
            found => Ok(Target { id: found?.id, force }),
        }
    }

    /// The farm must have the submission's files.
    pub async fn submit(&self, submission: Submission) -> Result<Campaign> {
        let request = Wire::<v1::Submission>::into_wire(submission);
        Ok(from_wire(self.connection.campaigns().submit(request).await?.into_inner())?)
    }

    pub async fn control(&self, target: &Target, action: Action) -> Result<Campaign> {
        let request =
            v1::ControlRequest { campaign: target.id.to_string(), force: target.force, action: Some(action) };
        Ok(from_wire(self.connection.campaigns().control(request).await?.into_inner())?)
    }
}

/// A campaign to change, and whether the user has agreed to that even if it is another's.
pub struct Target {
    pub id: CampaignId,
    pub force: bool,
}

impl Target {
    pub fn request(&self) -> v1::ChangeRequest {
        v1::ChangeRequest { campaign: self.id.to_string(), force: self.force }
    }
}

/// Someone who has logged in may well believe that commands now go to that farm. One command may open the
/// local farm twice, and says this once.
fn note_shared_farms(data_dir: &Path) {
    static NOTED: Once = Once::new();
    let options =
        logins::farms_of_user(data_dir).into_iter().filter_map(|it| CoordinatorOption::new(&it).words());
    let options = itertools::join(options, " or ");
    if !options.is_empty() {
        NOTED.call_once(|| view::note(&format!("This is the local farm. For a shared one, add {options}")));
    }
}

pub fn connect(address: &Address) -> Result<Connection> {
    Connection::to(address).map_err(|error| anyhow!("the farm's address cannot be used: {error}"))
}

pub fn refer(campaign: &str) -> v1::CampaignReference {
    v1::CampaignReference { campaign: campaign.to_owned() }
}

pub async fn collect<T: Wire<W>, W>(stream: tonic::Response<Streaming<W>>) -> Result<Vec<T>> {
    let (mut stream, mut all) = (stream.into_inner(), Vec::new());
    while let Some(message) = stream.message().await? {
        all.push(from_wire(message)?);
    }
    Ok(all)
}
