//! The tables of alarms and of changes.

use std::cmp::Reverse;

use maud::{Html, html};
use takt_wire::Mode;

use super::icons::Icon;
use super::{Document, View, links, words};
use crate::board::{Act, Alarm, Asset};

const PAGE: usize = 50;

impl View<'_> {
    pub fn alarms_page(&self) -> Document {
        let all = self.choices.all;
        let alarms = self
            .board
            .alarms(|asset, alarm| all || asset.is_open(alarm));
        let content = html! {
            div.headline {
                h1 { "Alarms" }
                nav.segments {
                    a href="/alarms" aria-current=[(!all).then_some("true")] { "To acknowledge" }
                    a href="/alarms?all=true" aria-current=[all.then_some("true")] { "All" }
                }
            }
            div #alarms.card data-live {
                (self.alarm_table(self.this_page(&alarms)))
                (self.pager(&format!("/alarms?all={all}&"), alarms.len()))
                (self.incompleteness())
            }
        };
        self.frame("Alarms", "/alarms", content)
    }

    pub fn changes_page(&self) -> Document {
        let acts = self.acts(|_| true);
        let content = html! {
            div.headline { h1 { "Changes" } p.muted { "Who asked for what, here or over MQTT, and what came of it." } }
            div #changes.card data-live {
                (self.change_table(self.this_page(&acts)))
                (self.pager("/changes?", acts.len()))
            }
        };
        self.frame("Changes", "/changes", content)
    }

    /// Newest first, each with its asset.
    pub(super) fn acts(&self, of: impl Fn(&str) -> bool) -> Vec<(&String, &Act)> {
        let assets = self.board.assets.iter().filter(|(name, _)| of(name));
        let acts = assets.flat_map(|(name, asset)| asset.acts.values().map(move |act| (name, act)));
        let mut acts: Vec<_> = acts.collect();
        acts.sort_by_key(|(_, act)| Reverse(act.when));
        acts
    }

    fn this_page<'a, T>(&self, rows: &'a [T]) -> &'a [T] {
        rows.chunks(PAGE)
            .nth(self.choices.page as usize)
            .unwrap_or_default()
    }

    fn pager(&self, link: &str, rows: usize) -> Html {
        let (page, pages) = (self.choices.page as usize, rows.div_ceil(PAGE));
        html! {
            @if page > 0 || pages > 1 {
                nav.pager {
                    span.muted { "Page " (page + 1) " of " (pages.max(1)) }
                    @if page > 0 { a.button href={ (link) "page=" (page - 1) } { "Newer" } }
                    @if page + 1 < pages { a.button href={ (link) "page=" (page + 1) } { "Older" } }
                }
            }
        }
    }

    pub(super) fn alarm_table(&self, alarms: &[(&Asset, &Alarm)]) -> Html {
        html! {
            @if alarms.is_empty() { p.empty { "There are none." } } @else {
                table {
                    thead { tr { th { "Time" } th { "Machine" } th.wide { "Reason" } th { "State" } } }
                    tbody { @for (asset, alarm) in alarms {
                        tr.linked {
                            td { time { (self.time(alarm.when.born_ns)) } }
                            td { b { (alarm.asset) } " " span.muted { (alarm.verdict.job) } }
                            td { a href=(links::alarm(&alarm.id)) { (alarm.verdict.reason) } }
                            td { (alarm_state(asset, alarm)) }
                        }
                    } }
                }
            }
        }
    }

    pub(super) fn change_table(&self, acts: &[(&String, &Act)]) -> Html {
        html! {
            @if acts.is_empty() { p.empty { "There are none." } } @else {
                table {
                    thead { tr { th { "Time" } th { "Machine" } th.wide { "Change" } th { "By" } th { "Outcome" } } }
                    tbody { @for (asset, act) in acts {
                        @let remark = act.remark.as_ref();
                        @let verdict = remark.and_then(|it| it.verdict.as_deref());
                        @let refused = &act.command.refused;
                        tr.linked {
                            td { time { (self.time(act.when.born_ns)) } }
                            td { b { (asset) } " " span.muted { (act.command.job) } }
                            td {
                                a href=(verdict.map_or(links::asset(asset), links::alarm)) { (words::deed(act)) }
                                @if let Some(comment) = remark.and_then(|it| it.comment.as_ref()) { p.comment { (comment) } }
                                @if !refused.is_empty() { p.muted { (words::sentence(refused)) } }
                            }
                            td { (words::author(act)) }
                            td { span.flag { @if refused.is_empty() { (Icon::Watching) "Carried out" } @else { (Icon::Blind) "Refused" } } }
                        }
                    } }
                }
            }
        }
    }
}

pub(super) fn alarm_state(asset: &Asset, alarm: &Alarm) -> Html {
    let labels = asset
        .remarks(alarm)
        .filter_map(|act| Some((act.when, act.remark.as_ref()?.label.as_deref()?)));
    html! {
        @if asset.is_open(alarm) {
            b.flag { (Icon::Alarm) "To acknowledge" }
        } @else {
            span.flag {
                (Icon::Known)
                @match labels.max() {
                    Some((_, label)) => (words::label(label)),
                    None if alarm.mode == Mode::Shadow => "In shadow",
                    None => "Acknowledged",
                }
            }
        }
    }
}
