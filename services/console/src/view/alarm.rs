//! One alarm: what it says, what it rests on, and what people have said of it.

use maud::{Html, html};
use takt_wire::Remark;

use super::evidence::Behind;
use super::{Document, View, asset, links, lists, plant, words};
use crate::board::{Alarm, Asset};
use crate::changes::{AT_ONCE, COMMENT_CHARS};

impl View<'_> {
    /// Without `behind`, only the parts that change are whole.
    pub fn alarm_page(&self, alarm: &Alarm, behind: Option<Behind>) -> Document {
        let (verdict, behind) = (&alarm.verdict, behind.unwrap_or_default());
        let asset = self.board.assets.get(&alarm.asset);
        let content = html! {
            div #alarm.heading data-live {
                p.crumbs {
                    @if let Some(asset) = asset { (lists::alarm_state(asset, alarm)) }
                    span { a href=(links::asset(&alarm.asset)) { (alarm.asset) } " " (verdict.job) }
                    time { (self.time(alarm.when.born_ns)) " · " (self.ago(alarm.when.born_ns)) }
                }
                h1 { (verdict.reason) }
            }
            (self.receipt(&alarm.asset))
            div.columns.case {
                div.stack { (behind.evidence) (behind.readings) }
                div.stack {
                    @if let Some(asset) = asset {
                        section.card.stack {
                            h2 { "Acknowledge" }
                            (self.remarks(asset, alarm))
                            (self.acknowledgement(asset, alarm))
                        }
                    }
                    section.card.stack {
                        div.title { h2 { "What Takt did" } (plant::mode(alarm.mode)) }
                        (behind.setpoints)
                    }
                    section.card.stack { h2 { "Verdict" } (self.facts(alarm)) }
                }
            }
        };
        self.frame(&format!("Alarm on {}", alarm.asset), "/alarms", content)
    }

    fn remarks(&self, asset: &Asset, alarm: &Alarm) -> Html {
        let mut acts: Vec<_> = asset.remarks(alarm).collect();
        acts.sort_by_key(|act| act.when);
        html! {
            ol #remarks.remarks data-live {
                @for act in acts {
                    li {
                        b { (words::deed(act)) }
                        p.muted { (words::author(act)) " · " time { (self.time(act.when.born_ns)) } }
                        @if let Some(comment) = act.remark.as_ref().and_then(|it| it.comment.as_ref()) { p.comment { (comment) } }
                    }
                }
            }
        }
    }

    fn acknowledgement(&self, asset: &Asset, alarm: &Alarm) -> Html {
        let (verdict, is_open) = (&alarm.verdict, asset.is_open(alarm));
        let open = asset
            .jobs
            .get(&verdict.job)
            .into_iter()
            .flat_map(|job| asset.open(job));
        let others: Vec<_> = open
            .filter(|other| other.id != alarm.id)
            .take(AT_ONCE)
            .collect();
        let classes = verdict
            .details
            .get("probabilities")
            .and_then(|it| it.as_object());
        let labels = [
            (Remark::CONFIRMED, "Confirmed"),
            (Remark::FALSE_ALARM, "False alarm"),
            ("", "Not sure"),
        ];
        let fields = html! {
            fieldset {
                legend { "Was the alarm right?" }
                div.segments {
                    @for (label, text) in labels {
                        label { input type="radio" name="label" value=(label) checked[label.is_empty()]; (text) }
                    }
                }
            }
            @if let Some(classes) = classes {
                label.field {
                    "What it really shows"
                    select name="class" {
                        option value="" { "Not known" }
                        @for class in classes.keys() { option value=(class) { (class) } }
                    }
                }
            } @else if let Some(estimate) = verdict.value {
                label.field {
                    span { "Measured value " span.muted { "Takt's estimate: " (words::figure(estimate)) } }
                    input type="number" step="any" name="value";
                }
            }
            label.field { "Comment" textarea name="comment" rows="2" maxlength=(COMMENT_CHARS) {} }
            @if let Some(newest) = others.first() {
                label.check {
                    input type="checkbox" name="through" value=(newest.when.born_ns);
                    "Also acknowledge " (words::count(others.len(), "other alarm")) " of this job, without a label"
                }
            }
            button.primary[is_open] { @if is_open { "Acknowledge" } @else { "Add to the record" } }
        };
        let action = format!("{}/acknowledge", links::alarm(&alarm.id));
        html! {
            @if is_open || !self.visitor.may_change() {
                (self.form(&action, if is_open { "acknowledge" } else { "add a label" }, fields))
            } @else {
                details { summary { "Add a label or a comment" } (self.form(&action, "", fields)) }
            }
        }
    }

    fn facts(&self, alarm: &Alarm) -> Html {
        let verdict = &alarm.verdict;
        let facts = [
            ("Subject", verdict.subject.clone()),
            ("Class", verdict.label.clone()),
            ("Estimate", verdict.value.map(words::figure)),
            ("Score", verdict.score.map(words::figure)),
        ];
        html! {
            dl {
                dt { "Model" } dd { (asset::model(verdict.model.as_deref())) }
                @for (name, fact) in facts { @if let Some(fact) = fact { dt { (name) } dd { (fact) } } }
                @for (name, detail) in &verdict.details {
                    dt { (words::detail(name)) } dd { (words::plain(detail)) }
                }
                dt { "Device's time" } dd { (self.exact_time(alarm.time_ns())) }
                dt { "Id" } dd { code { (alarm.id) } }
            }
        }
    }
}
