//! What training tells: a summary for the terminal, and `report.html`.

use takt_learn::{Comparison, Plot, Report};
use takt_wire::time;

use super::history::History;
use super::identify::{Rank, Standing};
use super::network::Corrector;
use super::{Candidate, Validation};
use crate::layout::Layout;
use crate::model::{Process, Response};
use crate::{Mpc, figure};

const RANKS_IN_SUMMARY: usize = 15;

pub(super) struct Findings<'a> {
    /// With every tag that was ranked.
    pub layout: &'a Layout,
    pub history: &'a History,
    pub kept: &'a Candidate,
    pub validation: &'a Validation,
}

impl Findings<'_> {
    fn seconds(&self, periods: f64) -> f64 {
        periods * time::to_seconds(self.layout.period_ns)
    }

    fn target(&self) -> &str {
        self.layout.target.as_deref().unwrap_or_default()
    }

    fn opening(&self) -> String {
        format!(
            "{} periods of {} s, with {} readings of {}. {} of {} tags are used.",
            self.history.len(),
            figure(self.seconds(1.0)),
            self.history.read_in(0..self.history.len()).len(),
            self.target(),
            self.kept.inputs.len(),
            self.layout.inputs.len(),
        )
    }

    fn rank(&self, rank: &Rank) -> [String; 3] {
        let standing = match rank.standing {
            Standing::Selected => "used",
            Standing::Idle => "not used",
            Standing::Follower => "not used: it follows the handle",
        };
        let name = self.layout.inputs[rank.input].name.clone();
        [name, format!("{:.0}", rank.evidence), standing.into()]
    }

    fn named<'p>(&self, process: &'p Process) -> impl Iterator<Item = (&str, &'p Response)> {
        let inputs = self.kept.fitted.layout.inputs.iter();
        inputs
            .map(|input| input.name.as_str())
            .zip(&process.responses)
    }

    fn responses(&self, process: &Process) -> Vec<[String; 5]> {
        let row = |(name, it): (&str, &Response)| {
            let times = [it.lag, it.second_lag, it.dead_time as f64];
            let [lag, second_lag, dead_time] = times.map(|it| figure(self.seconds(it)));
            [name.into(), figure(it.gain), lag, dead_time, second_lag]
        };
        self.named(process).map(row).collect()
    }

    pub fn summary(&self) -> String {
        let mut lines = vec![
            self.opening(),
            "\nTags, by the evidence of their effect:".into(),
        ];
        let ranks: Vec<_> = self
            .kept
            .ranking
            .iter()
            .take(RANKS_IN_SUMMARY)
            .map(|it| self.rank(it))
            .collect();
        let width = ranks
            .iter()
            .map(|[name, ..]| name.chars().count())
            .max()
            .unwrap_or(0);
        let line = |[name, evidence, standing]: [String; 3]| {
            format!("  {name:width$}  {evidence:>6}  {standing}")
        };
        lines.extend(ranks.into_iter().map(line));
        if let Some(process) = self.kept.fitted.process() {
            lines.push(format!("\nResponses of {}:", self.target()));
            lines.extend(self.responses(process).into_iter().map(
                |[name, gain, lag, dead_time, second_lag]| {
                    let second = match &second_lag[..] {
                        "0" => String::new(),
                        _ => format!(", second lag {second_lag} s"),
                    };

                    format!(
                        "  {name:width$}  gain {gain}, lag {lag} s, dead time {dead_time} s{second}"
                    )
                },
            ));
        }
        let comparison: &Comparison = &self.validation.comparison;
        lines.push(format!("\n{JUDGED}\n{comparison}\n"));
        lines.join("\n")
    }

    pub fn page(&self, corrector: Option<&Corrector>) -> String {
        let (target, history, validation) = (self.target(), self.history, self.validation);
        let timed = |at: &usize, value: f64| (self.seconds(*at as f64), value);
        let actual = || validation.at.iter().map(|at| history.target[*at]);
        let predicted = || validation.predicted.iter().copied();
        let over_time = Plot::new("The last quarter", "time (s)", target)
            .line(
                "read",
                validation
                    .at
                    .iter()
                    .zip(actual())
                    .map(|(at, it)| timed(at, it)),
            )
            .line(
                "predicted",
                validation
                    .at
                    .iter()
                    .zip(predicted())
                    .map(|(at, it)| timed(at, it)),
            );
        let against = Plot::new("Predicted against read", "read", "predicted");
        let mut report = Report::new(&format!("Control model of {target}"));
        report.paragraph(&self.opening());
        report
            .heading("Validation")
            .paragraph(JUDGED)
            .comparison(&validation.comparison);
        report.plot(&over_time).plot(
            &against
                .scatter(target, actual().zip(predicted()))
                .diagonal(),
        );
        if let Some(corrector) = corrector {
            report.plot(
                &corrector
                    .lstm
                    .curve
                    .plot("The LSTM, on what the linear model leaves"),
            );
        }
        if let Some(process) = self.kept.fitted.process() {
            self.add_responses(&mut report, process);
        }
        let ranks: Vec<_> = self.kept.ranking.iter().map(|it| self.rank(it)).collect();
        report.heading("Tags").paragraph(
            "Evidence is twice the log-likelihood that a tag adds to the others: about the square \
             of a t value. Tags that are constant, or only count up, are not listed.",
        );
        report
            .table(&["tag", "evidence", "standing"], &ranks)
            .to_html()
    }

    fn add_responses(&self, report: &mut Report, process: &Process) {
        let handle = &process.responses[0];
        let settled = |it: &Response| it.dead_time as f64 + 4.0 * (it.lag + it.second_lag) + 2.0;
        let end = process.responses.iter().map(settled).fold(0.0, f64::max) as usize;
        let title = "Response to a step of one standard deviation";
        let mut steps = Plot::new(title, "time (s)", self.target());
        for ((name, it), seen) in self.named(process).zip(&self.kept.fitted.inputs) {
            let rise = std::iter::repeat_n(0.0, it.dead_time).chain(it.rise());
            let point = |(at, risen)| (self.seconds(at as f64), seen.sd * it.gain * risen);
            steps = steps.line(name, (0..=end).zip(rise).map(point));
        }
        let tag = self.layout.handle().unwrap_or_default();
        let moves = self.history.series(0).values.iter().enumerate();
        let moves = moves.map(|(at, value)| (self.seconds(at as f64), *value));
        report
            .heading("Responses")
            .table(
                &["tag", "gain", "lag (s)", "dead time (s)", "second lag (s)"],
                &self.responses(process),
            )
            .plot(&steps)
            .plot(&Plot::new("The handle in the history", "time (s)", tag).line(tag, moves))
            .paragraph(&format!(
                "Unless the settings say otherwise, horizon is {} and move_weight is {}.",
                Mpc::default_horizon(handle),
                figure(Mpc::default_move_weight(handle)),
            ));
    }
}

const JUDGED: &str = "Fitted on the first three quarters, and judged on the last:";
