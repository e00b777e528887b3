//! The decide step: a verdict for each assessment, and one `tool_change` for each worn tool.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use takt_pipeline::Desk;
use takt_wire::{Finding, Mode, Verdict};

use crate::TOOL_CHANGE;
use crate::score::{Assessment, Score};

const MAX_ASKED: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Deciding {
    /// `None` until the first window.
    pub sight: Option<Result<(), String>>,
    /// The lives whose end has been asked for, and in which mode.
    asked: VecDeque<(u64, Mode)>,
}

impl Deciding {
    pub fn take(&mut self, score: Score, limit: f64, desk: &mut Desk<'_>) {
        let assessment = match score {
            Score::Sight(sight) => return self.sight = Some(sight),
            Score::Assessment(assessment) => assessment,
        };
        let verdict = verdict(&assessment, limit);
        // A second request could change the new tool too. Advice does not count as a request.
        let request = (assessment.life, desk.mode());
        if verdict.verdict == Finding::Alarm
            && !assessment.replaced
            && !self.asked.contains(&request)
            && (desk.raise(TOOL_CHANGE, &subject(&assessment), &verdict.reason)).is_ok()
        {
            self.asked.truncate(MAX_ASKED - 1);
            self.asked.push_front(request);
        }
        desk.verdict(assessment.time_ns, verdict);
        if let Some(evidence) = assessment.evidence {
            desk.show(evidence);
        }
    }

    /// The machine refused the last request, so the tool's next cut asks again.
    pub fn refused(&mut self) {
        self.asked.pop_front();
    }
}

fn subject(assessment: &Assessment) -> String {
    match &assessment.tool {
        Some(number) if number.parse::<u64>().is_ok() => format!("T{number}"),
        Some(name) => name.clone(),
        None => "tool".into(),
    }
}

fn rounded(value: f64, digits: i32) -> f64 {
    (value * 10f64.powi(digits)).round() / 10f64.powi(digits)
}

fn verdict(assessment: &Assessment, limit: f64) -> Verdict {
    let subject = subject(assessment);
    let mut verdict = Verdict::new(Finding::Unknown, "");
    let mut said = Vec::from_iter(assessment.doubt.clone());
    if let Some(estimate) = assessment.estimate {
        let (wear, low, high) = (estimate.wear, estimate.low, estimate.high);
        let measured = format!("{subject}: flank wear {wear:.2} mm ({low:.2} to {high:.2})");
        if wear >= limit {
            verdict.verdict = Finding::Alarm;
            said.insert(0, format!("{measured} has reached the limit of {limit} mm"));
        } else if assessment.doubt.is_none() {
            verdict.verdict = Finding::Ok;
            let left = estimate.remaining_cuts;
            said.push(format!("{measured}, about {left:.1} cuts to the limit"));
            if assessment.cuts == 1 {
                said.push("its first cut, so it is taken to be new".into());
            }
        }
        verdict.value = Some(rounded(wear, 6));
        verdict.score = Some(rounded(wear / limit, 6));
        let details = [
            ("low", rounded(low, 6)),
            ("high", rounded(high, 6)),
            ("limit", limit),
            ("remaining_s", rounded(estimate.remaining_s, 1)),
            ("remaining_cuts", rounded(estimate.remaining_cuts, 1)),
        ];
        let details = details.map(|(name, value)| (name.into(), value.into()));
        verdict.details.extend(details);
    }
    let without = assessment.without_context.as_ref();
    said.extend(without.map(|why| format!("from the sensors alone, since {why}")));
    verdict
        .details
        .insert("cuts".into(), assessment.cuts.into());
    let speed = assessment.speed.map(|rpm| ("speed".into(), rpm.into()));
    verdict.details.extend(speed);
    Verdict {
        reason: said.join("; "),
        subject: Some(subject),
        ..verdict
    }
}
