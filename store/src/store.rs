//! All that the coordinator can ask of the store. Each method passes on to the part whose job it is.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use jtfarm_model::*;

use crate::artifacts::{Artifacts, Inventory};
use crate::automatic_backups::AutomaticBackups;
use crate::campaigns::Campaigns;
use crate::database::{Database, Writes};
use crate::directory::{self, Directory};
use crate::failures::Failures;
use crate::rules::Rules;
use crate::tables::{FILES, OUTBOX, SIGNATURES, WORKERS};
use crate::tokens::Tokens;
use crate::{
    ArtifactReader, DamagedFile, Event, Result, Retention, StoreError, Stored, Upload, backup, blocks,
    commit, evidence, history, reports,
};

pub struct Store {
    database: Arc<Database>,
    campaigns: Campaigns,
    artifacts: Artifacts,
    tokens: Tokens,
    rules: Rules,
    backups: AutomaticBackups,
    /// This is last, so that its lock outlasts the databases.
    directory: Directory,
}

/// The store as a whole.
impl Store {
    /// Fails with [`StoreError::NeedsRepair`], and changes nothing, if any of the results is missing.
    pub fn open(path: &Path, retention: Retention) -> Result<Self> {
        let directory = Directory::lock(path)?;
        let database = Arc::new(directory.open_results()?);
        let store = Self {
            campaigns: Campaigns::open(database.clone())?,
            artifacts: Artifacts::open(path, database.clone(), retention)?,
            tokens: Tokens::open(database.clone(), directory.join(directory::TOKENS))?,
            rules: Rules::new(database.clone()),
            backups: AutomaticBackups::open(path)?,
            database,
            directory,
        };
        store.finish_deletions()?;
        Ok(store)
    }

    /// Whether a farm has ever been opened in the directory.
    pub fn exists(path: &Path) -> bool {
        [directory::RESULTS, directory::LAST_COMMIT].iter().any(|name| path.join(name).exists())
    }

    /// The disk that results take. Artifacts are apart from them.
    pub fn result_bytes(&self) -> Result<u64> {
        self.database.bytes_on_disk()
    }

    /// The space left on the data directory's file system.
    pub fn free_bytes(&self) -> Result<u64> {
        Ok(jtfarm_bundle::free_bytes(&self.directory.path)?)
    }

    /// Passes the results of one instant and their artifacts to `write`, in named parts, while commits go
    /// on. The files that are left out for being damaged are returned.
    pub fn export(&self, write: impl FnMut(&str, &[u8]) -> io::Result<()>) -> Result<Vec<DamagedFile>> {
        backup::export(&self.campaigns, &self.artifacts, write)
    }

    pub fn is_automatic_backup_due(&self, is_busy: bool) -> Result<bool> {
        self.backups.is_due(&self.database, is_busy)
    }

    pub fn take_automatic_backup(&self) -> Result<()> {
        self.backups.take(&self.database)
    }

    /// Reads the results, the automatic backups and every artifact, and says what is damaged.
    pub fn verify(&self) -> Result<Vec<String>> {
        let results =
            self.database.verify().map_err(|error| error.in_file(&self.directory.join(directory::RESULTS)));
        if let Err(damage) = results {
            return Ok(vec![damage.to_string()]);
        }
        let damaged = self.backups.damaged()?.into_iter();
        let mut found: Vec<_> =
            damaged.map(|(_, why)| format!("an automatic backup is damaged: {why}")).collect();
        let _kept = self.artifacts.keep_volumes();
        for campaign in self.campaigns()? {
            found.extend(
                Inventory::take(&self.artifacts, campaign.id)?
                    .damaged_files()?
                    .iter()
                    .map(ToString::to_string),
            );
        }
        Ok(found)
    }

    /// The farm's own copy of a small file, such as its certificate.
    pub fn file_copy(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.database.get(&FILES.at(name.to_owned()))
    }

    pub fn keep_file_copy(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.database.commit(Writes::of(FILES.at(name.to_owned()), &content))
    }
}

/// The scheduler's state.
impl Store {
    /// Gives the evidence that is new with this commit.
    pub fn commit(&self, changes: Vec<Change>) -> Result<Vec<Stored>> {
        self.commit_with_events(changes, |_| Ok(Vec::new()))
    }

    /// `events` is shown the new evidence, and what it returns is put in the outbox by the same commit.
    /// It may read plans, but no results.
    pub fn commit_with_events(
        &self,
        changes: Vec<Change>,
        events: impl FnOnce(&[Stored]) -> Result<Vec<String>>,
    ) -> Result<Vec<Stored>> {
        commit::commit(&self.campaigns, &self.artifacts, changes, events)
    }

    /// The oldest event in the outbox, with its number.
    pub fn next_event(&self) -> Result<Option<(u64, Event)>> {
        self.database.scan(OUTBOX.all()).next().transpose()
    }

    pub fn remove_event(&self, number: u64) -> Result<()> {
        self.database.commit(Writes::removal(OUTBOX.at(number)))
    }

    pub fn saved(&self) -> Result<Saved> {
        self.campaigns.saved()
    }

    pub fn saved_campaign(&self, id: CampaignId) -> Result<SavedCampaign> {
        self.campaigns.saved_campaign(id)
    }

    pub fn workers(&self) -> Result<Vec<WorkerRecord>> {
        self.database.values(WORKERS.all()).collect()
    }
}

/// Campaigns and their results.
impl Store {
    /// The newest first.
    pub fn campaigns(&self) -> Result<Vec<Campaign>> {
        self.campaigns.all()
    }

    /// The campaigns that were submitted since then, the newest first.
    pub fn campaigns_since(&self, since: SystemTime) -> Result<Vec<Arc<Campaign>>> {
        Ok(self.campaigns()?.into_iter().take_while(|it| it.submitted >= since).map(Arc::new).collect())
    }

    pub fn campaign(&self, id: CampaignId) -> Result<Campaign> {
        self.campaigns.get(id)
    }

    pub fn plan(&self, id: CampaignId) -> Result<Arc<Plan>> {
        self.campaigns.plan(id)
    }

    /// The campaign is gone when this returns; [`Store::finish_deletions`] frees its space.
    pub fn delete(&self, id: CampaignId) -> Result<()> {
        self.campaigns.delete(id)
    }

    pub fn finish_deletions(&self) -> Result<()> {
        self.campaigns.finish_deletions(&self.artifacts)
    }

    pub fn report(&self, id: CampaignId) -> Result<Report> {
        reports::of_campaign(&self.campaigns, id, &self.rules()?)
    }

    /// One cell, and its causes with their runs in it. This takes no longer in a large campaign.
    pub fn report_on_cell(&self, id: CampaignId, cell: CellId) -> Result<(CellReport, Vec<SignatureReport>)> {
        reports::of_cell(&self.campaigns, id, cell, &self.rules()?)
    }

    /// Every run that was reported under a live lease, a row at a time: by blocks of cells, and in each as they came.
    pub fn runs(&self, campaign: CampaignId) -> Result<impl Iterator<Item = Result<Vec<RunRecord>>>> {
        drop(self.campaigns.folded(campaign)?);
        Ok(blocks::runs(&self.database, campaign))
    }

    /// A cell's runs, the newest first.
    pub fn runs_of_cell(
        &self,
        campaign: CampaignId,
        cell: CellId,
    ) -> Result<impl Iterator<Item = Result<RunRecord>>> {
        drop(self.campaigns.folded(campaign)?);
        Ok(blocks::runs_of_cell(&self.database, campaign, cell))
    }

    pub fn has_evidence(&self, id: CampaignId) -> Result<bool> {
        Ok(self.database.keys(SIGNATURES.under(id)).next().transpose()?.is_some())
    }

    /// The runs with evidence, by cell and ordinal. If `signatures` are given, only those with one of them.
    pub fn failures(
        &self,
        id: CampaignId,
        signatures: &[String],
    ) -> Result<impl Iterator<Item = Result<FailureReport>> + use<'_>> {
        Failures { campaigns: &self.campaigns, artifacts: &self.artifacts }.of_campaign(id, signatures)
    }

    /// By the start of its id.
    pub fn find_run(&self, reference: &str) -> Result<FailureReport> {
        Failures { campaigns: &self.campaigns, artifacts: &self.artifacts }.find(reference)
    }

    /// Gives each failure the cause that `diagnose` finds for it, and says how many changed.
    pub fn regroup(
        &self,
        campaign: CampaignId,
        diagnose: impl Fn(&Failure) -> Option<Signature>,
    ) -> Result<u64> {
        evidence::regroup(&self.campaigns, campaign, diagnose)
    }

    /// The cells of a campaign that has come to rest, of the tests that `wanted` accepts. With a `test`,
    /// only tests of the same short name are offered to it.
    pub fn past_cells(
        &self,
        campaign: &Arc<Campaign>,
        test: Option<&str>,
        wanted: impl FnMut(&str, &[(CellId, u32, Tally)]) -> bool,
    ) -> Result<Vec<PastCell>> {
        history::past_cells(&self.database, campaign, test, wanted)
    }

    /// Every signature that a stored campaign has, with each campaign that has it, the oldest first.
    pub fn sightings(&self) -> Result<Vec<(Signature, Vec<Sighting>)>> {
        history::sightings(&self.campaigns, &self.rules()?)
    }
}

/// Files kept from runs.
impl Store {
    /// Takes one piece of a file. A piece that does not go on where the last ended is passed over.
    pub fn receive_artifact(
        &self,
        campaign: CampaignId,
        digest: Digest,
        offset: u64,
        bytes: &[u8],
    ) -> Result<Upload> {
        self.artifacts.receive(campaign, digest, offset, bytes)
    }

    pub fn artifact_reader(&self, campaign: CampaignId, digest: Digest) -> Result<ArtifactReader> {
        self.artifacts.reader(campaign, digest)
    }

    /// Passes at most `limit` bytes of the file to `into`.
    pub fn read_artifact(
        &self,
        campaign: CampaignId,
        digest: Digest,
        limit: u64,
        into: &mut impl Write,
    ) -> Result<()> {
        Ok(io::copy(&mut self.artifact_reader(campaign, digest)?.take(limit), into).map(drop)?)
    }

    /// At most `limit` bytes of a file, as text. `None` if it is not kept, or if it is damaged, which is logged.
    pub fn artifact_text(&self, campaign: CampaignId, artifact: &Artifact, limit: u64) -> Option<String> {
        let mut bytes = Vec::new();
        let read = self.read_artifact(campaign, artifact.digest?, limit, &mut bytes);
        if let Err(error @ StoreError::Damaged(_)) = &read {
            tracing::warn!(%campaign, file = artifact.name, "{error}");
        }
        read.ok().map(|()| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The disk that volumes and unfinished uploads take.
    pub fn volume_bytes(&self) -> Result<u64> {
        self.artifacts.used_bytes()
    }

    /// Removes abandoned uploads, and the volumes that [`Retention`] no longer allows.
    pub fn expire_artifacts(&self) -> Result<()> {
        self.artifacts.expire()
    }

    /// Marks each damaged artifact as not kept, and removes each damaged automatic backup. Nothing else may
    /// use the store meanwhile.
    pub fn give_up_damaged_files(&mut self) -> Result<Vec<DamagedFile>> {
        self.backups.damaged()?.into_iter().try_for_each(|(path, _)| std::fs::remove_file(path))?;
        let mut lost = Vec::new();
        for campaign in self.campaigns()? {
            let inventory = Inventory::take(&self.artifacts, campaign.id)?;
            let damaged = inventory.damaged_files()?;
            if !damaged.is_empty() {
                self.database.commit(inventory.rows())?;
            }
            lost.extend(damaged);
        }
        Ok(lost)
    }
}

/// Rules and tokens.
impl Store {
    /// By name.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        self.rules.all()
    }

    /// Adds to the rule of that name, if there is one.
    pub fn add_rule(&self, added: Rule) -> Result<Rule> {
        self.rules.add(added, &self.campaigns.all()?)
    }

    pub fn remove_rule(&self, name: &str) -> Result<()> {
        self.rules.remove(name)
    }

    pub fn add_token(&self, token: &Token, secret: &str) -> Result<()> {
        self.tokens.add(token, secret)
    }

    /// `None` for a secret that is unknown or revoked.
    pub fn token(&self, secret: &str) -> Result<Option<Token>> {
        self.tokens.find(secret)
    }

    /// The oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.tokens.all()
    }

    pub fn revoke_token(&self, name: &str) -> Result<()> {
        self.tokens.revoke(name)
    }
}
