//! The labelled spectra of a training, each fitted once.

use takt_formats::Labels;
use takt_learn::{Failure, Progress};

use crate::Training;
use crate::assay::{Alloy, Assay, Calibration};
use crate::fit::Fit;
use crate::lines::Atlas;

/// Fewer leave a fold too few to calibrate on.
const FEWEST: usize = 6;

pub struct Standard {
    /// Less the blank.
    pub assay: Assay,
    pub fit: Fit,
    pub wt: f64,
    pub group: String,
}

pub struct Standards {
    pub usable: Vec<Standard>,
    /// Why each of the other rows was left out.
    pub left_out: Vec<String>,
    pub blank: Option<Assay>,
}

impl Standards {
    /// A file that cannot be read is an error. One that shows no such alloy is left out.
    pub fn read(
        options: &Training,
        atlas: &Atlas,
        progress: &dyn Progress,
    ) -> Result<Self, Failure> {
        let labels = Labels::read(&options.labels)?;
        let (contents, groups) = (
            labels.numbers(&options.target)?,
            labels.groups(&options.group)?,
        );
        let (sources, alloy) = (options.rig.sources(&labels)?, Alloy::any(atlas));
        let blank = options.rig.blank(&sources, atlas, &alloy)?;
        let (mut usable, mut left_out) = (Vec::new(), Vec::new());
        for (row, (source, group)) in sources.iter().zip(groups).enumerate() {
            progress.report("fitting the spectra", row + 1, sources.len());
            let blame =
                |cause: &str| labels.error(row, format!("{}: {cause}", source.path.display()));
            let Some(wt) = contents[row] else {
                left_out.push(blame(&format!("it has no {}", options.target)).to_string());
                continue;
            };
            if !(0.0..=100.0).contains(&wt) {
                return Err(blame(&format!("{wt} is not a content in wt%")).into());
            }
            let spectrum = source.read();
            if !spectrum.unreadable.is_empty() {
                return Err(blame(&spectrum.unreadable).into());
            }
            match Assay::of(&spectrum, atlas, &alloy).and_then(beyond_doubt) {
                Ok((assay, fit)) => usable.push(Standard {
                    assay: assay.less(blank.as_ref()),
                    fit,
                    wt,
                    group,
                }),
                Err(cause) => left_out.push(blame(&cause).to_string()),
            }
        }
        if usable.len() >= FEWEST {
            return Ok(Self {
                usable,
                left_out,
                blank,
            });
        }
        let (count, base) = (usable.len(), &atlas.base().symbol);
        let lack =
            format!("training needs at least {FEWEST} labelled spectra, and {count} can be used");
        Err(match left_out.first() {
            Some(first) => format!("{lack}. The alloy must be mostly {base}, or see --base. The first left out:\n{first}"),
            None => lack,
        }
        .into())
    }
}

/// With the alloy not yet known, lines that overrule a stated axis may be another metal's.
fn beyond_doubt((assay, fit): (Assay, Fit)) -> Result<(Assay, Fit), String> {
    match (&assay.objection, assay.calibration, assay.drift_kev) {
        (Some(objection), ..) => Err(objection.clone()),
        (None, Calibration::Lines, Some(_)) => {
            Err("by its calibration, its strongest line is not the base metal's".into())
        }
        _ => Ok((assay, fit)),
    }
}
