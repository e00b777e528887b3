//! What `takt sql` needs of `plant.toml`. It reads no other table, and so none of their secrets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::calendar::{Calendar, default_shifts};
use crate::storage::ArchiveTable;
use crate::{ArchiveSettings, Document, Mistakes, S3, default_data_dir};

#[derive(Deserialize)]
struct Keys {
    #[serde(default = "default_data_dir")]
    data_dir: PathBuf,
    time_zone: Option<String>,
    #[serde(default = "default_shifts")]
    shifts: BTreeMap<String, String>,
    #[serde(default)]
    archive: ArchiveTable,
    #[serde(default)]
    s3: S3,
}

/// What the shift report takes from the asset's tags.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// Tags whose Cpk is reported, each with its lower and upper limit: `{ bore = [9.98, 10.02] }`.
    #[serde(default)]
    pub limits: BTreeMap<String, [f64; 2]>,
    /// A tag with a sample for each piece, which is not zero for a reject.
    pub rejects: Option<String>,
    /// How the material used is counted.
    pub material: Option<Material>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Material {
    /// The tag of the amount in one piece.
    pub tag: String,
    /// The tag of the pieces a minute. Without it, each sample of `tag` is one piece.
    pub rate: Option<String>,
    /// The report's unit.
    pub unit: String,
    /// The report's units in one of the tag's: `1e-6` from mg to kg.
    #[serde(default = "one")]
    pub scale: f64,
}

fn one() -> f64 {
    1.0
}

impl Report {
    pub(crate) fn check(&self, document: &mut Document<'_>, asset: &str) {
        for (tag, [low, high]) in &self.limits {
            if !(low < high && (high - low).is_finite()) {
                let path = ["assets", asset, "report", "limits", tag];
                document.mistake(&path, "give the lower limit, then the upper one");
            }
        }
        let scale = self.material.as_ref().map_or(1.0, |it| it.scale);
        if !(scale > 0.0 && scale.is_finite()) {
            let path = ["assets", asset, "report", "material", "scale"];
            document.mistake(&path, "must be above 0");
        }
    }
}

pub struct History {
    pub archive: ArchiveSettings,
    pub calendar: Calendar,
    /// By asset.
    pub reports: BTreeMap<String, Report>,
}

impl History {
    pub fn load(file: &Path) -> Result<Self, Mistakes> {
        Document::load(file, |document| {
            let mut reports = BTreeMap::new();
            for asset in document.keys(&["assets"]) {
                let report = document.read::<Report>(&["assets", &asset, "report"], &[]);
                let report = report.unwrap_or_default();
                report.check(document, &asset);
                reports.insert(asset, report);
            }
            let keys: Keys = document.read(&[], &[])?;
            let (data_dir, s3) = (document.resolve(keys.data_dir), keys.s3.checked(document));
            let calendar = Calendar::read(document, keys.time_zone.as_deref(), &keys.shifts);
            Some(Self {
                archive: keys.archive.checked(document, &data_dir, &s3)?,
                calendar: calendar?,
                reports,
            })
        })
    }
}
