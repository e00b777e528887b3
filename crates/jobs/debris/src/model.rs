//! What training learned, and how an image becomes a class or a doubt.

use std::path::Path;

use serde::{Deserialize, Serialize};
use takt_learn::Failure;
use takt_learn::classes::{likeliest, softmax};
use takt_model::{Folder, Network};
use takt_pipeline::Job;

use crate::Debris;
use crate::discriminant::Discriminant;
use crate::plane::Plane;
use crate::texture::Texture;

pub const NETWORK_FILE: &str = "dbn.onnx";
pub const TEXTURE_FILE: &str = "texture.json";
/// The network's input is this wide and high.
pub const NETWORK_SIDE: usize = 60;
/// Every image is brought to the area of a square of this side, keeping its shape.
const SIDE: f32 = 160.0;
const LEAST_SIDE: usize = 32;
const MOST_OBLONG: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Texture at four scales, under a linear discriminant
    Texture,
    /// A deep belief network on 60 by 60 pixels
    Dbn,
}

/// What the images of training were like, with a margin. It holds for either method.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bounds {
    pub least_contrast: f64,
    /// For each class.
    pub least_sharpness: Vec<f64>,
    /// For each class.
    pub most_strangeness: Vec<f64>,
}

impl Bounds {
    /// `logits` are the discriminant's.
    pub fn check(&self, texture: &Texture, logits: &[f64]) -> Result<(), &'static str> {
        let nearest = likeliest(logits);
        if texture.contrast() < self.least_contrast {
            Err("the image is empty")
        } else if texture.sharpness() < self.least_sharpness[nearest] {
            Err("the image is blurred")
        } else if Discriminant::strangeness(logits) > self.most_strangeness[nearest] {
            Err("the image is unlike all that the model was trained on")
        } else {
            Ok(())
        }
    }
}

/// The parameters in `model.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    pub method: Method,
    pub classes: Vec<String>,
    /// The one class that raises no alarm.
    pub normal: Option<usize>,
    /// Divides the logits, so that probabilities match how often they were right.
    pub temperature: f64,
    pub bounds: Bounds,
}

pub struct Model {
    pub(crate) learned: Learned,
    pub(crate) version: String,
    discriminant: Discriminant,
    network: Option<Network>,
}

/// An image at the working size, with its background flattened.
pub fn prepared(width: u32, height: u32, pixels: &[u8]) -> Result<Plane, String> {
    let plane =
        Plane::of(width, height, pixels).ok_or("the image's pixels do not fill its size")?;
    let (width, height) = (plane.width, plane.height);
    if width.min(height) < LEAST_SIDE.max(width.max(height) / MOST_OBLONG) {
        return Err(format!(
            "the image is too small or too narrow: each side needs {LEAST_SIDE} pixels, \
             and 1/{MOST_OBLONG} of the other"
        ));
    }
    let scale = SIDE / (width as f32 * height as f32).sqrt();
    // A multiple of 8 halves evenly, down to the coarsest scale.
    let [width, height] =
        [width, height].map(|side| (side as f32 * scale / 8.0).round() as usize * 8);
    Ok(plane.resized(width, height).flattened())
}

/// A prepared picture as the network sees it.
pub fn network_input(plane: &Plane) -> Plane {
    let mut small = plane.resized(NETWORK_SIDE, NETWORK_SIDE);
    // The root lets a faint picture count, and still leaves it fainter than a strong one.
    let gain = 3.0 / (small.deviation() + 1e-3).sqrt();
    small.levels.iter_mut().for_each(|level| *level *= gain);
    small
}

impl Model {
    pub(crate) fn open(path: &Path) -> Result<Self, Failure> {
        let folder = Folder::open(path)?;
        let learned: Learned = folder.parameters(Debris::NAME)?;
        let open =
            || folder.network_shaped(NETWORK_FILE, &[NETWORK_SIDE; 2], learned.classes.len());
        let network = (learned.method == Method::Dbn).then(open);
        Ok(Self {
            discriminant: serde_json::from_slice(folder.file(TEXTURE_FILE)?)?,
            network: network.transpose()?,
            version: folder.version().into(),
            learned,
        })
    }

    /// The probability of each class, or why the image cannot be judged.
    pub(crate) fn classify(&self, plane: &Plane) -> Result<Vec<f64>, String> {
        let texture = Texture::of(plane);
        let mut logits = self.discriminant.logits(&texture.features);
        self.learned.bounds.check(&texture, &logits)?;
        if let Some(network) = &self.network {
            let outputs = network.run(&network_input(plane).levels);
            let outputs = outputs.map_err(|error| error.to_string())?;
            logits = outputs.into_iter().map(f64::from).collect();
        }
        if logits.len() != self.learned.classes.len() || logits.iter().any(|l| !l.is_finite()) {
            return Err("the network gives no number for each class".into());
        }
        Ok(softmax(&logits, self.learned.temperature))
    }
}
