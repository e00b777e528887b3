//! An outcome, for a person to read.

use std::fmt::Write;

use comfy_table::{CellAlignment, Table, presets};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use takt_wire::Verdict;

use crate::{Change, Figures, Outcome};

const LISTED_CHANGES: usize = 20;

impl Outcome {
    pub fn describe(&self, zone: &TimeZone) -> String {
        let mut text = format!("{} {}", self.asset, self.job);
        let mut runs = ["before", "after"];
        if let Some((from, to)) = self.from.zip(self.to) {
            let _ = write!(text, ", {} to {}", local(from, zone), local(to, zone));
            runs = ["live", "replay"];
        }
        let _ = writeln!(text, "\n\n{}\n", self.figures(runs).trim_fmt());
        let (compared, identical, changed) = (self.compared, self.identical, self.changed);
        let _ = match compared {
            0 => writeln!(text, "There was no verdict."),
            _ if identical == compared => {
                writeln!(text, "All {compared} verdicts are the same in every field.")
            }
            _ => writeln!(
                text,
                "{changed} of {compared} verdicts changed, and {identical} are the same in every field."
            ),
        };
        if let Some(shift) = self.mean_value_shift.filter(|shift| *shift > 0.0) {
            let _ = writeln!(text, "The estimates moved by {shift:.4} on average.");
        }
        if changed > 0 {
            let _ = writeln!(text, "\n{}", self.list(runs, zone).trim_fmt());
        }
        if changed > LISTED_CHANGES as u64 {
            let _ = writeln!(
                text,
                "These are the first {LISTED_CHANGES}; --json has more."
            );
        }
        for note in &self.notes {
            let _ = writeln!(text, "Note: {}", printable(note));
        }
        text
    }

    /// Rows that neither run fills are left out.
    fn figures(&self, runs: [&str; 2]) -> Table {
        type Cell = fn(&Figures) -> Option<String>;
        fn any(count: u64) -> Option<String> {
            (count > 0).then(|| count.to_string())
        }
        let false_ones = match self.job.as_str() {
            "breakage" => "false holds",
            _ => "false alarms",
        };
        let rows: [(&str, &str, Cell); 14] = [
            ("model", "none", |it| {
                let models: Vec<_> = it.models.iter().map(String::as_str).collect();
                (!models.is_empty()).then(|| models.join("\n"))
            }),
            ("operations", "", |it| Some(it.operations.to_string())),
            ("unknown", "", |it| Some(it.unknown.to_string())),
            ("alarms", "", |it| Some(it.alarms.to_string())),
            (
                "  that nobody labelled",
                "0",
                |it| any(it.unlabelled_alarms),
            ),
            ("setpoints", "0", |it| any(it.setpoints)),
            (false_ones, "", |it| Some(it.false_alarms.to_string())),
            ("  per 1,000 operations", "-", |it| {
                Some(format!("{:.2}", it.false_alarms_per_1000?))
            }),
            ("  on operations taken as good", "0", |it| {
                any(it.presumed_false)
            }),
            ("labelled faults", "", |it| Some(it.faults.to_string())),
            ("  missed", "", |it| {
                (it.faults > 0).then(|| it.misses.to_string())
            }),
            ("  median delay (s)", "-", |it| {
                Some(format!("{:.3}", it.median_delay_s?))
            }),
            ("mean error of the value", "-", |it| {
                Some(format!("{:.4}", it.mean_error?))
            }),
            ("wrong classes", "-", |it| {
                Some(it.wrong_classes?.to_string())
            }),
        ];
        let mut table = plain(["", runs[0], runs[1]]);
        for (name, blank, cell) in rows {
            let cells = [&self.before, &self.after].map(cell);
            if cells.iter().any(Option::is_some) {
                let cells = cells.map(|cell| cell.unwrap_or_else(|| blank.into()));
                table.add_row([name, &cells[0], &cells[1]]);
            }
        }
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table
    }

    fn list(&self, runs: [&str; 2], zone: &TimeZone) -> Table {
        let mut table = plain(["where", "label", runs[0], runs[1], "reason"]);
        for Change {
            before,
            after,
            truth,
        } in self.changes.iter().take(LISTED_CHANGES)
        {
            let Some(worse) = before.iter().chain(after).max_by_key(|it| it.verdict) else {
                continue;
            };
            let place = worse
                .file
                .clone()
                .or(worse.time.map(|time| local(time, zone)));
            let label = truth.as_ref().and_then(|truth| {
                let word = truth
                    .faulty
                    .map(|is| if is { "fault" } else { "good" }.into());
                word.or(truth.class.clone())
                    .or(truth.value.map(|value| value.to_string()))
            });
            let finding = |verdict: &Option<Verdict>| {
                verdict.as_ref().map(|verdict| match &verdict.label {
                    Some(class) => format!("{} ({class})", verdict.verdict),
                    None => verdict.verdict.to_string(),
                })
            };
            let cells = [
                place,
                label,
                finding(before),
                finding(after),
                Some(worse.reason.clone()),
            ];
            table.add_row(cells.map(|cell| printable(cell.as_deref().unwrap_or("-"))));
        }
        table
    }
}

fn plain<const N: usize>(header: [&str; N]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table
}

pub(crate) fn local(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone())
        .strftime("%F %T")
        .to_string()
}

/// Names and labels come from outside, and must not command the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
