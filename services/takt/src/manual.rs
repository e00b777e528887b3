//! The reference pages under `docs/` that are made from the code.
//!
//! `TAKT_WRITE_DOCS=1 cargo test -p takt` writes them.

use std::path::Path;

use takt_settings::{AssetSettings, JobSettings, Plant, reference};
use takt_stage::jobs;

const MARK: &str =
    "<!-- Made from the code below this line: TAKT_WRITE_DOCS=1 cargo test -p takt -->\n";

fn plant_settings() -> String {
    let mut page = format!("\n## The plant\n\n{}", reference(&Plant::schema()));
    page += &format!(
        "\n## `[assets.NAME]`\n\n{}",
        reference(&schemars::schema_for!(AssetSettings))
    );
    page += &format!(
        "\n## Every job\n\n{}",
        reference(&schemars::schema_for!(JobSettings))
    );
    for job in jobs::ALL {
        page += &format!(
            "\n## `[assets.NAME.{}]`\n\n{}",
            job.name,
            reference(&(job.schema)())
        );
    }
    page
}

fn help(command: &mut clap::Command, page: &mut String) {
    if command.has_subcommands() {
        let own = command
            .get_subcommands_mut()
            .filter(|sub| sub.get_name() != "help");
        return own.for_each(|sub| help(sub, page));
    }
    let name = command.get_bin_name().unwrap_or_default().to_owned();
    let text = command.render_long_help().to_string();
    let lines: Vec<_> = text
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .collect();
    *page += &format!("\n## {name}\n\n```text\n{}\n```\n", lines.join("\n"));
}

#[test]
fn the_reference_pages_are_current() {
    let (mut command, mut commands) = (crate::command(), String::new());
    command.build();
    help(&mut command, &mut commands);
    let pages = [
        ("settings.md", plant_settings()),
        (
            "edge-settings.md",
            format!("\n{}", reference(&takt_edge::Edge::schema())),
        ),
        (
            "metrics.md",
            format!("\n{}", takt_telemetry::metrics::reference()),
        ),
        ("commands.md", commands),
    ];
    for (name, made) in pages {
        let file = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../docs")
            .join(name);
        let page = std::fs::read_to_string(&file).unwrap();
        let (written, stored) = page.split_once(MARK).unwrap();
        if std::env::var_os("TAKT_WRITE_DOCS").is_some() {
            std::fs::write(&file, [written, MARK, &made].concat()).unwrap();
        } else {
            assert!(
                stored == made,
                "docs/{name} is out of date; TAKT_WRITE_DOCS=1 renews it"
            );
        }
    }
}
