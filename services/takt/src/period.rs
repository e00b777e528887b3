//! `--from` and `--to`, for the commands that read the archive.

use anyhow::{Context, ensure};
use takt_settings::Calendar;
use takt_wire::time;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Period {
    /// Where to begin: 2027-01-04 or "2027-01-04 06:00" in the plant's time zone, RFC 3339, or a time ago such as 8h or 3d
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// Where to end [default: where the archive does]
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
}

impl Period {
    /// Its start, if one is given, and its end.
    pub fn resolve(&self, calendar: &Calendar) -> anyhow::Result<(Option<i64>, i64)> {
        let now = time::to_timestamp(takt_telemetry::clock());
        let in_ns = |it| time::from_timestamp(it).clamp(time::VALID.start, time::VALID.end);
        let read = |option: &str, text: &Option<String>| {
            let read = |text: &String| {
                calendar.instant(text, now).map(in_ns).with_context(|| {
                    format!("--{option} {text:?} is no time such as 2027-01-04, \"2027-01-04 06:00\" or 8h")
                })
            };
            text.as_ref().map(read).transpose()
        };
        let (from_ns, to_ns) = (read("from", &self.from)?, read("to", &self.to)?);
        let to_ns = to_ns.unwrap_or(time::VALID.end);
        ensure!(from_ns.unwrap_or(0) < to_ns, "--from must be before --to");
        Ok((from_ns, to_ns))
    }
}
