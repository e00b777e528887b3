//! The kind of gear wear, from a ferrograph's image of the debris in the oil.
//!
//! Each image gets one verdict, which depends on no other image. One that is unreadable, empty,
//! blurred or alien gets no class.

mod augment;
mod discriminant;
mod evidence;
mod model;
mod plane;
#[cfg(test)]
mod tests;
mod texture;
mod train;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use takt_formats::{Error, Labels, image};
use takt_learn::classes::likeliest;
use takt_learn::{Failure, Inputs, Progress, Trainable};
use takt_pipeline::{Desk, Event, Job, Output, Shelf, Trial};
use takt_wire::{Evidence, Finding, Image, Mode, Moment, Reading, Verdict};

pub use model::{Method, Model};
pub use train::Training;

const NO_MODEL: &str =
    "there is no model: make one with `takt train debris`, and name it in `model`";

/// Names the wear in each image of the asset. The classes are the model's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A verdict that is less probable than this, from 0 to 1, is `unknown`.
    pub min_probability: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            min_probability: 0.7,
        }
    }
}

/// An image, or the news that some may be missing.
#[derive(Debug, Serialize, Deserialize)]
pub struct Slide {
    time_ns: i64,
    file: String,
    /// The width, the height and the pixels.
    picture: Result<(u32, u32, Vec<u8>), String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Classified {
    time_ns: i64,
    file: String,
    probabilities: Result<Vec<f64>, String>,
    /// Only for an alarm.
    evidence: Option<Evidence>,
}

pub struct Debris {
    settings: Settings,
    model: Option<Arc<Model>>,
}

impl Debris {
    fn verdict(&self, model: &Model, probabilities: &[f64]) -> Verdict {
        let (classes, normal) = (&model.learned.classes, model.learned.normal);
        let class = likeliest(probabilities);
        let abnormal = 1.0 - normal.map_or(0.0, |normal| probabilities[normal]);
        // Doubt between two faults is no doubt about the alarm.
        let (finding, sureness) = match normal {
            Some(normal) if normal == class => (Finding::Ok, probabilities[normal]),
            _ => (Finding::Alarm, abnormal),
        };
        let (name, percent) = (&classes[class], (100.0 * probabilities[class]).floor());
        let mut verdict = if sureness >= self.settings.min_probability {
            Verdict::new(finding, format!("{name}, with probability {percent}%"))
        } else {
            let reason = format!("perhaps {name}, but only with probability {percent}%");
            Verdict::new(Finding::Unknown, reason)
        };
        let rounded = |probability: f64| (probability * 1e6).round() / 1e6;
        let each = classes.iter().zip(probabilities);
        let each = each.map(|(name, &probability)| (name.clone(), rounded(probability)));
        verdict.details.extend([
            ("probability".into(), rounded(probabilities[class]).into()),
            ("probabilities".into(), each.collect()),
        ]);
        Verdict {
            score: Some(rounded(abnormal)),
            label: Some(name.clone()),
            ..verdict
        }
    }
}

impl Job for Debris {
    const NAME: &'static str = "debris";

    type Settings = Settings;
    type Model = Model;
    type Segmenting = ();
    type Piece = Slide;
    type Scoring = ();
    type Score = Classified;
    /// Why the last image could not be judged.
    type Deciding = Option<String>;

    fn load(folder: &Path) -> Result<Model, Failure> {
        Model::open(folder)
    }

    fn open(settings: Settings, model: Option<Arc<Model>>) -> Result<Self, Vec<String>> {
        match settings.min_probability {
            0.0..=1.0 => Ok(Self { settings, model }),
            other => Err(vec![format!(
                "min_probability ({other}) must be from 0 to 1"
            )]),
        }
    }

    fn outputs(&self) -> Vec<Output> {
        Vec::new()
    }

    fn segment(&self, (): &mut (), event: Event<'_>, moment: Moment, slides: &mut Vec<Slide>) {
        let missing = |reason: String| Slide {
            time_ns: moment.now_ns,
            file: String::new(),
            picture: Err(reason),
        };
        slides.push(match event {
            Event::Image(image) => Slide {
                time_ns: image.time_ns,
                file: format!("{:.256}", image.file),
                picture: match &image.unreadable[..] {
                    "" => Ok((image.width, image.height, image.pixels.clone())),
                    reason => Err(format!("{reason:.400}")),
                },
            },
            Event::Gap { reason } => missing(format!("images may have been lost: {reason:.200}")),
            Event::Silence { .. } => missing("the source of the images is silent".into()),
            _ => return,
        });
    }

    fn score(&self, (): &mut (), slide: Slide, _: &mut Shelf, scores: &mut Vec<Classified>) {
        let mut evidence = None;
        let classify = |(width, height, pixels): (_, _, Vec<u8>)| {
            let model = self.model.as_ref().ok_or(NO_MODEL)?;
            let probabilities = model.classify(&model::prepared(width, height, &pixels)?)?;
            if self.verdict(model, &probabilities).verdict == Finding::Alarm {
                evidence = evidence::of(width, height, pixels);
            }
            Ok(probabilities)
        };
        scores.push(Classified {
            time_ns: slide.time_ns,
            file: slide.file,
            probabilities: slide.picture.and_then(classify),
            evidence,
        });
    }

    fn decide(&self, doubt: &mut Option<String>, score: Classified, desk: &mut Desk<'_>) {
        let verdict = match (&self.model, &score.probabilities) {
            (Some(model), Ok(probabilities)) => self.verdict(model, probabilities),
            (_, Err(reason)) => Verdict::new(Finding::Unknown, reason),
            (None, _) => Verdict::new(Finding::Unknown, NO_MODEL),
        };
        let subject = Some(score.file).filter(|file| !file.is_empty());
        if subject.is_some() || score.probabilities.is_ok() {
            *doubt = score.probabilities.err();
        }
        desk.verdict(score.time_ns, Verdict { subject, ..verdict });
        if let Some(evidence) = score.evidence {
            desk.show(evidence);
        }
    }

    fn blind(&self, doubt: &Option<String>) -> Option<String> {
        match self.model {
            Some(_) => (doubt.as_ref()).map(|why| format!("the last image was not judged: {why}")),
            None => Some(NO_MODEL.into()),
        }
    }

    fn inputs(&self, slide: &Slide, see: &mut dyn FnMut(&str, f64)) {
        let picture = slide.picture.as_ref().ok();
        if let Some(plane) = picture.and_then(|(w, h, pixels)| plane::Plane::of(*w, *h, pixels)) {
            see("brightness", plane.mean().into());
            see("contrast", plane.deviation().into());
        }
    }
}

/// `takt score` has no options for this job alone.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Judging {}

impl Trainable for Debris {
    type Training = Training;
    type Judging = Judging;

    fn train(options: Training, progress: &dyn Progress) -> Result<String, Failure> {
        train::run(&options, progress)
    }

    fn trained_on(options: &Training) -> Option<(PathBuf, Inputs, Judging)> {
        Some((
            options.out.clone(),
            Inputs::of_labels(&options.labels),
            Judging {},
        ))
    }

    fn judge(
        model: &Path,
        inputs: &Inputs,
        _: Judging,
        emit: &mut dyn FnMut(Verdict),
    ) -> Result<(), Failure> {
        let model = Model::open(model)?;
        let labels = inputs.labels.as_deref().map(Labels::read).transpose()?;
        let version = model.version.clone();
        let job = Self {
            settings: Settings::default(),
            model: Some(Arc::new(model)),
        };
        let mut trial = Trial::new(job, &version, Mode::Shadow);
        for path in labels.as_ref().map_or(&inputs.files[..], Labels::files) {
            let image = match image::read(path) {
                Ok(image) => image,
                Err(image::Error::Io(cause)) => return Err(Error::new(path, cause).into()),
                Err(cause) => Image {
                    unreadable: cause.to_string(),
                    ..Image::default()
                },
            };
            let reading = Reading {
                images: vec![image],
                ..Reading::default()
            };
            let rulings = trial.reading(reading, Moment::fresh(0)).rulings;
            for verdict in rulings.into_iter().flat_map(|ruling| ruling.verdicts) {
                emit(Verdict {
                    id: None,
                    asset: None,
                    time: None,
                    file: Some(path.display().to_string()),
                    ..verdict
                });
            }
        }
        Ok(())
    }
}
