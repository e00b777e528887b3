//! One machine: its jobs, their modes, and what has happened lately.

use maud::{Html, html};
use takt_wire::{Mode, Readiness};

use super::icons::Icon;
use super::{Document, View, links, words};
use crate::condition::Standing;

const MODES: [Mode; 4] = [Mode::Off, Mode::Shadow, Mode::Advisory, Mode::Auto];
const LISTED: usize = 8;

impl View<'_> {
    pub fn asset_page(&self, name: &str) -> Option<Document> {
        self.board.assets.get(name)?;
        let alarms = self.board.alarms(|_, alarm| alarm.asset == name);
        let acts = self.acts(|asset| asset == name);
        let content = html! {
            div.headline { h1 { (name) } }
            (self.receipt(name))
            div #asset.stack data-live {
                @for standing in self.standings.iter().filter(|it| it.asset == name) {
                    section.job {
                        div class={ "card tile " (standing.condition.names().0) } {
                            div.title { h2 { (standing.name) } }
                            (self.state(standing, false))
                        }
                        (self.controls(standing))
                    }
                }
                section.card { h2 { "Latest alarms" } (self.alarm_table(&alarms[..alarms.len().min(LISTED)])) }
                section.card { h2 { "Latest changes" } (self.change_table(&acts[..acts.len().min(LISTED)])) }
            }
        };
        Some(self.frame(name, "/", content))
    }

    fn controls(&self, standing: &Standing<'_>) -> Html {
        let Standing {
            asset,
            name,
            status,
            ..
        } = standing;
        let setups = self
            .plant
            .assets
            .get(*asset)
            .into_iter()
            .flat_map(|it| &it.setup.jobs);
        let ceiling = (setups
            .filter(|it| it.job == *name)
            .map(|it| it.ceiling())
            .max())
        .unwrap_or(Mode::Off);
        let present = status.map(|it| it.mode);
        html! {
            div.card.stack {
                h2 { "Mode" }
                nav.segments aria-label={ "Mode of " (name) } {
                    @for mode in MODES {
                        @if present == Some(mode) {
                            span aria-current="true" { (mode) }
                        } @else if mode <= ceiling {
                            a href={ (links::mode(asset, name)) "?to=" (mode) } { (mode) }
                        } @else {
                            span aria-disabled="true" { (mode) }
                        }
                    }
                }
                p.muted {
                    (present.map_or("The present mode is not known.", words::meaning))
                    @if ceiling < Mode::Auto { " The settings file allows no more than " (ceiling) "." }
                }
                @if let Some(status) = status {
                    dl {
                        dt { "Model" } dd { (model(status.model.as_deref())) }
                        @if let Some(candidate) = &status.candidate { dt { "In shadow" } dd { (model(Some(candidate))) } }
                        @for coming in &status.coming {
                            dt { @if coming.state == Readiness::Refused { "Refused" } @else { "Coming" } }
                            dd { (model(coming.model.as_deref())) @if let Some(why) = &coming.reason { p { (why) } } }
                        }
                        @if status.unanswered > 0 { dt { "Setpoints unanswered" } dd { (status.unanswered) } }
                    }
                }
            }
        }
    }

    pub fn confirmation_page(&self, asset: &str, job: &str, mode: Mode) -> Document {
        let standing = self
            .standings
            .iter()
            .find(|it| it.asset == asset && it.name == job);
        let present = standing.and_then(|it| Some(it.status?.mode));
        let buttons = html! {
            input type="hidden" name="mode" value=(mode);
            div.buttons {
                a.button href=(links::asset(asset)) { "Cancel" }
                button.primary { "Set the mode to " (mode) }
            }
        };
        let content = html! {
            section.card.dialog.stack {
                h1 { "Change the mode of " (job) " on " (asset) "?" }
                dl #modes.modes data-live {
                    dt { "Now" }
                    dd { @match present {
                        Some(present) => { b { (present) } p { (words::meaning(present)) } },
                        None => b { "not known" },
                    } }
                    dt { "Then" } dd { b { (mode) } p { (words::meaning(mode)) } }
                }
                @if mode == Mode::Auto {
                    div.notice.pending { (Icon::Known) p { "From then on Takt may stop or adjust " (asset) " without asking." } }
                } @else if present == Some(Mode::Auto) {
                    div.notice.pending { (Icon::Known) p { "Takt will no longer stop or adjust " (asset) ". That lasts until somebody changes it, across restarts too." } }
                }
                (self.form(&links::mode(asset, job), "change the mode", buttons))
            }
        };
        self.frame(asset, "/", content)
    }
}

pub(super) fn model(version: Option<&str>) -> Html {
    html! {
        @match version {
            Some(version) => { code { (version) } " " a href=(links::report(version)) { "Training report" } },
            None => "None from training",
        }
    }
}
