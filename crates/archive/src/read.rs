//! Reads rows back as what they were.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use arrow_array::RecordBatch;
use serde::de::DeserializeOwned;
use takt_wire::time::to_timestamp;
use takt_wire::{Column, Command, Echo, Evidence, Finding, Mode, Samples, Setpoint, Verdict};

use crate::codec::Hint;
use crate::rows::{AnswerRow, CommandRow, ReadingRow, SetpointRow, VerdictRow};
use crate::{Archive, Error, Part, Row, Selection, Table};

#[derive(Clone, Debug, PartialEq)]
pub struct ArchivedVerdict {
    /// Of the input that was decided on.
    pub offset: u64,
    pub born_ns: i64,
    pub mode: Mode,
    pub verdict: Verdict,
    pub evidence: Option<Evidence>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ArchivedSetpoint {
    pub offset: u64,
    pub job: String,
    pub mode: Mode,
    pub setpoint: Setpoint,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ArchivedCommand {
    pub offset: u64,
    pub time_ns: i64,
    pub command: Command,
    /// `None` until the steps' answer is archived.
    pub answer: Option<Echo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Only {
    All,
    Alarms,
}

/// What the names of [`Finding`] and [`Mode`] stand for.
fn named<T: DeserializeOwned>(name: String) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}

fn parsed<T: DeserializeOwned>(json: Option<String>) -> serde_json::Result<Option<T>> {
    json.map(|json| serde_json::from_str(&json)).transpose()
}

fn verdict(asset: &str, row: VerdictRow) -> serde_json::Result<ArchivedVerdict> {
    Ok(ArchivedVerdict {
        offset: row.offset,
        born_ns: row.born.0,
        mode: named(row.mode)?,
        evidence: parsed(row.evidence)?,
        verdict: Verdict {
            id: Some(row.id),
            asset: Some(asset.into()),
            time: Some(to_timestamp(row.time_ns as i64)),
            job: row.job,
            score: row.score,
            value: row.value,
            label: row.label,
            subject: row.subject,
            model: row.model,
            details: parsed(row.details)?.unwrap_or_default(),
            ..Verdict::new(named(row.verdict)?, row.reason)
        },
    })
}

fn setpoint(row: SetpointRow) -> serde_json::Result<ArchivedSetpoint> {
    Ok(ArchivedSetpoint {
        offset: row.offset,
        job: row.job,
        mode: named(row.mode)?,
        setpoint: Setpoint {
            id: row.id,
            seq: row.seq,
            name: row.name,
            value: row.value,
            subject: row.subject,
            issued_at: to_timestamp(row.time.0),
            expires_at: to_timestamp(row.expires.0),
            reason: row.reason,
            model: row.model,
        },
    })
}

impl Archive {
    pub(crate) fn typed<R: Row>(&self, part: &Part, batch: &RecordBatch) -> Result<Vec<R>, Error> {
        R::read(batch).ok_or_else(|| self.damaged(part, "its columns are not the table's"))
    }

    /// Hands each selected row of a file to `take`. `None` if the file is gone.
    fn each_row<R: Row>(
        &self,
        part: &Part,
        selection: &Selection,
        hint: Hint<'_>,
        mut take: impl FnMut(R) -> Result<(), Error>,
    ) -> Result<Option<()>, Error> {
        let Some(batches) = self.batches(part, selection, hint)? else {
            return Ok(None);
        };
        for batch in batches {
            let rows = self.typed(part, &batch?)?;
            rows.into_iter().try_for_each(&mut take)?;
        }
        Ok(Some(()))
    }

    /// Folds the selected rows into a value, which starts afresh if a file is merged meanwhile.
    fn gather<R: Row, T: Default>(
        &self,
        table: Table,
        selection: &Selection,
        hint: Hint<'_>,
        take: impl Fn(&mut T, &Part, R) -> Result<(), Error>,
    ) -> Result<T, Error> {
        self.despite_merges(|| {
            let mut gathered = T::default();
            for part in self.parts(table, selection)? {
                let take = |row| take(&mut gathered, &part, row);
                if self.each_row(&part, selection, hint, take)?.is_none() {
                    return Ok(None);
                }
            }
            Ok(Some(gathered))
        })
    }

    /// The selected rows as `convert` makes them, oldest first.
    fn converted<R: Row, T>(
        &self,
        table: Table,
        selection: &Selection,
        convert: impl Fn(&str, R) -> serde_json::Result<T>,
    ) -> Result<Vec<T>, Error> {
        let take = |rows: &mut Vec<_>, part: &Part, row: R| {
            let (time_ns, row) = (row.time_ns(), convert(&part.folder.asset, row));
            rows.push((time_ns, row.map_err(|error| self.damaged(part, error))?));
            Ok(())
        };
        let mut rows = self.gather(table, selection, Hint::default(), take)?;
        rows.sort_by_key(|(time_ns, _)| *time_ns);
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    /// Oldest first, like all that follow.
    pub fn rows<R: Row>(&self, table: Table, selection: &Selection) -> Result<Vec<R>, Error> {
        self.converted(table, selection, |_, row| Ok(row))
    }

    pub fn verdicts(&self, selection: &Selection) -> Result<Vec<ArchivedVerdict>, Error> {
        self.converted(Table::Verdicts, selection, verdict)
    }

    /// Those of models that ran in shadow beside the live one.
    pub fn candidate_verdicts(&self, selection: &Selection) -> Result<Vec<ArchivedVerdict>, Error> {
        self.converted(Table::CandidateVerdicts, selection, verdict)
    }

    pub fn setpoints(&self, selection: &Selection) -> Result<Vec<ArchivedSetpoint>, Error> {
        self.converted(Table::Setpoints, selection, |_, row| setpoint(row))
    }

    pub fn commands(&self, selection: &Selection) -> Result<Vec<ArchivedCommand>, Error> {
        let answers = self.converted(Table::Answers, selection, |asset, row: AnswerRow| {
            let echo = Echo {
                id: row.id.clone(),
                command: row.command,
                accepted: row.accepted,
                reason: row.reason,
            };
            Ok(((asset.to_owned(), row.offset, row.id), echo))
        })?;
        let answers: HashMap<_, _> = answers.into_iter().collect();
        self.converted(Table::Commands, selection, |asset, row: CommandRow| {
            let answer = answers.get(&(asset.into(), row.offset, row.id.clone()));
            Ok(ArchivedCommand {
                offset: row.offset,
                time_ns: row.time.0,
                answer: answer.cloned(),
                command: Command {
                    id: row.id,
                    name: row.command,
                    job: row.job.unwrap_or_default(),
                    arguments: row.arguments,
                    refused: row.refused.unwrap_or_default(),
                    by: row.sender.unwrap_or_default(),
                },
            })
        })
    }

    pub fn verdict(
        &self,
        asset: &str,
        id: &str,
        time_ns: i64,
    ) -> Result<Option<ArchivedVerdict>, Error> {
        let instant = Selection::of(asset).during(time_ns..time_ns.saturating_add(1));
        let mut verdicts = self.verdicts(&instant)?.into_iter();
        Ok(verdicts.find(|found| found.verdict.id.as_deref() == Some(id)))
    }

    /// Newest first. It reads only as far back as it must.
    pub fn latest_verdicts(
        &self,
        selection: &Selection,
        only: Only,
        limit: usize,
    ) -> Result<Vec<ArchivedVerdict>, Error> {
        let alarm = Finding::Alarm.to_string();
        let hint = Hint {
            column: if only == Only::Alarms { "verdict" } else { "" },
            values: &[&alarm],
        };
        let latest = self.despite_merges(|| {
            let mut parts = self.parts(Table::Verdicts, selection)?;
            parts.sort_by_key(|part| Reverse(part.times_ns.end));
            let mut latest: Vec<(usize, VerdictRow)> = Vec::new();
            for (at, part) in parts.iter().enumerate() {
                let newer = |(_, row): &(_, VerdictRow)| row.time.0 >= part.times_ns.end;
                if latest.len() == limit && latest.iter().all(newer) {
                    break;
                }
                let take = |row: VerdictRow| {
                    latest.extend((only == Only::All || row.verdict == alarm).then_some((at, row)));
                    Ok(())
                };
                if self.each_row(part, selection, hint, take)?.is_none() {
                    return Ok::<_, Error>(None);
                }
                latest.sort_by_key(|(_, row)| Reverse((row.time, row.offset)));
                latest.truncate(limit);
            }
            Ok(Some((parts, latest)))
        });
        let (parts, latest) = latest?;
        let convert = |(at, row): (usize, _)| {
            verdict(&parts[at].folder.asset, row).map_err(|error| self.damaged(&parts[at], error))
        };
        latest.into_iter().map(convert).collect()
    }

    /// The samples of these tags, or of all if none is named, each tag in the order of the device's
    /// time. A tag that has any text is given as texts. More than `max_rows` are an error.
    pub fn readings(
        &self,
        asset: &str,
        tags: &[&str],
        times_ns: Range<i64>,
        max_rows: usize,
    ) -> Result<BTreeMap<String, Samples>, Error> {
        type Cells = Vec<(i64, Option<f64>, Option<String>)>;
        let take =
            |(count, by_tag): &mut (usize, BTreeMap<_, Cells>), _: &Part, row: ReadingRow| {
                if tags.is_empty() || tags.contains(&row.tag.as_str()) {
                    *count += 1;
                    let cells = by_tag.entry(row.tag).or_default();
                    cells.push((row.time.0, row.value, row.text));
                }
                match *count > max_rows {
                    true => Err(Error(format!("that time has more than {max_rows} samples"))),
                    false => Ok(()),
                }
            };
        let hint = Hint {
            column: "tag",
            values: tags,
        };
        let selection = Selection::of(asset).during(times_ns);
        let (_, by_tag) = self.gather(Table::Readings, &selection, hint, take)?;
        let samples = |(tag, mut cells): (String, Cells)| {
            cells.sort_by_key(|(time_ns, ..)| *time_ns);
            let time_ns = cells.iter().map(|(time_ns, ..)| *time_ns).collect();
            let column = if cells.iter().any(|(.., text)| text.is_some()) {
                let text = |(_, value, text): (_, Option<f64>, Option<String>)| {
                    text.or(value.map(|it| it.to_string())).unwrap_or_default()
                };
                Column::of_texts(&tag, cells.into_iter().map(text).collect())
            } else {
                let numbers = cells.iter().map(|(_, value, _)| value.unwrap_or(f64::NAN));
                Column::of_numbers(&tag, numbers.collect())
            };
            let columns = vec![column];
            (tag, Samples { time_ns, columns })
        };
        Ok(by_tag.into_iter().map(samples).collect())
    }
}
