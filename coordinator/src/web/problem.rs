//! The page that stands in for one that cannot be shown.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use jtfarm_report::html::Page;
use tonic::{Code, Status};

use super::session::{self, Sessions};

/// Why there is no page.
#[derive(Clone)]
pub struct Problem(Status);

pub type Reply = Result<Response, Problem>;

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

pub async fn explain(State(sessions): State<Arc<Sessions>>, request: Request, next: Next) -> Response {
    let asked = session::address_to_return_to(&request);
    let response = next.run(request).await;
    let Some(Problem(problem)) = response.extensions().get() else { return replace_rejection(response) };
    let (status, title) = match problem.code() {
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "Not signed in"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "Not allowed"),
        Code::NotFound => (StatusCode::NOT_FOUND, "Not found"),
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "That cannot be shown"),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "The farm cannot be reached"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "The farm has failed"),
    };
    let message = sessions.coordinator.add_to(problem.message());
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        let page = Page::sign_in(title, &message, asked.as_deref());
        (status, sessions.remember(asked), Html(page.render())).into_response()
    } else {
        (status, Html(Page::message(title, &message).render())).into_response()
    }
}

/// axum answers an address or a method that no handler can take with a line of its own, or with nothing.
fn replace_rejection(response: Response) -> Response {
    let kind = response.headers().get(header::CONTENT_TYPE);
    if !response.status().is_client_error()
        || kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
    {
        return response;
    }
    let message = match response.status() {
        StatusCode::METHOD_NOT_ALLOWED => "This address does not take that kind of request.",
        _ => {
            "A part of this address cannot be read, such as a word where a number belongs. Check that it was copied whole."
        }
    };
    (response.status(), Html(Page::message("That cannot be shown", message).render())).into_response()
}
