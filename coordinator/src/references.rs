//! Which campaign a reference means: the start of an id, `NAME`, `last`, `USER/NAME` or `USER/last`.

use itertools::Itertools;
use jtfarm_model::{Campaign, CampaignId};
use jtfarm_store::{Result, Store, StoreError};
use uuid::Uuid;

const LAST: &str = "last";

/// Whose campaigns a `NAME` or `last` without a user can mean.
#[derive(Clone, Copy)]
pub enum Whose<'a> {
    /// For changing and comparing, where another's campaign must never be taken by accident.
    Only(&'a str),
    /// For reading. Another's is taken if the user has none.
    Preferably(&'a str),
    /// For the dashboard's addresses, which mean the same to all who open them.
    Anyone,
}

/// What a reference has led to.
pub enum Found<'a> {
    /// The newest of its user's campaigns of that name.
    ByName(&'a Campaign),
    ByIdOrLast(&'a Campaign),
}

pub fn find(store: &Store, reference: &str, whose: Whose) -> Result<Campaign> {
    if let Ok(id) = Uuid::try_parse(reference) {
        return store.campaign(CampaignId(id));
    }
    let campaigns = store.campaigns()?;
    let (Found::ByName(campaign) | Found::ByIdOrLast(campaign)) = resolve(&campaigns, reference, whose)?;
    Ok(campaign.clone())
}

/// `campaigns` has the newest first.
pub fn resolve<'a>(campaigns: &'a [Campaign], reference: &str, whose: Whose) -> Result<Found<'a>> {
    let of_user = |user: &str, name: &str| {
        let mut own = campaigns.iter().filter(|campaign| campaign.user == user);
        let named = own.clone().find(|campaign| has_name(campaign, name)).map(Found::ByName);
        named.or_else(|| own.next().filter(|_| name == LAST).map(Found::ByIdOrLast))
    };
    // A name may have a slash in it, as a branch's does, so one's own names come before other users.
    let own = match whose {
        Whose::Only(user) | Whose::Preferably(user) => of_user(user, reference),
        Whose::Anyone => None,
    };
    if let Some(found) =
        own.or_else(|| reference.split_once('/').and_then(|(user, name)| of_user(user, name)))
    {
        return Ok(found);
    }

    let others = campaigns.iter().filter(|campaign| has_name(campaign, reference));
    let others = others.unique_by(|campaign| &campaign.user).collect_vec();
    let in_full = others.iter().map(|campaign| format!("`{}/{reference}`", campaign.user)).join(" or ");
    if !matches!(whose, Whose::Only(_)) {
        match (&others[..], campaigns.first()) {
            ([only], _) => return Ok(Found::ByName(only)),
            ([_, _, ..], _) => {
                let message = format!("several users have a campaign `{reference}`; name one as {in_full}");
                return Err(StoreError::Refused(message));
            }
            ([], Some(newest)) if reference == LAST => return Ok(Found::ByIdOrLast(newest)),
            ([], _) => {}
        }
    }

    let has_id =
        |campaign: &&Campaign| !reference.is_empty() && campaign.id.to_string().starts_with(reference);
    let by_id = campaigns.iter().filter(has_id).at_most_one();
    let by_id = by_id.map_err(|_| StoreError::Ambiguous(reference.to_owned()))?;
    by_id.map(Found::ByIdOrLast).ok_or_else(|| {
        StoreError::NotFound(match whose {
            Whose::Only(user) if !others.is_empty() => {
                format!("campaign `{reference}` of yours ({user}); another user's is named as {in_full}")
            }
            Whose::Only(user) if reference == LAST && !campaigns.is_empty() => {
                format!("campaign of yours ({user}); another user's last one is named as USER/last")
            }
            _ => format!("campaign `{reference}`; `jtfarm list` shows them"),
        })
    })
}

fn has_name(campaign: &Campaign, name: &str) -> bool {
    !name.is_empty() && campaign.settings.name == name
}
