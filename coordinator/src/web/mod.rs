//! The dashboard and the metrics, on the same port as the API.

mod campaign;
mod downloads;
mod metrics;
mod pages;
mod previews;
mod problem;
mod session;

use std::sync::Arc;

use axum::Router;
use axum::http::header::{self, HeaderValue};
use axum::middleware;
use axum::response::Response;
use axum::routing::{get, post};
use jtfarm_model::Role;
use jtfarm_report::html::{SCRIPT, STYLE};
use tonic::Status;

pub use self::problem::{Problem, Reply};
pub use self::session::Sessions;
use crate::Coordinator;
use crate::access::Gate;

/// Nothing but our own two files may run or style, and nothing may leave for another host.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn router(coordinator: Coordinator, gate: Gate) -> Router {
    let sessions = Sessions {
        cookie: "__Host-jtfarm".to_owned(),
        is_tls: true,
        coordinator: coordinator.option(),
        check: Box::new(move |token| {
            if token.is_none() && matches!(gate, Gate::Tokens(_)) {
                let how = "Open or paste the sign-in link of a viewer's token, or run `jtfarm dashboard`.";
                return Err(Status::unauthenticated(how));
            }
            gate.caller(token)?.require(&[Role::Viewer])
        }),
    };
    let pages = Router::new()
        .route("/", get(pages::campaigns))
        .route("/campaigns/{campaign}", get(campaign::page))
        .route("/campaigns/{campaign}/cells/{cell}", get(pages::cell))
        .route("/campaigns/{campaign}/signatures/{signature}", get(pages::signature))
        .route("/campaigns/{campaign}/report/{format}", get(downloads::report))
        .route("/version", get(campaign::version))
        .route("/runs/{run}", get(pages::run))
        .route("/runs/{run}/files/{index}", get(downloads::artifact))
        .route("/history", get(pages::history))
        .route("/signatures", get(pages::signatures))
        .route("/workers", get(pages::workers))
        .route("/metrics", get(metrics::metrics))
        .fallback(|| async { Problem::from(Status::not_found("there is no such page")) });
    site(pages.with_state(coordinator), sessions)
}

/// Puts `pages` behind a sign-in, and adds the files that they need and the pages for their errors.
pub fn site(pages: Router, sessions: Sessions) -> Router {
    let sessions = Arc::new(sessions);
    let file = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    let sign_in = get(session::sign_in_by_link).post(session::sign_in_by_form);
    pages
        .layer(middleware::from_fn_with_state(sessions.clone(), session::require_viewer))
        .route(jtfarm_proto::session::PATH, sign_in.with_state(sessions.clone()))
        .route("/logout", post(session::sign_out).with_state(sessions.clone()))
        .route("/style.css", file("text/css; charset=utf-8", STYLE))
        .route("/live.js", file("text/javascript; charset=utf-8", SCRIPT))
        .layer(middleware::from_fn_with_state(sessions, problem::explain))
        .layer(middleware::map_response(guard))
}

async fn guard(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "private, no-cache"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
