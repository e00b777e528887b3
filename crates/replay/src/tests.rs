mod cycles;
mod history;
mod tally;

use serde_json::json;
use takt_wire::{Finding, Verdict, time};

use crate::Truth;
use crate::truth::Truths;

/// A verdict on the operation that began at `start_s`, given `elapsed_s` into it.
fn on(subject: &str, finding: Finding, start_s: f64, elapsed_s: f64) -> Verdict {
    let time_ns = time::from_seconds(start_s + elapsed_s);
    let mut verdict = Verdict {
        id: Some(takt_wire::verdict_id(
            "lathe1", "breakage", time_ns, finding, subject,
        )),
        time: Some(time::to_timestamp(time_ns)),
        subject: Some(subject.into()),
        ..Verdict::new(finding, "")
    };
    verdict.details.insert("elapsed_s".into(), json!(elapsed_s));
    verdict
}

fn labelled<'a>(labels: impl IntoIterator<Item = (&'a Verdict, &'a str, Option<f64>)>) -> Truths {
    let entry = |(verdict, label, value): (&Verdict, _, _)| {
        let mut truth = Truth::default();
        truth.take(Some(label), value);
        (verdict.id.clone().unwrap(), truth)
    };
    labels.into_iter().map(entry).collect()
}
