//! The three steps: name each spectrum, fit it, and release or reject its piece.
//!
//! A piece is released by an `ok` for its own id, and by nothing else.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use takt_learn::Failure;
use takt_pipeline::{Desk, Event, Job, Output, Shelf};
use takt_wire::{Evidence, Finding, Message, Moment, Spectrum, Verdict};

use crate::assay::Assay;
use crate::axis::Axis;
use crate::check::Standing;
use crate::evidence;
use crate::lines::Atlas;
use crate::model::{Model, Parameters};
use crate::rule::{Analysis, Rule};
use crate::sample::Namer;
use crate::settings::Settings;

pub const RELEASE: &str = "material_release";
pub const REJECT: &str = "material_reject";
const NO_MODEL: &str = "no model: train one with `takt train element`";

/// The material check.
pub struct Element {
    settings: Settings,
    trained: Option<(Arc<Model>, Rule)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Segmenting {
    namer: Namer,
    last_ns: i64,
}

/// What a spectrum was measured for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Purpose {
    Piece,
    Blank,
    Check,
}

/// A record between two steps.
#[derive(Debug, Serialize, Deserialize)]
pub enum Passed<T> {
    Measured(Ticket, Result<T, String>),
    /// Spectra may be missing, for this reason.
    Missed {
        time_ns: i64,
        reason: String,
    },
    Tick,
}

/// What stays with a spectrum through all steps.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ticket {
    time_ns: i64,
    sample: Option<String>,
    purpose: Purpose,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Deciding {
    standing: Standing,
    now_ns: i64,
}

impl Element {
    fn ticket(&self, time_ns: i64, sample: Option<String>) -> Ticket {
        let begins = |beginning: Option<&String>| {
            let both = sample.as_ref().zip(beginning);
            both.is_some_and(|(id, with)| id.to_lowercase().starts_with(&with.to_lowercase()))
        };
        let purpose = if begins(self.settings.check.as_ref().map(|check| &check.sample)) {
            Purpose::Check
        } else if begins(self.settings.blank.as_ref()) {
            Purpose::Blank
        } else {
            Purpose::Piece
        };
        Ticket {
            time_ns,
            sample,
            purpose,
        }
    }

    fn analyse(
        &self,
        encoded: &[u8],
        purpose: Purpose,
        blank: &mut Option<Assay>,
    ) -> Result<(Analysis, Option<Evidence>), String> {
        let (model, rule) = self.trained.as_ref().ok_or(NO_MODEL)?;
        let spectrum = Spectrum::decode(encoded).map_err(|error| error.to_string())?;
        let spectrum = Axis::impose(self.settings.axis(), spectrum);
        let Parameters {
            atlas,
            alloy,
            blank: trained,
            ..
        } = &model.parameters;
        if purpose == Purpose::Blank {
            *blank = Some(Assay::of_blank(&spectrum, atlas, alloy)?);
            return Ok((model.analyse(&spectrum, None)?.0, None));
        }
        let (analysis, fit) = model.analyse(&spectrum, blank.as_ref().or(trained.as_ref()))?;
        // Only the decide step knows what a check standard should have given.
        let alarming = purpose == Purpose::Check || rule.is_alarm(&analysis);
        Ok((analysis, alarming.then(|| evidence::of(atlas, &fit))))
    }

    fn judge_analysis(
        &self,
        state: &mut Deciding,
        purpose: Purpose,
        analysis: &Analysis,
        born_ns: i64,
    ) -> Verdict {
        let Some((_, rule)) = &self.trained else {
            return Verdict::new(Finding::Unknown, NO_MODEL);
        };
        if let (Purpose::Check, Some(check)) = (purpose, &self.settings.check) {
            return state.standing.update(check, rule, analysis, born_ns);
        }
        let doubt = match purpose {
            Purpose::Blank => Some("a blank: it is taken from the spectra that follow".into()),
            _ => self.blind(state),
        };
        match (doubt, rule.verdict(analysis)) {
            (Some(reason), verdict) => Verdict {
                verdict: Finding::Unknown,
                reason,
                ..verdict
            },
            (None, verdict) => verdict,
        }
    }
}

impl Job for Element {
    const NAME: &'static str = "element";

    type Settings = Settings;
    type Model = Model;
    type Segmenting = Segmenting;
    /// The spectrum stays in protobuf, so that the wire format has one definition.
    type Piece = Passed<Vec<u8>>;
    /// The last blank that was measured.
    type Scoring = Option<Assay>;
    type Score = Passed<(Analysis, Option<Evidence>)>;
    type Deciding = Deciding;

    fn load(folder: &Path) -> Result<Model, Failure> {
        Model::load(folder)
    }

    fn open(settings: Settings, model: Option<Arc<Model>>) -> Result<Self, Vec<String>> {
        let mut mistakes = settings.mistakes();
        let trained = model.and_then(|model| match model.rule(&settings) {
            Ok(rule) => Some((model, rule)),
            Err(mistake) => {
                mistakes.push(mistake);
                None
            }
        });
        if mistakes.is_empty() {
            Ok(Self { settings, trained })
        } else {
            Err(mistakes)
        }
    }

    fn outputs(&self) -> Vec<Output> {
        [RELEASE, REJECT]
            .map(|name| Output::Event { name: name.into() })
            .into()
    }

    fn segment(
        &self,
        state: &mut Segmenting,
        event: Event<'_>,
        moment: Moment,
        pieces: &mut Vec<Self::Piece>,
    ) {
        let missed = |reason| Passed::Missed {
            time_ns: moment.now_ns,
            reason,
        };
        match event {
            Event::Samples { samples, .. } => {
                state
                    .namer
                    .watch(&self.settings.sample, samples, moment.born_ns)
            }
            Event::Spectrum(spectrum) => {
                let backwards =
                    spectrum.time_ns < std::mem::replace(&mut state.last_ns, spectrum.time_ns);
                let named = state.namer.name(&self.settings, spectrum, moment.born_ns);
                let ticket = self.ticket(spectrum.time_ns, named.clone().ok().flatten());
                let encoded = named.and_then(|_| match backwards {
                    true => {
                        Err("the spectrum is older than the one before: measure it again".into())
                    }
                    false => Ok(spectrum.encode_to_vec()),
                });
                pieces.push(Passed::Measured(ticket, encoded));
            }
            Event::Gap { reason } => {
                // What was lost may have named another piece.
                state.namer = Namer::default();
                pieces.push(missed(format!("spectra may have been lost: {reason:.200}")));
            }
            Event::Silence { .. } => pieces.push(missed("the instrument has gone silent".into())),
            Event::Tick if self.settings.check.is_some() => pieces.push(Passed::Tick),
            _ => {}
        }
    }

    fn score(
        &self,
        blank: &mut Option<Assay>,
        piece: Self::Piece,
        _: &mut Shelf,
        scores: &mut Vec<Self::Score>,
    ) {
        scores.push(match piece {
            Passed::Measured(ticket, encoded) => {
                let analysis =
                    encoded.and_then(|encoded| self.analyse(&encoded, ticket.purpose, blank));
                Passed::Measured(ticket, analysis)
            }
            Passed::Missed { time_ns, reason } => Passed::Missed { time_ns, reason },
            Passed::Tick => Passed::Tick,
        });
    }

    fn decide(&self, state: &mut Deciding, score: Self::Score, desk: &mut Desk<'_>) {
        state.now_ns = desk.moment().now_ns;
        let (
            Ticket {
                time_ns,
                sample,
                purpose,
            },
            analysis,
        ) = match score {
            Passed::Measured(ticket, analysis) => (ticket, analysis),
            Passed::Missed { time_ns, reason } => {
                return desk.verdict(time_ns, Verdict::new(Finding::Unknown, reason));
            }
            Passed::Tick => return,
        };
        let (mut verdict, evidence) = match analysis {
            Ok((analysis, evidence)) => {
                let verdict = self.judge_analysis(state, purpose, &analysis, desk.moment().born_ns);
                let evidence = evidence.filter(|_| verdict.verdict == Finding::Alarm);
                (verdict, evidence)
            }
            Err(reason) => (Verdict::new(Finding::Unknown, reason), None),
        };
        let (label, setpoint) = match (purpose, verdict.verdict) {
            (Purpose::Blank, _) => (Some("blank"), None),
            (Purpose::Check, _) => (Some("check_standard"), None),
            (Purpose::Piece, Finding::Ok) => (None, Some(RELEASE)),
            (Purpose::Piece, Finding::Alarm) => (None, Some(REJECT)),
            (Purpose::Piece, Finding::Unknown) => (None, None),
        };
        let withheld = setpoint.and_then(|name| match &sample {
            Some(id) => desk
                .raise(name, id, &verdict.reason)
                .err()
                .map(|refusal| refusal.to_string()),
            None => Some("the spectrum has no sample id".into()),
        });
        verdict
            .details
            .extend(withheld.map(|why| ("withheld".into(), why.into())));
        desk.verdict(
            time_ns,
            Verdict {
                subject: sample,
                label: label.map(Into::into),
                ..verdict
            },
        );
        if let Some(evidence) = evidence {
            desk.show(evidence);
        }
    }

    fn blind(&self, state: &Deciding) -> Option<String> {
        if self.trained.is_none() {
            return Some(NO_MODEL.into());
        }
        state
            .standing
            .doubt(self.settings.check.as_ref()?, state.now_ns)
    }

    /// A check vouches for the model that read it, and a blank is of no use with other lines.
    /// A failed check stays in any case.
    fn inherit(
        &self,
        before: &Self,
        _: &mut Segmenting,
        blank: &mut Option<Assay>,
        deciding: &mut Deciding,
    ) {
        let [model, older] = [self, before].map(|job| job.trained.as_ref().map(|it| &*it.0));
        let same_axis = self.settings.axis() == before.settings.axis();
        let [atlas, older_atlas] = [model, older].map(|it| it.map(|it| &it.parameters.atlas));
        blank.take_if(|_| !same_axis || atlas != older_atlas);
        let same_model = model.map(|it| &it.version) == older.map(|it| &it.version);
        let vouched = same_model && same_axis && self.settings.check == before.settings.check;
        if !vouched && matches!(deciding.standing, Standing::Passed { .. }) {
            deciding.standing = Standing::Unchecked;
        }
    }

    fn estimates(&self) -> Option<String> {
        let (model, _) = self.trained.as_ref()?;
        Some(
            model.parameters.atlas.families[Atlas::ELEMENT]
                .symbol
                .clone(),
        )
    }

    fn inputs(&self, piece: &Self::Piece, see: &mut dyn FnMut(&str, f64)) {
        let Passed::Measured(
            Ticket {
                purpose: Purpose::Piece,
                ..
            },
            Ok(encoded),
        ) = piece
        else {
            return;
        };
        let spectrum = Spectrum::decode(&encoded[..]).unwrap_or_default();
        let counts = || spectrum.counts.iter().copied().map(f64::from);
        let total: f64 = counts().sum();
        let moment: f64 = counts()
            .zip(0..)
            .map(|(count, at)| count * f64::from(at))
            .sum();
        see("mean channel", moment / total);
        see(
            "counts a second",
            total / spectrum.live_time_s.unwrap_or(f64::NAN),
        );
    }
}
