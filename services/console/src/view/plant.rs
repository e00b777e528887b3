//! The plant at a glance.

use maud::{Html, html};
use takt_wire::Mode;

use super::icons::Icon;
use super::{Document, View, chart, links, words};
use crate::condition::{Condition, Standing};

/// With more jobs the tiles are small, and those in trouble come first so that a wall shows them.
const ROOMY: usize = 12;
const LISTED: usize = 5;

impl View<'_> {
    pub fn plant_page(&self) -> Document {
        let mut standings: Vec<_> = self.standings.iter().collect();
        let crowded = standings.len() > ROOMY;
        if crowded {
            standings.sort_by_key(|it| it.condition.min(Condition::Unsure));
        }
        // One entry for each job, so that a flood from one hides no other.
        let newest = self.standings.iter().filter_map(|it| it.open.split_first());
        let mut open: Vec<_> = newest.collect();
        open.sort_by_key(|(alarm, _)| std::cmp::Reverse(alarm.when));
        let content = html! {
            div #plant data-live {
                (self.headline())
                div.columns {
                    div.tiles.crowded[crowded] { @for standing in standings { (self.tile(standing, crowded)) } }
                    aside.card.waiting {
                        h2 { "To acknowledge" }
                        @for (alarm, earlier) in open.iter().take(LISTED) {
                            a.entry href=(links::alarm(&alarm.id)) {
                                (Icon::Alarm)
                                b { (alarm.asset) " " span.muted { (alarm.verdict.job) } }
                                time { (self.time(alarm.when.born_ns)) }
                                p { (alarm.verdict.reason) }
                                @if !earlier.is_empty() { small.muted { "and " (earlier.len()) " earlier" } }
                            }
                        }
                        @if open.is_empty() { p.empty { "No alarm is waiting." } }
                        @if open.len() > LISTED { a.more href="/alarms" { "Alarms of " (words::count(open.len() - LISTED, "more job")) } }
                        (self.incompleteness())
                    }
                }
            }
        };
        self.frame("Plant", "/", content)
    }

    fn headline(&self) -> Html {
        let count = |has: &dyn Fn(&Standing<'_>) -> bool| {
            self.standings.iter().filter(|it| has(it)).count()
        };
        let (all, open) = (self.standings.len(), self.open_alarms());
        let dead = count(&|it| it.status.is_none());
        let watching = count(&|it| it.status.is_some_and(|it| it.watching));
        let off = count(&|it| it.status.is_some_and(|it| it.mode == Mode::Off));
        let blind = all.saturating_sub(dead + watching + off);
        let of_all = |some| format!("{some} of {}", words::count(all, "job"));
        let (icon, title) = if dead > 0 {
            (Icon::Dead, format!("No contact with {}", of_all(dead)))
        } else if open > 0 {
            (
                Icon::Alarm,
                format!("{} to acknowledge", words::count(open, "alarm")),
            )
        } else if blind > 0 {
            (Icon::Blind, format!("{} not watching", of_all(blind)))
        } else if watching == 0 {
            (Icon::Off, "Nothing is watched".into())
        } else {
            (Icon::Watching, format!("{} watching", of_all(watching)))
        };
        let tallies = [
            (Icon::Watching, watching, "watching"),
            (Icon::Blind, blind, "not watching"),
            (Icon::Dead, dead, "without contact"),
            (Icon::Off, off, "off"),
        ];
        html! {
            div.headline {
                h1 { (icon) (title) }
                ul.tallies {
                    @for (icon, number, what) in tallies {
                        @if number > 0 { li { (icon) b { (number) } " " (what) } }
                    }
                }
            }
        }
    }

    fn tile(&self, standing: &Standing<'_>, small: bool) -> Html {
        let link = match standing.open.first() {
            Some(alarm) if standing.condition == Condition::Alarm => links::alarm(&alarm.id),
            _ => links::asset(standing.asset),
        };
        html! {
            a class={ "card tile " (standing.condition.names().0) } href=(link) {
                div.title {
                    h2 { (standing.asset) " " span.muted { (standing.name) } }
                    @if let Some(status) = standing.status { (mode(status.mode)) }
                }
                (self.state(standing, small))
            }
        }
    }

    /// The word, the reason and the trend.
    pub(super) fn state(&self, standing: &Standing<'_>, small: bool) -> Html {
        let Standing {
            job,
            status,
            open,
            condition,
            ..
        } = standing;
        let blind = status
            .and_then(|it| it.reason.as_deref())
            .map(words::sentence);
        let reason = match (condition, standing.reported_ns) {
            (Condition::Dead, Some(ns)) => format!(
                "No status since {}. Take it that nothing is watched.",
                self.time(ns)
            ),
            (Condition::Dead, None) => "No status yet. Take it that nothing is watched.".into(),
            (Condition::Alarm, _) => open
                .first()
                .map(|it| it.verdict.reason.clone())
                .unwrap_or_default(),
            (Condition::Off, _) => words::meaning(Mode::Off).into(),
            _ => (blind
                .clone()
                .or(job.latest.as_ref().map(|it| it.reason.clone())))
            .unwrap_or("Nothing has been judged yet.".into()),
        };
        let judged_ns = job.trend.keys().next_back().map(|(when, _)| when.born_ns);
        html! {
            p.state { (Icon::from(*condition)) (condition.names().1) }
            p.reason { (reason) }
            @if !small { (chart::trend(job)) }
            p.foot {
                @if let Some(blind) = blind.filter(|_| *condition == Condition::Alarm) {
                    b { (Icon::Blind) span { "Not watching" span.why { ". " (blind) } } }
                } @else if let Some(judged_ns) = judged_ns {
                    span { "Judged " (self.ago(judged_ns)) }
                }
                @if open.len() > usize::from(*condition == Condition::Alarm) {
                    b.open { (words::count(open.len(), "alarm")) }
                }
            }
        }
    }

    pub(super) fn incompleteness(&self) -> Html {
        html! {
            @if let Some(why) = &self.board.incomplete {
                p.note { "Older alarms may be missing: " (why) "." }
            }
        }
    }
}

pub(super) fn mode(mode: Mode) -> Html {
    html! { span.pill.auto[mode == Mode::Auto] title=(words::meaning(mode)) { (mode) } }
}
