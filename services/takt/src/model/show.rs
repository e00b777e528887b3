//! `takt model list` and `show`.

use comfy_table::Table;
use serde_json::{Value, json};
use takt_model::Folder;
use takt_registry::{Entry, Error, Ledger};

use super::Site;

/// A list of all assets shows so many changes.
const LATEST_CHANGES: usize = 10;
const CHANGE_FIELDS: [&str; 8] = [
    "time", "asset", "job", "action", "from", "to", "by", "comment",
];

/// On one line, whatever it holds.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.replace(char::is_control, " "),
        other => other.to_string(),
    }
}

fn table(title: &str, fields: &[&str], rows: &[Value]) -> String {
    if rows.is_empty() {
        return format!("{title}: none\n\n");
    }
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(fields);
    for row in rows {
        table.add_row(fields.iter().map(|field| cell(&row[field])));
    }
    format!("{title}:\n{}\n\n", table.trim_fmt())
}

fn changes(ledger: &Ledger, meant: impl Fn(&Entry) -> bool) -> Vec<Value> {
    let entries = ledger.entries().iter().filter(|entry| meant(entry));
    let row = |entry: &Entry| {
        let mut row = json!(entry);
        row["time"] = format!("{:.0}", entry.time).into();
        row
    };
    entries.map(row).collect()
}

pub fn list(site: &Site, only: Option<&str>, json: bool) -> anyhow::Result<String> {
    let ledger = site.registry.history()?;
    let all = || site.plant.assets.keys().map(String::as_str).collect();
    let mut jobs = Vec::new();
    for asset in only.map_or_else(all, |asset| vec![asset]) {
        for filed in site.jobs(asset)? {
            let standing = ledger.standing(asset, &filed.job);
            let below = standing.promoted.iter().rev().nth(1).map(String::as_str);
            let promoted = !standing.promoted.is_empty();
            jobs.push(json!({
                "asset": asset,
                "job": filed.job,
                "model": standing.live(filed).version(),
                "from": if promoted { Some("promotion") } else { filed.version().and(Some(&filed.model[..])) },
                "candidate": standing.candidate,
                "rollback_to": below.or(filed.version()).filter(|_| promoted),
            }));
        }
    }
    let mut versions = Vec::new();
    for version in site.registry.versions()? {
        match site.registry.describe(&version) {
            Ok(it) if only.is_some() && jobs.iter().all(|job| job["job"] != it.job) => {}
            Ok(it) => versions.push(json!({
                "version": version,
                "job": it.job,
                "stored": format!("{:.0}", it.stored),
                "bytes": it.bytes,
            })),
            Err(Error::Store(error)) => return Err(error.into()),
            Err(_) => versions.push(json!({ "version": version, "job": "(damaged)" })),
        }
    }
    versions.sort_by_cached_key(|version| cell(&version["stored"]));
    let mut changes = changes(&ledger, |entry| only.is_none_or(|it| it == entry.asset));
    if json {
        return Ok(json!({ "jobs": jobs, "versions": versions, "changes": changes }).to_string());
    }
    if only.is_none() {
        changes.drain(..changes.len().saturating_sub(LATEST_CHANGES));
    }
    let fields = ["asset", "job", "model", "from", "candidate", "rollback_to"];
    Ok([
        table("Jobs", &fields, &jobs),
        table(
            "Stored models",
            &["version", "job", "stored", "bytes"],
            &versions,
        ),
        table("Changes", &CHANGE_FIELDS, &changes),
    ]
    .concat())
}

/// One row for each value, named by its path.
fn figures(path: &str, value: &Value, rows: &mut Vec<Value>) {
    let mut below = |name: &str, value| {
        figures(
            format!("{path}.{name}").trim_start_matches('.'),
            value,
            rows,
        )
    };
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(name, it)| below(name, it)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            (items.iter().zip(1..)).for_each(|(it, at)| below(&at.to_string(), it));
        }
        _ => rows.push(json!({ "figure": path, "value": value })),
    }
}

pub fn model(folder: &Folder, ledger: Option<&Ledger>, json: bool) -> anyhow::Result<String> {
    let (version, job) = (folder.version(), folder.job());
    let files = folder.contents();
    let files = Vec::from_iter(files.map(|(name, it)| json!({ "name": name, "bytes": it.len() })));
    let touches = |entry: &Entry| {
        [&entry.from, &entry.to]
            .iter()
            .any(|it| it.as_deref() == Some(version))
    };
    let changes = ledger.map(|ledger| changes(ledger, touches));
    let validation = folder.validation();
    if json {
        let all = json!({ "version": version, "job": job, "validation": validation, "files": files, "changes": changes });
        return Ok(all.to_string());
    }
    let mut rows = Vec::new();
    figures("", validation, &mut rows);
    Ok([
        format!(
            "Model {version}, for {}. Its content matches its version.\n\n",
            cell(&job.into())
        ),
        table("Validation", &["figure", "value"], &rows),
        table("Files", &["name", "bytes"], &files),
        changes.map_or_else(String::new, |it| table("Changes", &CHANGE_FIELDS, &it)),
    ]
    .concat())
}
