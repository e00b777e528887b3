//! The labelled images, and the folds in which they are tested.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use takt_formats::{Error, Labels, image};
use takt_learn::validation::{Fold, folds_by_group};
use takt_learn::{Failure, Progress};

use super::Training;
use crate::augment::augmented;
use crate::model::{network_input, prepared};
use crate::plane::Plane;
use crate::texture::Texture;

const FOLDS: usize = 3;
const COPIES: usize = 2;
const MAX_CLASSES: usize = 50;

/// One image. Its augmented copies stay with it, so that a split never parts them.
pub struct Specimen {
    pub file: PathBuf,
    pub class: usize,
    pub texture: Texture,
    pub copies: Vec<Texture>,
    /// What the network sees.
    pub small: Plane,
}

impl Specimen {
    pub fn textures(&self) -> impl Iterator<Item = &Texture> + Clone {
        [&self.texture].into_iter().chain(&self.copies)
    }
}

pub struct Gallery {
    pub specimens: Vec<Specimen>,
    /// At least two.
    pub classes: Vec<String>,
    pub normal: Option<usize>,
    /// At least two.
    pub folds: Vec<Fold>,
}

/// Each class is cut into runs in the table's order, since neighbours are often of one sample.
fn runs(classes: &[usize]) -> Vec<usize> {
    let mut counts = [0; MAX_CLASSES];
    classes.iter().for_each(|&class| counts[class] += 1);
    let mut seen = [0; MAX_CLASSES];
    let run = |&class: &usize| {
        seen[class] += 1;
        (seen[class] - 1) * FOLDS / counts[class]
    };
    classes.iter().map(run).collect()
}

impl Gallery {
    pub fn read(options: &Training, progress: &dyn Progress) -> Result<Self, Failure> {
        let labels = Labels::read(&options.labels)?;
        let refuse = |cause: String| Err(Error::new(&options.labels, cause).into());
        let names = labels.texts(&options.target)?;
        let classes = Vec::from_iter(BTreeSet::from_iter(names.iter().flatten().cloned()));
        if !(2..=MAX_CLASSES).contains(&classes.len()) {
            let (target, count) = (&options.target, classes.len());
            return refuse(format!(
                "{target:?} must name 2 to {MAX_CLASSES} classes, and it names {count}"
            ));
        }
        let wanted = options.normal.as_deref().unwrap_or("normal");
        let normal = classes
            .iter()
            .position(|name| name.to_lowercase() == wanted.to_lowercase());
        if normal.is_none() && options.normal.is_some() {
            return refuse(format!(
                "--normal {wanted:?} is none of the classes {classes:?}"
            ));
        }
        let class_of = |row: usize| Some((row, classes.binary_search(names[row].as_ref()?).ok()?));
        let (rows, labelled): (Vec<_>, Vec<_>) = (0..names.len()).filter_map(class_of).unzip();
        let folds = match &options.group {
            Some(group) => {
                let groups = labels.groups(group)?;
                folds_by_group(&Vec::from_iter(rows.iter().map(|&row| &groups[row])), FOLDS)
            }
            None => folds_by_group(&runs(&labelled), FOLDS),
        };
        // With no folds, no class passes this either.
        let is_tested = |class: usize| {
            let tests = |fold: &&Fold| fold.test.iter().any(|&at| labelled[at] == class);
            folds.iter().filter(tests).count() >= 2
        };
        if let Some(class) = (0..classes.len()).find(|&class| !is_tested(class)) {
            let what = if options.group.is_some() {
                "groups"
            } else {
                "images"
            };
            let name = &classes[class];
            return refuse(format!(
                "class {name:?} has too few {what} to be both trained on and tested"
            ));
        }

        let (mut specimens, mut random) = (Vec::new(), ChaCha8Rng::seed_from_u64(1));
        for (&row, class) in rows.iter().zip(labelled) {
            let file = labels.files()[row].clone();
            let image = image::read(&file).map_err(|cause| Error::new(&file, cause))?;
            let plane = prepared(image.width, image.height, &image.pixels);
            let plane = plane.map_err(|cause| Error::new(&file, cause))?;
            let copy = |_| Texture::of(&augmented(&plane, &mut random));
            specimens.push(Specimen {
                file,
                class,
                texture: Texture::of(&plane),
                copies: (0..COPIES).map(copy).collect(),
                small: network_input(&plane),
            });
            progress.report("reading", specimens.len(), rows.len());
        }
        Ok(Self {
            specimens,
            classes,
            normal,
            folds,
        })
    }

    pub fn classes_of(&self, places: &[usize]) -> Vec<usize> {
        places.iter().map(|&at| self.specimens[at].class).collect()
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.specimens.len()).collect()
    }

    /// Puts what each fold gives for its test images into the images' order.
    pub fn held_out<T>(&self, mut test: impl FnMut(usize, &Fold) -> Vec<T>) -> Vec<T> {
        let folds = self.folds.iter().enumerate();
        let each = folds.flat_map(|(number, fold)| fold.test.iter().zip(test(number, fold)));
        let mut results: Vec<_> = each.collect();
        results.sort_by_key(|result| result.0);
        results.into_iter().map(|result| result.1).collect()
    }
}
