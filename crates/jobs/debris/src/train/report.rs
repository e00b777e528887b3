//! What training says on the terminal and in `report.html`.

use takt_learn::dbn::Dbn;
use takt_learn::validation::{Confusion, Fold};
use takt_learn::{Comparison, Plot, Report, classes};

use super::gallery::Gallery;
use super::methods::{self, Outcome};

const MAX_LISTED_MISTAKES: usize = 50;

pub struct Findings<'a> {
    pub gallery: &'a Gallery,
    pub group: Option<&'a str>,
    pub comparison: &'a Comparison,
    /// That of the kept method.
    pub outcome: &'a Outcome,
    /// The accuracy of always naming the commonest class.
    pub baseline: f64,
    /// Whether the texture method was tried.
    pub texture: bool,
    /// The first fold's network, if the dbn was tried.
    pub network: Option<&'a Dbn>,
}

impl Findings<'_> {
    fn introduction(&self) -> String {
        let Gallery {
            specimens,
            classes,
            folds,
            ..
        } = self.gallery;
        let split = match self.group {
            Some(group) => format!("by {group}"),
            None => "each a run of every class in the table's order".into(),
        };
        let (images, classes, folds) = (specimens.len(), classes.join(", "), folds.len());
        format!("{images} images of {classes}.\nCross-validated in {folds} folds, {split}.")
    }

    fn notes(&self) -> Vec<&str> {
        let all_alarms =
            "No class is the normal one, so each raises an alarm. Name it with --normal.";
        let useless = "Warning: this model is no better than always naming the commonest class.";
        let notes = [
            self.gallery.normal.is_none().then_some(all_alarms),
            (self.outcome.accuracy <= self.baseline).then_some(useless),
        ];
        notes.into_iter().flatten().collect()
    }

    pub fn summary(&self) -> String {
        let notes = self.notes().join("\n");
        format!("{}\n\n{}\n\n{notes}", self.introduction(), self.comparison)
            .trim_end()
            .into()
    }

    pub fn confusion(&self) -> Confusion {
        let actual = self.gallery.classes_of(&self.gallery.all());
        Confusion::new(&self.gallery.classes, &self.outcome.found, &actual)
    }

    pub fn page(&self) -> String {
        let (gallery, fold) = (self.gallery, &self.gallery.folds[0]);
        let mut report = Report::new("Wear debris");
        report
            .paragraph(&self.introduction())
            .comparison(self.comparison);
        for note in self.notes() {
            report.paragraph(note);
        }
        report
            .heading("Confusion matrix")
            .confusion(&self.confusion());
        let map = |title: &str, features: Vec<Vec<f64>>| {
            classes::map(
                title,
                &features,
                &gallery.classes_of(&fold.test),
                &gallery.classes,
            )
        };
        if self.texture {
            let discriminant = methods::discriminant(gallery, &fold.train);
            let whitened =
                |&at: &usize| discriminant.whitened(&gallery.specimens[at].texture.features);
            let features = fold.test.iter().map(whitened).collect();
            (report.heading("Texture, in the first fold"))
                .plot(&self.learning_curve(fold))
                .plot(&map(
                    "Map of the whitened features, on unseen images",
                    features,
                ));
        }
        if let Some(network) = self.network {
            let features = network.features(&methods::network_inputs(gallery, &fold.test));
            (report.heading("The deep belief network, in the first fold"))
                .plot(&network.learning_curve("Learning curve"))
                .plot(&map(
                    "Map of the last hidden layer, on unseen images",
                    features,
                ));
        }
        let each = gallery.specimens.iter().zip(&self.outcome.found);
        let mistakes: Vec<_> = (each.filter(|(specimen, found)| specimen.class != **found))
            .map(|(specimen, &found)| {
                let [label, found] = [specimen.class, found].map(|at| gallery.classes[at].clone());
                [specimen.file.display().to_string(), label, found]
            })
            .take(MAX_LISTED_MISTAKES)
            .collect();
        if !mistakes.is_empty() {
            report
                .heading("Mistaken images")
                .table(&["file", "label", "taken for"], &mistakes);
        }
        report.to_html()
    }

    /// The accuracy when a fold trains on only some of its images.
    fn learning_curve(&self, fold: &Fold) -> Plot {
        let (mut train, actual) = (fold.train.clone(), self.gallery.classes_of(&fold.test));
        train.sort_by_key(|&at| self.gallery.specimens[at].class);
        let accuracy = |step: usize| {
            let fewer: Vec<_> = train.iter().copied().step_by(step).collect();
            let discriminant = methods::discriminant(self.gallery, &fewer);
            let logits = methods::texture_logits(self.gallery, &discriminant, &fold.test);
            (fewer.len() as f64, Outcome::of(&logits, &actual).accuracy)
        };
        Plot::new(
            "Learning curve",
            "images trained on",
            "accuracy on unseen images",
        )
        .line("texture", [16, 8, 4, 2, 1].map(accuracy))
    }
}
