//! The four forms of a result. In each, text stays text.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::json::writer::{LineDelimited, WriterBuilder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;

const TABLE_ROWS: usize = 1000;
const CELL_LETTERS: usize = 2000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// The first 1,000 rows, to read
    Table,
    Csv,
    /// One object a line
    Json,
    Parquet,
}

impl Format {
    pub fn of_file(file: &Path) -> Option<Self> {
        Self::from_str(file.extension()?.to_str()?, true).ok()
    }
}

pub async fn write(
    format: Format,
    mut rows: SendableRecordBatchStream,
    out: &mut (impl Write + Send),
) -> Result<()> {
    let schema = rows.schema();
    match format {
        Format::Table => {
            let (mut batches, mut room) = (Vec::new(), TABLE_ROWS);
            while let Some(batch) = rows.try_next().await? {
                batches.push(batch.slice(0, room.min(batch.num_rows())));
                let Some(left) = room.checked_sub(batch.num_rows()) else {
                    eprintln!("These are the first {TABLE_ROWS} rows. --format csv gives all.");
                    break;
                };
                room = left;
            }
            writeln!(out, "{}", table(&schema, &batches)?)?;
        }
        Format::Csv => {
            let names = schema.fields().iter().map(|it| csv_text(it.name(), false));
            writeln!(out, "{}", names.collect::<Vec<_>>().join(","))?;
            while let Some(batch) = rows.try_next().await? {
                write_csv(&batch, out)?;
            }
        }
        Format::Json => {
            let builder = WriterBuilder::new().with_explicit_nulls(true);
            let mut writer = builder.build::<_, LineDelimited>(out);
            while let Some(batch) = rows.try_next().await? {
                writer.write(&batch)?;
            }
            writer.finish()?;
        }
        Format::Parquet => {
            let properties = WriterProperties::builder()
                .set_compression(Compression::ZSTD(ZstdLevel::default()));
            // Without Arrow's own notes, readers see plain texts and not DataFusion's views.
            let options = ArrowWriterOptions::new()
                .with_properties(properties.build())
                .with_skip_arrow_metadata(true);
            let mut writer = ArrowWriter::try_new_with_options(out, schema, options)?;
            while let Some(batch) = rows.try_next().await? {
                writer.write(&batch)?;
            }
            writer.close()?;
        }
    }
    Ok(())
}

fn formatters<'a>(
    batch: &'a RecordBatch,
    options: &FormatOptions<'a>,
) -> Result<Vec<ArrayFormatter<'a>>> {
    let columns = batch.columns().iter();
    let formatters = columns.map(|column| ArrayFormatter::try_new(column, options));
    Ok(formatters.collect::<Result<_, _>>()?)
}

/// Shows what a terminal would act on.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (at, letter) in text.chars().enumerate() {
        match letter {
            _ if at == CELL_LETTERS => return shown + "…",
            _ if letter.is_control() => shown.extend(letter.escape_default()),
            _ => shown.push(letter),
        }
    }
    shown
}

pub fn table(schema: &Schema, batches: &[RecordBatch]) -> Result<String> {
    let mut table = Table::new();
    let names = schema.fields().iter().map(|field| printable(field.name()));
    table.load_style(presets::NOTHING).set_header(names);
    // The lines of a query's plan are DataFusion's own.
    let plan = schema
        .fields()
        .iter()
        .map(|it| it.name())
        .eq(["plan_type", "plan"]);
    let shown = |text: String| match plan {
        true => text.lines().map(printable).collect::<Vec<_>>().join("\n"),
        false => printable(&text),
    };
    let options = FormatOptions::new().with_timestamp_tz_format(Some("%F %T%.f%:z"));
    for batch in batches {
        let formatters = formatters(batch, &options)?;
        for row in 0..batch.num_rows() {
            table.add_row(formatters.iter().map(|it| shown(it.value(row).to_string())));
        }
    }
    for (column, field) in table.column_iter_mut().zip(schema.fields()) {
        if field.data_type().is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Ok(table.trim_fmt())
}

/// What a spreadsheet would take for a formula gets an apostrophe in front.
fn csv_text(text: &str, always_quoted: bool) -> String {
    let starts = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let formula = text.trim_start().starts_with(starts) && text.parse::<f64>().is_err();
    let plain = text.chars().all(|it| it.is_alphanumeric() || it == '_');
    match (formula, plain && !always_quoted) {
        (true, _) => format!("\"'{}\"", text.replace('"', "\"\"")),
        (_, false) => format!("\"{}\"", text.replace('"', "\"\"")),
        (_, true) => text.into(),
    }
}

/// Texts are quoted, so that an empty one is no null, and a `;` splits none in any locale.
fn write_csv(batch: &RecordBatch, out: &mut impl Write) -> Result<()> {
    let formatters = formatters(batch, &FormatOptions::new())?;
    let columns = batch.columns().iter().map(|column| {
        let kind = column.data_type();
        let bare = kind.is_numeric() || kind.is_temporal() || *kind == DataType::Boolean;
        (bare, column.logical_nulls())
    });
    let columns: Vec<_> = columns.zip(formatters).collect();
    for row in 0..batch.num_rows() {
        for (at, ((bare, nulls), formatter)) in columns.iter().enumerate() {
            out.write_all(if at == 0 { b"" } else { b"," })?;
            let cell = formatter.value(row);
            match bare {
                _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {}
                true => write!(out, "{cell}")?,
                false => out.write_all(csv_text(&cell.try_to_string()?, true).as_bytes())?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
