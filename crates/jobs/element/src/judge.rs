//! `takt score`: files through the live steps, and their printable records.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use takt_formats::Labels;
use takt_learn::{Failure, Inputs};
use takt_pipeline::{Job, Trial};
use takt_wire::{Mode, Moment, Reading, Spectrum, Verdict};

use crate::files::{Rig, Source};
use crate::model::Model;
use crate::{Element, Settings, record};

/// Options for spectra.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Judging {
    /// Draw each spectrum with its fit, as NAME.html in this folder; or one, as this .html file
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = ".")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub rig: Rig,
}

pub fn judge(
    folder: &Path,
    inputs: &Inputs,
    Judging { plot, rig }: Judging,
    emit: &mut dyn FnMut(Verdict),
) -> Result<(), Failure> {
    let mut model = Model::load(folder)?;
    let sources = match &inputs.labels {
        Some(table) => rig.sources(&Labels::read(table)?)?,
        None => inputs
            .files
            .iter()
            .map(|file| rig.source(file))
            .collect::<Result<_, _>>()?,
    };
    let parameters = &mut model.parameters;
    if let Some(blank) = rig.blank(&sources, &parameters.atlas, &parameters.alloy)? {
        parameters.blank = Some(blank);
    }
    let pages = plot.map(|place| pages(&place, &sources)).transpose()?;
    let model = Arc::new(model);
    let job =
        Element::open(Settings::default(), Some(model.clone())).map_err(|all| all.join("; "))?;
    let mut trial = Trial::new(job, &model.version, Mode::Shadow);
    for (index, source) in sources.iter().enumerate() {
        let spectrum = source.read();
        let mut verdict = verdict(&mut trial, spectrum.clone())?;
        if let Some(page) = pages.as_ref().map(|pages| &pages[index]) {
            let fit = model.assay(&spectrum).ok().map(|(_, fit)| fit);
            let html = record::html(&model.parameters.atlas, &verdict, fit.as_ref());
            fs::write(page, html).map_err(|error| format!("{}: {error}", page.display()))?;
            verdict
                .details
                .insert("plot".into(), page.display().to_string().into());
        }
        emit(verdict);
    }
    Ok(())
}

fn verdict(trial: &mut Trial, spectrum: Spectrum) -> Result<Verdict, Failure> {
    let file = spectrum.file.clone();
    let reading = Reading {
        spectra: vec![spectrum],
        ..Reading::default()
    };
    let decision = trial.reading(reading, Moment::fresh(0));
    let verdict = decision.verdicts().next().cloned();
    let verdict = verdict.ok_or_else(|| format!("{file}: the steps gave no verdict"))?;
    Ok(Verdict {
        id: None,
        asset: None,
        time: None,
        file: Some(file),
        ..verdict
    })
}

/// Where each source's page goes. No two get the same place.
fn pages(place: &Path, sources: &[Source]) -> Result<Vec<PathBuf>, Failure> {
    let shown = place.display();
    let extension = place
        .extension()
        .filter(|_| !place.is_dir())
        .unwrap_or_default();
    match (
        extension.to_string_lossy().to_lowercase().as_str(),
        sources.len(),
    ) {
        ("html", 1) => return Ok(vec![place.into()]),
        ("html", count) => {
            return Err(format!("--plot {shown}: name a folder for {count} spectra").into());
        }
        ("png" | "pdf" | "jpg" | "svg", _) => {
            return Err(format!(
                "--plot {shown}: a record is a web page; name an .html file or a folder"
            )
            .into());
        }
        _ => {}
    }
    fs::create_dir_all(place)
        .map_err(|error| format!("--plot {shown} cannot be a folder: {error}"))?;
    let mut taken = HashSet::new();
    let page = |(index, source): (usize, &Source)| {
        let stem = source
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let mut name = stem.to_string();
        while !taken.insert(name.to_lowercase()) {
            name += &format!("-{}", index + 1);
        }
        place.join(name + ".html")
    };
    Ok(sources.iter().enumerate().map(page).collect())
}
