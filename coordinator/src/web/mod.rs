//! The dashboard and the metrics, on the same port as the API.

mod downloads;
mod metrics;
mod pages;
mod previews;

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderValue};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use jtfarm_proto::session::{self, SignIn};
use jtfarm_report::html::{Page, SCRIPT, STYLE};
use tonic::{Code, Status};

use crate::Coordinator;
use crate::access::Gate;

const COOKIE: &str = "__Host-jtfarm";
/// Nothing but our own two files may run or style, and nothing may leave for another host.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Why there is no page.
#[derive(Clone)]
struct Problem(Status);

type Reply = Result<Response, Problem>;

impl From<Status> for Problem {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

/// Only [`explain`] knows the farm's address, which the page needs, so the response just carries the problem there.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

async fn explain(State(coordinator): State<Coordinator>, response: Response) -> Response {
    let Some(Problem(problem)) = response.extensions().get() else { return response };
    let (status, title) = match problem.code() {
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "Not signed in"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "Not allowed"),
        Code::NotFound => (StatusCode::NOT_FOUND, "Not found"),
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "That cannot be shown"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "The farm has failed"),
    };
    let message = coordinator.option().add_to(problem.message());
    (status, Html(Page::message(title, &message).render())).into_response()
}

pub fn router(coordinator: Coordinator, gate: Gate) -> Router {
    let file = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    Router::new()
        .route("/", get(pages::campaigns))
        .route("/campaigns/{campaign}", get(pages::campaign))
        .route("/campaigns/{campaign}/cells/{cell}", get(pages::cell))
        .route("/campaigns/{campaign}/signatures/{signature}", get(pages::signature))
        .route("/campaigns/{campaign}/report/{format}", get(downloads::report))
        .route("/runs/{run}", get(pages::run))
        .route("/runs/{run}/files/{index}", get(downloads::artifact))
        .route("/history", get(pages::history))
        .route("/signatures", get(pages::signatures))
        .route("/workers", get(pages::workers))
        .route("/metrics", get(metrics::metrics))
        .fallback(|| async { Problem(Status::not_found("there is no such page")) })
        .layer(middleware::from_fn_with_state(gate.clone(), require_viewer))
        .route(session::PATH, get(sign_in).with_state(gate))
        .route("/style.css", file("text/css; charset=utf-8", STYLE))
        .route("/live.js", file("text/javascript; charset=utf-8", SCRIPT))
        .layer(middleware::map_response_with_state(coordinator.clone(), explain))
        .layer(middleware::map_response(guard))
        .with_state(coordinator)
}

async fn require_viewer(State(gate): State<Gate>, request: Request, next: Next) -> Reply {
    let secret = session::bearer(request.headers()).or_else(|| session::cookie(request.headers(), COOKIE));
    if secret.is_none() && matches!(gate, Gate::Tokens(_)) {
        let how = "Open the sign-in link of a viewer's token, or run `jtfarm dashboard`.";
        return Err(Status::unauthenticated(how).into());
    }
    gate.caller(secret)?.require(&[jtfarm_model::Role::Viewer])?;
    Ok(next.run(request).await)
}

async fn sign_in(State(gate): State<Gate>, Query(sign_in): Query<SignIn>) -> Reply {
    gate.caller(Some(&sign_in.token))?.require(&[jtfarm_model::Role::Viewer])?;
    Ok(session::begin(COOKIE, &sign_in.token, true).into_response())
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
