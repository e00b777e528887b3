//! The pages that anybody may see. They tell nothing about the plant, not even its name.

use maud::{Html, html};

use super::icons::{Icon, MARK};
use super::{Document, document};
use crate::Refusal;

pub(crate) struct Login<'a> {
    pub name: &'a str,
    /// A token of `name`, which waits for a click.
    pub token: Option<&'a str>,
    pub next: &'a str,
    pub complaint: Option<&'a str>,
    /// There are no users.
    pub nobody: bool,
}

fn bare(title: &str, content: Html) -> Document {
    let body = html! {
        main { section.card.dialog.narrow.stack { p.brand { (MARK) b { "Takt" } } h1 { (title) } (content) } }
    };
    document(title, false, body)
}

impl Login<'_> {
    pub fn page(&self) -> Document {
        let content = html! {
            @if let Some(complaint) = self.complaint { div.notice.refused role="alert" { (Icon::Blind) p { (complaint) } } }
            form.stack method="post" action="/login" {
                input type="hidden" name="next" value=(self.next);
                @if let Some(token) = self.token {
                    input type="hidden" name="token" value=(token);
                    button.primary { "Continue as " (self.name) }
                } @else {
                    label.field { "Name" input name="name" value=(self.name) autocomplete="username" autocapitalize="none" required autofocus; }
                    label.field { "Password" input type="password" name="password" autocomplete="current-password" required; }
                    button.primary { "Log in" }
                }
            }
            @if self.nobody { p.muted { "Nobody has a login yet. " code { "takt user add NAME" } " makes one." } }
        };
        bare("Log in", content)
    }
}

pub(crate) fn refusal(refusal: &Refusal) -> Document {
    let title = match refusal.status.as_u16() {
        404 => "Not found",
        500.. => "Not possible now",
        _ => "Refused",
    };
    let content = html! {
        p { (refusal.why) }
        div.buttons {
            @if refusal.status == 401 { a.button.primary href="/login" { "Log in" } }
            a.button href="/" { "To the plant" }
        }
    };
    bare(title, content)
}
