//! Shows a farm's dashboard on this machine's loopback address.
//!
//! A browser can reach neither the local farm's socket nor, without a warning, a farm that has a CA of
//! its own. So its requests are passed on over the client's connection.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use axum::routing::get;
use jtfarm_coordinator::web::{Reply, Sessions, site};
use jtfarm_model::Digest;
use jtfarm_proto::{Connection, session};
use tokio::sync::Mutex;
use tonic::Status;

use crate::farm::local::{self, Presence};
use crate::farm::{Farm, connect};
use crate::view;

struct Relay {
    /// With what keeps a local farm from exiting, if this command has had to start it again.
    farm: Mutex<(Connection, Option<Presence>)>,
    /// `None` for a shared farm.
    data_dir: Option<PathBuf>,
}

impl Relay {
    async fn get(&self, uri: &Uri) -> Result<Response> {
        let connection = self.farm.lock().await.0.clone();
        Ok(connection.get(uri.clone()).await.map_err(|error| anyhow!(error))?.map(Body::new))
    }

    /// The local farm's process may have been killed, and no other command may come to start the next.
    async fn get_or_restart(&self, uri: &Uri) -> Result<Response> {
        let response = self.get(uri).await;
        let Some(data_dir) = self.data_dir.as_ref().filter(|_| response.is_err()) else { return response };
        let presence = local::attend(data_dir).await?;
        *self.farm.lock().await = (connect(&presence.address())?, Some(presence));
        self.get(uri).await
    }
}

pub async fn serve(farm: &Farm, port: u16, json: bool) -> Result<()> {
    farm.connection.farm().identify(()).await?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let address = listener.local_addr()?;
    let token = uuid::Uuid::new_v4().simple().to_string();
    let link = session::link(&format!("http://{address}"), &token);
    let relay = Relay {
        farm: Mutex::new((farm.connection.clone(), None)),
        data_dir: farm.is_local().then(|| farm.data_dir.clone()),
    };
    let pages = Router::new().fallback(get(pass_on)).with_state(Arc::new(relay));
    let router = site(pages, sessions(&token, address.port()));

    view::note("Open this link. The dashboard is there until Ctrl-C.");
    if json {
        view::print_json(&serde_json::json!({ "link": link }))?
    } else {
        view::print(&link)?
    }
    let _page = open_browser(&link);
    tokio::select! {
        served = axum::serve(listener, router) => Ok(served?),
        signalled = crate::signals::termination() => signalled,
    }
}

/// By way of a private file, since other users can read a browser's command line.
fn open_browser(link: &str) -> Option<tempfile::NamedTempFile> {
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    if !has_screen || !console::user_attended() {
        return None;
    }
    let page = tempfile::Builder::new().suffix(".html").tempfile().ok()?;
    std::fs::write(&page, format!("<meta http-equiv=\"refresh\" content=\"0; url={link}\">")).ok()?;
    let quiet = std::process::Stdio::null;
    tokio::process::Command::new("xdg-open").arg(page.path()).stdout(quiet()).stderr(quiet()).spawn().ok()?;
    Some(page)
}

/// Every user of this machine can reach the port, so it has a token of its own.
fn sessions(token: &str, port: u16) -> Sessions {
    // Hashes compare in constant time.
    let ours = Digest::of(token.as_bytes());
    Sessions {
        // Browsers do not keep cookies apart by port.
        cookie: format!("jtfarm-{port}"),
        is_tls: false,
        coordinator: Default::default(),
        check: Box::new(move |token| match token {
            Some(token) if Digest::of(token.as_bytes()) == ours => Ok(()),
            _ => Err(Status::unauthenticated(
                "Open the link that `jtfarm dashboard` has printed, or paste it here.",
            )),
        }),
    }
}

async fn pass_on(State(relay): State<Arc<Relay>>, uri: Uri) -> Reply {
    relay.get_or_restart(&uri).await.map_err(|error| Status::unavailable(format!("{error:#}")).into())
}
