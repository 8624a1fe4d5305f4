//! Shows a farm's dashboard on this machine's loopback address.
//!
//! A browser can reach neither the local farm's socket nor, without a warning, a farm that has a CA of
//! its own. So its requests are passed on over the client's connection.

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jtfarm_model::Digest;
use jtfarm_proto::Connection;
use jtfarm_proto::session::{self, SignIn};

use crate::farm::Farm;
use crate::view;

#[derive(Clone)]
struct Relay {
    connection: Connection,
    /// Every user of this machine can reach the port.
    token: String,
    /// Browsers do not keep cookies apart by port.
    cookie: String,
}

impl Relay {
    fn admit(&self, token: Option<&str>) -> Result<(), (StatusCode, &'static str)> {
        // Hashes compare in constant time.
        let is_ours =
            token.is_some_and(|token| Digest::of(token.as_bytes()) == Digest::of(self.token.as_bytes()));
        is_ours
            .then_some(())
            .ok_or((StatusCode::UNAUTHORIZED, "Open the link that `jtfarm dashboard` has printed.\n"))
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
    let relay =
        Relay { connection: farm.connection.clone(), token, cookie: format!("jtfarm-{}", address.port()) };
    let router = Router::new().route(session::PATH, get(sign_in)).fallback(get(pass_on)).with_state(relay);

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

async fn sign_in(State(relay): State<Relay>, Query(sign_in): Query<SignIn>) -> Response {
    relay
        .admit(Some(&sign_in.token))
        .map(|()| session::begin(&relay.cookie, &relay.token, false))
        .into_response()
}

async fn pass_on(State(relay): State<Relay>, request: Request) -> Response {
    if let Err(refusal) = relay.admit(session::cookie(request.headers(), &relay.cookie)) {
        return refusal.into_response();
    }
    match relay.connection.get(request.uri().clone()).await {
        Ok(response) => response.map(Body::new),
        Err(error) => {
            (StatusCode::BAD_GATEWAY, format!("The farm cannot be reached: {error}\n")).into_response()
        }
    }
}
