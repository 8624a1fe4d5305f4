//! What surrounds every page's content, and tells its script how to keep it up to date.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Message, Text};

pub const STYLE: &str = include_str!("style.css");
pub const SCRIPT: &str = include_str!("live.js");
const SECTIONS: [(&str, &str); 4] =
    [("Campaigns", "/"), ("Flaky tests", "/history"), ("Signatures", "/signatures"), ("Workers", "/workers")];

pub struct Page {
    title: String,
    /// The address of the section that it is in.
    section: &'static str,
    /// It changes by itself, and so is fetched again and again.
    is_live: bool,
    version: Option<Version>,
    is_signed_in: bool,
    body: Markup,
}

/// A page that is not live is fetched again only when `address` gives another text.
struct Version {
    address: String,
    text: String,
}

impl Page {
    pub(super) fn new(title: impl Into<String>, section: &'static str, is_live: bool, body: Markup) -> Self {
        Self { title: title.into(), section, is_live, version: None, is_signed_in: true, body }
    }

    pub fn message(title: &str, message: &str) -> Self {
        Self::new(
            title,
            "",
            false,
            html! { h1 { (title) } p #message.sentence { (Message(message)) } p { a href="/" { "All campaigns" } } },
        )
    }

    /// `to` is the address that was asked for.
    pub fn sign_in(title: &str, message: &str, to: Option<&str>) -> Self {
        let body = html! {
            h1 { (title) }
            p #message.sentence { (Message(message)) }
            form method="post" action="/login" {
                label { "Sign-in link or token" input type="password" name="token" required autocomplete="current-password"; }
                @if let Some(to) = to { input type="hidden" name="to" value=(to); }
                button { "Sign in" }
            }
        };
        Self { is_signed_in: false, ..Self::new(title, "", false, body) }
    }

    /// Makes an open page follow the campaign that `reference` means, whose version is now `text`.
    pub fn following(self, reference: &str, text: String) -> Self {
        let address = format!("/version?campaign={}", super::encoded(reference));
        Self { version: Some(Version { address, text }), ..self }
    }

    /// For what holds up the whole farm.
    pub fn with_warning(self, warning: &str) -> Self {
        Self { body: html! { p.bad { (warning) } (self.body) }, ..self }
    }

    pub fn render(self) -> String {
        let version = self.version.as_ref();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head { (head(&self.title)) link rel="stylesheet" href="/style.css"; script defer src="/live.js" {} }
                body {
                    a.skip href="#main" { "Skip to content" }
                    nav.site aria-label="Sections" {
                        b { "jtfarm" }
                        @if self.is_signed_in {
                            @for (name, path) in SECTIONS { a href=(path) aria-current=[(path == self.section).then_some("page")] { (name) } }
                            form method="post" action="/logout" { button { "Sign out" } }
                        }
                    }
                    p #status role="status" {}
                    main #main tabindex="-1" data-live[self.is_live] data-version-address=[version.map(|it| &it.address)] data-version=[version.map(|it| &it.text)] {
                        (self.body)
                    }
                }
            }
        };
        page.into_string()
    }
}

fn head(title: &str) -> Markup {
    html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        title { (Text(title)) " · jtfarm" }
        link rel="icon" href="data:,";
    }
}

/// The start of a file that needs nothing else, up to its content.
pub fn file_start(title: &str) -> String {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
    let head = html! { head { (head(title)) meta http-equiv="Content-Security-Policy" content=(policy); style { (PreEscaped(STYLE)) } } };
    format!("<!DOCTYPE html><html lang=\"en\">{}<body><main>", head.into_string())
}
