//! How a token reaches the coordinator: in a call's header, or in a link that signs a browser in.

use http::HeaderMap;
use http::header::AUTHORIZATION;

pub const PATH: &str = "/login";

pub fn link(origin: &str, token: &str) -> String {
    format!("{origin}{PATH}?token={token}")
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}
