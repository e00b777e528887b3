//! The report of a shift.
//!
//! Each section is a query that gives an asset, a subject and some figures. People get a table for
//! each section, and programs one row for each figure.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use jiff::Timestamp;
use takt_settings::History;

use crate::output::{self, Format, printable};
use crate::period::Period;
use crate::session::Session;

/// It follows a query that defines `measured`.
macro_rules! capability {
    ($file:literal) => {
        concat!(include_str!($file), include_str!("report/capability.sql"))
    };
}

struct Query {
    section: &'static str,
    sql: &'static str,
    parameters: Vec<(&'static str, ScalarValue)>,
}

fn queries(history: &History) -> Vec<Query> {
    let mut queries = Vec::new();
    let mut add = |section, sql, parameters| {
        queries.push(Query {
            section,
            sql,
            parameters,
        });
    };
    let about = |asset: &str, tag: &str| vec![("asset", asset.into()), ("tag", tag.into())];
    add("alarms", include_str!("report/alarms.sql"), Vec::new());
    add("holds", include_str!("report/holds.sql"), Vec::new());
    add("tools", include_str!("report/tools.sql"), Vec::new());
    add("tool life", include_str!("report/life.sql"), Vec::new());
    add("rejects", include_str!("report/samples.sql"), Vec::new());
    for (asset, report) in &history.reports {
        if let Some(tag) = &report.rejects {
            let sql = include_str!("report/rejects.sql");
            add("rejects", sql, about(asset, tag));
        }
    }
    add("capability", capability!("report/steered.sql"), Vec::new());
    for (asset, report) in &history.reports {
        for (tag, [low, high]) in &report.limits {
            let mut parameters = about(asset, tag);
            parameters.extend([("low", (*low).into()), ("high", (*high).into())]);
            add("capability", capability!("report/limited.sql"), parameters);
        }
    }
    add("setpoints", include_str!("report/levels.sql"), Vec::new());
    for (asset, report) in &history.reports {
        if let Some(material) = &report.material {
            let mut parameters = about(asset, &material.tag);
            parameters.extend([
                ("rate", material.rate.as_deref().into()),
                ("scale", material.scale.into()),
                ("unit", material.unit.as_str().into()),
            ]);
            add("material", include_str!("report/material.sql"), parameters);
        }
    }
    queries
}

pub async fn write(
    session: &Session,
    history: &History,
    period: &Period,
    format: Format,
    out: &mut (impl Write + Send),
) -> Result<()> {
    let [from, to] = [period.times.start, period.times.end].map(|time| session.time(time));
    session.define_period(period);
    let mut results = Vec::new();
    for query in queries(history) {
        let rows = session.run(query.sql, query.parameters).await?;
        let batches: Vec<_> = rows.try_collect().await?;
        let filled = batches.into_iter().filter(|batch| batch.num_rows() > 0);
        results.extend(filled.map(|batch| (query.section, batch)));
    }
    if format == Format::Table {
        return write_sections(&title(history, period), &results, out);
    }
    let times = ["from", "to"].map(|name| Field::new(name, from.data_type(), false));
    let texts = ["section", "asset", "subject", "figure"];
    let texts = texts.map(|name| Field::new(name, DataType::Utf8, true));
    let value = [Field::new("value", DataType::Float64, true)];
    let schema = Arc::new(Schema::new([&times[..], &texts, &value].concat()));
    let mut figures = Vec::new();
    for (section, batch) in &results {
        let count = batch.num_rows();
        let same = |text: &str| Arc::new(StringArray::new_repeated(text, count)) as ArrayRef;
        for (field, values) in batch.schema().fields().iter().zip(batch.columns()).skip(2) {
            let columns = vec![
                from.to_array_of_size(count)?,
                to.to_array_of_size(count)?,
                same(section),
                cast(batch.column(0), &DataType::Utf8)?,
                cast(batch.column(1), &DataType::Utf8)?,
                same(field.name()),
                cast(values, &DataType::Float64)?,
            ];
            figures.push(RecordBatch::try_new(schema.clone(), columns)?);
        }
    }
    let rows = MemoryStream::try_new(figures, schema, None)?;
    output::write(format, Box::pin(rows), out).await
}

fn title(history: &History, Period { shift, times }: &Period) -> String {
    let zone = &history.calendar.zone;
    let local = |time: Timestamp| {
        let time = time.to_zoned_datetime(zone.clone());
        time.strftime("%a %F %H:%M %Z").to_string()
    };
    let hours = times.end.duration_since(times.start).as_secs_f64() / 3600.0;
    let name = shift
        .as_deref()
        .map_or("Report".into(), |name| format!("Shift {}", printable(name)));
    let (from, to, hours) = (
        local(times.start),
        local(times.end),
        (hours * 100.0).round() / 100.0,
    );
    format!("{name}: {from} to {to}, {hours} h")
}

fn write_sections(
    title: &str,
    results: &[(&str, RecordBatch)],
    out: &mut impl Write,
) -> Result<()> {
    writeln!(out, "{title}")?;
    if results.is_empty() {
        writeln!(out, "\nThe archive has nothing of that time.")?;
    }
    for section in results.chunk_by(|a, b| a.0 == b.0) {
        let batches: Vec<_> = section.iter().map(|(_, batch)| batch.clone()).collect();
        let table = output::table(&batches[0].schema(), &batches)?;
        writeln!(out, "\n{}\n{table}", section[0].0.to_uppercase())?;
    }
    Ok(())
}
