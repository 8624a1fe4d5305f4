//! Tells a URL of each campaign's end and each new signature. Events wait in the store's outbox.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jtfarm_model::text::{counted, printable, shorten};
use jtfarm_model::{Campaign, Failure, Signature};
use jtfarm_report::formats::json::Summary;
use jtfarm_store::{Event, Store, StoreError, Stored};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::watch;
use uuid::Uuid;

use crate::CoordinatorError;

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// An event that is older is tried once more and then dropped, so that the outbox cannot grow for ever.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// An event that the receiver objects to is tried this often, so that it does not hold up the others.
const TRIES_IF_REJECTED: u32 = 5;

/// Delivers events until it is dropped.
pub struct Webhook {
    news: watch::Sender<()>,
}

struct Receiver {
    client: Client,
    url: Url,
}

/// Why an event was not delivered.
#[derive(Debug, thiserror::Error)]
enum Undelivered {
    #[error("{0}")]
    Unreachable(reqwest::Error),
    #[error("it answered {0}")]
    Unavailable(StatusCode),
    #[error("it answered {0}")]
    Rejected(StatusCode),
}

impl Webhook {
    pub fn start(url: &str, store: Arc<Store>) -> Result<Self, CoordinatorError> {
        // The URL is often a secret, so no message has it.
        let unusable = |why: &dyn std::fmt::Display| {
            CoordinatorError::Setup(format!("the webhook cannot be used: {why}"))
        };
        let url = Url::parse(url.trim()).map_err(|error| unusable(&error))?;
        if !["http", "https"].contains(&url.scheme()) {
            return Err(unusable(&"its URL must start with http:// or https://"));
        }
        let client = Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let receiver = Receiver { client: client.build().map_err(|error| unusable(&error))?, url };
        let (news, mut changes) = watch::channel(());
        tokio::spawn(async move {
            loop {
                if let Err(error) = receiver.empty_outbox(&store).await {
                    tracing::warn!(%error, "the webhook's events cannot be read");
                }
                if changes.changed().await.is_err() {
                    return;
                }
            }
        });
        Ok(Self { news })
    }

    /// Says that the outbox has new events.
    pub fn wake(&self) {
        self.news.send_replace(());
    }
}

impl Receiver {
    async fn empty_outbox(&self, store: &Arc<Store>) -> Result<(), StoreError> {
        let mut done = None;
        loop {
            let store = store.clone();
            let next = tokio::task::spawn_blocking(move || {
                done.map(|number| store.remove_event(number)).transpose()?;
                store.next_event()
            });
            let Some((number, event)) = next.await.map_err(std::io::Error::from)?? else { return Ok(()) };
            self.deliver(&event).await;
            done = Some(number);
        }
    }

    async fn deliver(&self, event: &Event) {
        let mut rejections = 0;
        let is_worth_retrying = |why: &Undelivered| {
            rejections += u32::from(matches!(why, Undelivered::Rejected(_)));
            rejections < TRIES_IF_REJECTED && event.created.elapsed().unwrap_or_default() < PATIENCE
        };
        let delivered = (|| self.post(&event.body))
            .retry(ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).without_max_times())
            .when(is_worth_retrying)
            .notify(|why, _| tracing::warn!(%why, "the webhook failed, and is tried again"))
            .await;
        if let Err(why) = delivered {
            tracing::warn!(%why, "the webhook failed, and an event is dropped");
        }
    }

    async fn post(&self, body: &str) -> Result<(), Undelivered> {
        let request =
            self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_owned());
        match request.send().await.map_err(|error| Undelivered::Unreachable(error.without_url()))?.status() {
            status if status.is_success() => Ok(()),
            status @ (StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => {
                Err(Undelivered::Unavailable(status))
            }
            status if status.is_server_error() => Err(Undelivered::Unavailable(status)),
            status => Err(Undelivered::Rejected(status)),
        }
    }
}

/// The bodies of the events that one commit causes.
pub fn events(store: &Store, stored: &[Stored], ended: &[Campaign]) -> Result<Vec<String>, StoreError> {
    let mut events = Vec::new();
    for Stored { failure, new_signatures } in stored.iter().filter(|it| !it.new_signatures.is_empty()) {
        let plan = store.plan(failure.campaign)?;
        let test = plan.cell(failure.run.cell).map_or("", |cell| &plan.test(cell).name);
        events.extend(new_signatures.iter().map(|signature| new_signature(signature, failure, test)));
    }
    events.extend(ended.iter().map(campaign_ended));
    // A crash just after a delivery repeats it, and the id lets the receiver see that.
    events.iter_mut().for_each(|event| event["id"] = json!(Uuid::new_v4()));
    Ok(events.iter().map(Value::to_string).collect())
}

/// Chat services read `text` as markup with mentions, so what tests and users wrote is put in a code span.
fn quoted(text: &str) -> String {
    let text = printable(&shorten(text, 200)).replace('`', "'");
    format!("`{}`", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

fn campaign_ended(campaign: &Campaign) -> Value {
    let (name, tally) = (quoted(&jtfarm_report::campaign_name(campaign)), campaign.progress.tally);
    let text = format!(
        "Campaign {name} is {}: {} in {}",
        campaign.state,
        counted(tally.failures(), "failure"),
        counted(tally.runs(), "run")
    );
    json!({ "event": "campaign_ended", "text": text, "campaign": Summary::of(campaign), "answer": campaign.answer })
}

fn new_signature(signature: &Signature, failure: &Failure, test: &str) -> Value {
    let text =
        format!("New failure {} in {}: {}", quoted(&signature.id), quoted(test), quoted(&signature.title));
    json!({
        "event": "new_signature", "text": text, "signature": signature, "test": test,
        "campaign": { "campaign": failure.campaign }, "run": failure.id,
    })
}
