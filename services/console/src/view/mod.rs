//! The pages. All text passes through maud, which escapes it, and no markup carries a style or a
//! script. Every state has a shape and a word, so none rests on colour.
//!
//! The script renews each element marked `data-live` once a second. Forms lie outside those.

mod alarm;
mod asset;
mod chart;
pub(crate) mod evidence;
mod icons;
pub(crate) mod links;
mod lists;
pub(crate) mod login;
mod plant;
mod words;

use maud::{DOCTYPE, Html, html};
use takt_settings::Plant;

use self::icons::{Icon, MARK};
use crate::access::Visitor;
use crate::board::Board;
use crate::condition::Standing;
use crate::pages::Choices;

pub(crate) const STYLE: &str = include_str!("console.css");
pub(crate) const SCRIPT: &str = include_str!("console.js");
pub(crate) const ICON: &str = include_str!("icon.svg");

/// One visitor's look at one moment.
pub(crate) struct View<'a> {
    pub plant: &'a Plant,
    pub board: &'a Board,
    pub standings: Vec<Standing<'a>>,
    pub visitor: &'a Visitor,
    pub choices: &'a Choices,
    pub path: &'a str,
    pub now_ns: i64,
}

pub(crate) type Document = axum::response::Html<String>;

fn document(title: &str, live: bool, body: Html) -> Document {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Takt" }
                link rel="stylesheet" href="/console.css";
                link rel="icon" href="/icon.svg";
                @if live { script src="/console.js" defer {} }
            }
            body { (body) }
        }
    };
    axum::response::Html(page.into_string())
}

impl View<'_> {
    fn open_alarms(&self) -> usize {
        self.standings.iter().map(|it| it.open.len()).sum()
    }

    /// `section` is the link of the tab that the page belongs to.
    fn frame(&self, title: &str, section: &str, content: Html) -> Document {
        let open = self.open_alarms();
        let tabs = [
            ("/", "Plant", 0),
            ("/alarms", "Alarms", open),
            ("/changes", "Changes", 0),
        ];
        let body = html! {
            header.bar {
                a.brand href="/" { (MARK) b { "Takt" } span { (self.plant.site) } }
                nav #tabs data-live {
                    @for (link, name, count) in tabs {
                        a href=(link) aria-current=[(link == section).then_some("page")] {
                            (name) @if count > 0 { " " span.count { (count) } }
                        }
                    }
                }
                time #clock data-live { (self.clock(self.now_ns)) }
                @if let Some(name) = self.visitor.name() {
                    form.who method="post" action="/logout" {
                        span { (name) } button.quiet { "Log out" }
                    }
                } @else {
                    a.button.quiet href=(links::login(self.path)) { "Log in" }
                }
            }
            div #lost.banner role="alert" hidden {
                (Icon::Dead) p { b { "No contact with the console since " span #since {} ". " } "What you see is out of date." }
            }
            div #log data-live {
                @if !self.board.hears_the_log(self.now_ns) {
                    div.banner role="alert" {
                        (Icon::Dead)
                        p { b { "The console cannot reach Takt's log. " } "Take it that nothing is watched." }
                    }
                }
            }
            noscript { div.banner { (Icon::Unsure) p { "Without JavaScript this page stands still. Load it again to see what is new." } } }
            main { (content) }
        };
        document(&format!("{title} · {}", self.plant.site), true, body)
    }

    /// What became of the command that the visitor has just sent.
    fn receipt(&self, asset: &str) -> Html {
        let act = |id| self.board.assets.get(asset).and_then(|it| it.act(id));
        html! {
            div #receipt data-live role="status" {
                @match self.choices.sent.as_deref().map(act) {
                    None => {},
                    Some(None) => div.notice.pending {
                        (Icon::Unsure)
                        p { b { "Not carried out yet. " } "Takt has not answered. The change may still take effect, and this page will say so." }
                    },
                    Some(Some(act)) if act.command.refused.is_empty() => div.notice.done {
                        (Icon::Watching)
                        p { b { "Carried out at " (self.time(act.when.born_ns)) ". " } (words::deed(act)) "." }
                    },
                    Some(Some(act)) => div.notice.refused {
                        (Icon::Blind)
                        p { b { "Refused. " } (words::sentence(&act.command.refused)) "." }
                    },
                }
            }
        }
    }

    /// The form, for a visitor who may send it.
    fn form(&self, action: &str, purpose: &str, fields: Html) -> Html {
        html! {
            @if self.visitor.may_change() {
                form.stack method="post" action=(action) {
                    input type="hidden" name="seal" value=[self.visitor.seal()];
                    (fields)
                }
            } @else {
                @if self.visitor.name().is_some() { p.muted { "This login may look, but not change anything." } }
                a.button.primary href=(links::login(self.path)) { "Log in to " (purpose) }
            }
        }
    }
}
