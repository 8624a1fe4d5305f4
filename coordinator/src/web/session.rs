//! Signing a browser in and out. A token comes in a link or a form, becomes a cookie, and leaves the address bar.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderName, Method, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use jtfarm_proto::session::{PATH, bearer};
use jtfarm_report::hints::CoordinatorOption;
use serde::{Deserialize, Serialize};
use tonic::Status;

use super::Reply;

const SIGNED_IN_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// Time enough to ask someone for a link.
const ADDRESS_KEPT_FOR: Duration = Duration::from_secs(3600);

type TokenCheck = dyn Fn(Option<&str>) -> Result<(), Status> + Send + Sync;

/// How one site tells its readers from strangers.
pub struct Sessions {
    /// The name of the cookie that holds the token.
    pub cookie: String,
    pub is_tls: bool,
    /// For the commands that messages suggest.
    pub coordinator: CoordinatorOption,
    /// Refuses a token that may not read, or the lack of one, with words for the reader.
    pub check: Box<TokenCheck>,
}

#[derive(Default, Deserialize)]
pub struct SignIn {
    token: Option<String>,
    to: Option<String>,
}

/// The content of the cookie that keeps the address which a reader asked for before signing in.
#[derive(Serialize, Deserialize)]
struct Return {
    to: String,
}

impl Sessions {
    fn return_cookie(&self) -> String {
        format!("{}-return", self.cookie)
    }

    fn set_cookie(&self, name: &str, value: &str, life: Duration) -> (HeaderName, String) {
        let (seconds, secure) = (life.as_secs(), if self.is_tls { "; Secure" } else { "" });
        (
            header::SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
        )
    }

    /// A sign-in link knows nothing of the page that was asked for, so the browser keeps that.
    pub(super) fn remember(&self, address: Option<String>) -> AppendHeaders<Option<(HeaderName, String)>> {
        let value = address.and_then(|to| serde_urlencoded::to_string(Return { to }).ok());
        AppendHeaders(value.map(|value| self.set_cookie(&self.return_cookie(), &value, ADDRESS_KEPT_FOR)))
    }

    fn sign_in(&self, headers: &HeaderMap, SignIn { token, to }: SignIn) -> Reply {
        // People paste the whole link.
        let token = token.as_deref().and_then(|text| text.trim().rsplit("token=").next());
        (self.check)(token)?;
        let remembered = cookie(headers, &self.return_cookie())
            .and_then(|it| serde_urlencoded::from_str::<Return>(it).ok());
        let to = to.or(remembered.map(|it| it.to)).filter(|to| is_own_address(to));
        let cookies = AppendHeaders([
            self.set_cookie(&self.cookie, token.unwrap_or_default(), SIGNED_IN_FOR),
            self.set_cookie(&self.return_cookie(), "", Duration::ZERO),
        ]);
        Ok((cookies, Redirect::to(to.as_deref().unwrap_or("/"))).into_response())
    }
}

pub async fn require_viewer(State(sessions): State<Arc<Sessions>>, request: Request, next: Next) -> Reply {
    (sessions.check)(bearer(request.headers()).or_else(|| cookie(request.headers(), &sessions.cookie)))?;
    Ok(next.run(request).await)
}

pub async fn sign_in_by_link(
    State(sessions): State<Arc<Sessions>>,
    headers: HeaderMap,
    Query(link): Query<SignIn>,
) -> Reply {
    sessions.sign_in(&headers, link)
}

pub async fn sign_in_by_form(
    State(sessions): State<Arc<Sessions>>,
    headers: HeaderMap,
    form: Bytes,
) -> Reply {
    sessions.sign_in(&headers, serde_urlencoded::from_bytes(&form).unwrap_or_default())
}

pub async fn sign_out(State(sessions): State<Arc<Sessions>>, headers: HeaderMap) -> Response {
    // A browser sends no cookie with another site's form, which therefore signs nobody out.
    let forget =
        cookie(&headers, &sessions.cookie).map(|_| sessions.set_cookie(&sessions.cookie, "", Duration::ZERO));
    (AppendHeaders(forget), Redirect::to("/")).into_response()
}

/// `None` unless a person is opening a page, as a script that keeps one up to date is not.
pub fn address_to_return_to(request: &Request) -> Option<String> {
    let wants_page = request.headers().get(header::ACCEPT)?.to_str().ok()?.contains("text/html");
    let address = request.uri().path_and_query()?;
    (wants_page && request.method() == Method::GET && address.path() != PATH).then(|| address.to_string())
}

/// Browsers read `//host` and `/\host` as another site, and skip white space in between.
fn is_own_address(address: &str) -> bool {
    address.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']))
        && address.bytes().all(|byte| byte.is_ascii_graphic())
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines
        .flat_map(|line| line.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_leads_to_no_other_site() {
        assert!(["/", "/campaigns/ci%2Fnightly?test=a//b"].into_iter().all(is_own_address));
        let foreign =
            ["", "https://example.org", "//example.org", "/\\example.org", "/\t/example.org", "/a\r\nb: c"];
        assert!(!foreign.into_iter().any(is_own_address));
    }
}
