//! Results across campaigns. Each campaign's counts are filed by test when it comes to rest.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::{Either, Itertools};
use jtfarm_model::{
    Campaign, CampaignId, Cell, CellId, CellLabel, Digest, PastCell, Rule, Rules, SetupLabel, Sighting,
    Signature, Tally, test_stem,
};

use crate::campaigns::Campaigns;
use crate::database::{Database, Writes};
use crate::evidence::SeenSignature;
use crate::rows::{self, FromRow, ToRow};
use crate::tables::{HISTORY, SETUP_LABELS, SIGNATURES, UNFILED};
use crate::{Result, blocks};

/// By the test's short name, so that any way of naming a test leads to the same one.
fn bucket_of(test: &str) -> u8 {
    Digest::of(test_stem(test).as_bytes()).0.as_bytes()[0]
}

/// Files the campaigns that have come to rest. The journal must have been folded.
pub fn file(campaigns: &Campaigns) -> Result<()> {
    let mut writes = Writes::default();
    for id in campaigns.database.keys(UNFILED.all()) {
        let id = id?;
        file_one(campaigns, id, &mut writes)?;
        writes.remove(UNFILED.at(id));
    }
    campaigns.database.apply(writes)
}

fn file_one(campaigns: &Campaigns, id: CampaignId, writes: &mut Writes) -> Result<()> {
    let plan = campaigns.plan(id)?;
    let (mut cells, mut tests) = (plan.cells(), HashMap::<&str, Vec<_>>::new());
    for row in blocks::cells(&campaigns.database, id) {
        let row = row?;
        let state = blocks::counts(&row)?;
        // A failure that was provoked says nothing of how often the test fails.
        let is_plain = |cell: &Cell| {
            let options = &plan.setup(*cell).options;
            options.disturbances.is_empty() && options.after.is_empty()
        };
        if let Some(cell) =
            cells.find(|cell| cell.id.0 == row.id).filter(|it| state.used() > 0 && is_plain(it))
        {
            let past = rows::PastCell { cell: row.id, setup: cell.setup, tally: state.counted().to_row() };
            tests.entry(&plan.test(cell).name).or_default().push(past);
        }
    }
    let mut buckets = BTreeMap::<u8, rows::History>::new();
    for (test, cells) in tests.into_iter().sorted_unstable_by_key(|&(test, _)| test) {
        buckets
            .entry(bucket_of(test))
            .or_default()
            .tests
            .push(rows::PastTest { name: test.to_owned(), cells });
    }
    buckets.into_iter().for_each(|(bucket, history)| writes.put(HISTORY.at((id, bucket)), &history));
    let labels = plan.setups.iter().map(|setup| SetupLabel::of(&plan, setup).to_row()).collect();
    writes.put(SETUP_LABELS.at(id), &rows::SetupLabels { labels });
    Ok(())
}

pub fn past_cells(
    database: &Database,
    campaign: &Arc<Campaign>,
    test: Option<&str>,
    mut wanted: impl FnMut(&str, &[(CellId, u32, Tally)]) -> bool,
) -> Result<Vec<PastCell>> {
    let id = campaign.id;
    let buckets = match test {
        Some(test) => Either::Left(database.get(&HISTORY.at((id, bucket_of(test)))).transpose().into_iter()),
        None => Either::Right(database.values(HISTORY.under(id))),
    };
    let (mut found, mut setups, mut cells) = (Vec::new(), Vec::<Arc<SetupLabel>>::new(), Vec::new());
    for test in buckets.map_ok(|bucket| bucket.tests).flatten_ok() {
        let test = test?;
        cells.clear();
        for rows::PastCell { cell, setup, tally } in test.cells {
            cells.push((CellId(cell), setup, Tally::from_row(tally)?));
        }
        if !wanted(&test.name, &cells) {
            continue;
        }
        if setups.is_empty() {
            setups = Vec::from_row(database.get(&SETUP_LABELS.at(id))?.unwrap_or_default().labels)?;
        }
        found.extend(cells.iter().filter_map(|&(cell, setup, tally)| {
            let label = CellLabel { test: test.name.clone(), setup: setups.get(setup as usize)?.clone() };
            Some(PastCell { campaign: campaign.clone(), cell, label, tally })
        }));
    }
    Ok(found)
}

pub fn sightings(campaigns: &Campaigns, rules: &[Rule]) -> Result<Vec<(Signature, Vec<Sighting>)>> {
    let mut by_key: BTreeMap<String, (Signature, Vec<Sighting>)> = BTreeMap::new();
    let all = campaigns.all()?;
    for campaign in all.iter().rev() {
        for row in campaigns.database.values(SIGNATURES.under(campaign.id)) {
            let SeenSignature { signature, seen, first, last, .. } = row?;
            let sighting = Sighting { campaign: campaign.id, runs: seen, first, last };
            by_key.entry(signature.counting_key()).or_insert((signature, Vec::new())).1.push(sighting);
        }
    }
    Rules::new(rules).assign(&mut by_key.values_mut().map(|(signature, _)| signature).collect_vec());

    let ages: HashMap<CampaignId, usize> = all.iter().rev().map(|it| it.id).zip(0..).collect();
    let mut by_id: BTreeMap<String, (Signature, Vec<Sighting>)> = BTreeMap::new();
    for (signature, sightings) in by_key.into_values() {
        by_id.entry(signature.id.clone()).or_insert((signature, Vec::new())).1.extend(sightings);
    }
    let one_for_each_campaign = |sightings: Vec<Sighting>| {
        let sorted = sightings.into_iter().sorted_by_key(|it| ages[&it.campaign]);
        let joined = sorted.coalesce(|one, other| match one.campaign == other.campaign {
            true => Ok(Sighting {
                runs: one.runs + other.runs,
                first: one.first.min(other.first),
                last: one.last.max(other.last),
                ..one
            }),
            false => Err((one, other)),
        });
        joined.collect()
    };
    Ok(by_id.into_values().map(|(signature, all)| (signature, one_for_each_campaign(all))).collect())
}
