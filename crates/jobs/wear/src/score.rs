//! The score step: gathers windows into cuts, and follows each tool's life over them.

use serde::{Deserialize, Serialize};
use takt_wire::{Evidence, time};

use crate::context::{self, Context, Role};
use crate::cut::Cut;
use crate::life::{Estimate, Life, same_speed};
use crate::segment::{CONTEXT, Kind, Piece, SPEED, TOOL, TOOL_CHANGED};
use crate::settings::AgeUnit;
use crate::{Model, Settings};

/// Beyond this many, the tool that has rested longest is forgotten.
const MAX_TOOLS: usize = 48;
/// This many windows of air end a cut.
pub const PAUSE_WINDOWS: u32 = 2;

/// What is known of the tool in the spindle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Assessment {
    pub time_ns: i64,
    pub tool: Option<String>,
    pub life: u64,
    pub cuts: u32,
    pub speed: Option<f64>,
    pub estimate: Option<Estimate>,
    /// Why the estimate may be behind.
    pub doubt: Option<String>,
    /// Why the context was left out.
    pub without_context: Option<String>,
    /// The tool has been replaced since.
    pub replaced: bool,
    /// Only for a tool that has reached the limit.
    pub evidence: Option<Evidence>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Score {
    Assessment(Assessment),
    /// Sound windows have begun to come, or have stopped for this reason.
    Sight(Result<(), String>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scoring {
    tags: Vec<Option<String>>,
    /// The one that was used last comes last.
    lives: Vec<Life>,
    lives_begun: u64,
    cut: Cut,
    cut_speed: Option<f64>,
    /// What is missing from the cut in hand.
    doubt: Option<String>,
    sight: Option<Result<(), String>>,
    air_windows: u32,
    in_recording: bool,
    /// The cut in hand continues one that was judged because it had grown long.
    continued: bool,
}

impl Scoring {
    /// Every tool keeps its life. `places` says where each tag that is followed now was before.
    pub fn inherit(&mut self, places: &[Option<usize>], measures_alike: bool, other_model: bool) {
        self.tags = crate::rearranged(&self.tags, places);
        if !measures_alike {
            (self.cut, self.cut_speed) = Default::default();
        }
        if other_model {
            (self.lives.iter_mut()).for_each(|life| life.change_model(measures_alike));
        }
    }
}

/// The step, for one piece.
pub struct Scorer<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub limit: f64,
    pub state: &'a mut Scoring,
    pub scores: &'a mut Vec<Score>,
}

impl Scorer<'_> {
    pub fn take(&mut self, Piece { time_ns, kind }: Piece) {
        let spindle_stands = self.speed() == Some(0.0);
        match kind {
            Kind::Cutting(window) if !spindle_stands => match self.model.sense(window) {
                Ok(measures) => self.cutting(time_ns, measures),
                Err(reason) => self.doubt(time_ns, reason),
            },
            Kind::Cutting(_) | Kind::Air => {
                self.see(Ok(()));
                self.state.air_windows = self.state.air_windows.saturating_add(1);
                if self.state.air_windows >= PAUSE_WINDOWS && self.may_end() {
                    self.close(time_ns, false);
                }
            }
            Kind::Doubt(reason) => self.doubt(time_ns, reason),
            Kind::Silence { spooled } => self.silence(time_ns, spooled),
            Kind::Tag(slot, value) => self.tag(time_ns, slot, value),
            Kind::Replace(tool) => self.replace(time_ns, tool.or_else(|| self.tool())),
            Kind::Begin => {
                self.close(time_ns, false);
                self.state.in_recording = true;
            }
            Kind::End => {
                if self.state.cut.windows == 0 && !self.state.continued {
                    let idle = "the recording holds no cutting, or too few samples".into();
                    let doubt = self.state.doubt.take().unwrap_or(idle);
                    self.assess(time_ns, Some(doubt), None, false);
                }
                self.close(time_ns, false);
                self.state.in_recording = false;
            }
        }
    }

    /// Cuts that are shorter than training's are gathered until there is enough.
    fn may_end(&self) -> bool {
        let windows = self.state.cut.windows;
        let whole = windows == 0 || 2 * windows >= self.model.learned.lengths.usual;
        whole && !self.state.in_recording
    }

    /// Sensors that record only while the tool cuts fall silent after each cut.
    fn silence(&mut self, time_ns: i64, spooled: bool) {
        let (reason, ended) = (self.model.unheard(), !spooled && self.may_end());
        if ended {
            self.close(time_ns, false);
        } else if !spooled {
            self.state
                .doubt
                .get_or_insert_with(|| "the signals stopped within the cut".into());
        }
        self.see(Err(reason.clone()));
        // A later time than the cut's, so that the two verdicts have different ids.
        self.assess(time_ns + time::SECOND, Some(reason), None, false);
    }

    fn value(&self, slot: usize) -> Option<&String> {
        self.state.tags.get(slot)?.as_ref()
    }

    fn tool(&self) -> Option<String> {
        self.value(TOOL).cloned()
    }

    fn speed(&self) -> Option<f64> {
        let rpm: f64 = self.value(SPEED)?.parse().ok()?;
        Some(rpm.abs()).filter(|rpm| rpm.is_finite())
    }

    /// The life of the tool in the spindle.
    fn life(&mut self) -> &mut Life {
        let (tool, state) = (self.tool(), &mut *self.state);
        let life = match state.lives.iter().rposition(|life| life.tool == tool) {
            Some(at) => state.lives.remove(at),
            None => {
                state.lives_begun += 1;
                Life::new(tool, state.lives_begun)
            }
        };
        if state.lives.len() == MAX_TOOLS {
            state.lives.remove(0);
        }
        state.lives.push_mut(life)
    }

    fn see(&mut self, sight: Result<(), String>) {
        if self.state.sight.as_ref() != Some(&sight) {
            self.state.sight = Some(sight.clone());
            self.scores.push(Score::Sight(sight));
        }
    }

    fn cutting(&mut self, time_ns: i64, measures: Vec<f32>) {
        self.see(Ok(()));
        let speed = self.speed();
        if self.state.cut.windows > 0 && !same_speed(self.state.cut_speed, speed) {
            self.close(time_ns, false);
        }
        if self.state.cut.windows >= self.model.learned.lengths.longest {
            self.close(time_ns, false);
            self.state.continued = true;
        }
        self.state.cut_speed = self.state.cut_speed.or(speed);
        self.state.cut.push(measures);
        self.state.air_windows = 0;
        self.life().cutting_s += self.model.meter.framing.window_s();
    }

    fn doubt(&mut self, time_ns: i64, reason: String) {
        self.see(Err(reason.clone()));
        if self.state.doubt.is_none() {
            self.state.doubt = Some(reason.clone());
            self.assess(time_ns, Some(reason), None, false);
        }
    }

    fn tag(&mut self, time_ns: i64, slot: usize, value: Option<String>) {
        let is_set = |value: &String| !matches!(&value.to_lowercase()[..], "0" | "false");
        match (slot, self.tool()) {
            (TOOL, Some(_)) => self.close(time_ns, false),
            // The tool that has been cutting gets its name.
            (TOOL, None) => self.life().tool.clone_from(&value),
            (TOOL_CHANGED, tool) if value.as_ref().is_some_and(is_set) => {
                self.replace(time_ns, tool);
            }
            _ => {}
        }
        let tags = &mut self.state.tags;
        tags.resize(tags.len().max(slot + 1), None);
        tags[slot] = value;
    }

    fn replace(&mut self, time_ns: i64, tool: Option<String>) {
        // With no tag to name the tools, there is only one.
        let tool = self.tool().and(tool);
        if tool == self.tool() {
            self.close(time_ns, true);
        }
        self.state.lives.retain(|life| life.tool != tool);
    }

    fn context(&mut self) -> Result<Context, String> {
        let Life {
            cuts, cutting_s, ..
        } = *self.life();
        let columns = &self.model.learned.context;
        let counted = self.settings.count_age_in.map(|unit| match unit {
            AgeUnit::Seconds => cutting_s,
            AgeUnit::Minutes => cutting_s / 60.0,
            AgeUnit::Cuts => cuts.into(),
        });
        context::encode(columns, |at| {
            let counted = counted.filter(|_| columns[at].role == Role::Age);
            let fixed = self.settings.context.get(&columns[at].name);
            (counted.map(|age| age.to_string()))
                .or_else(|| fixed.map(ToString::to_string))
                .or_else(|| self.value(CONTEXT + at).cloned())
        })
    }

    fn close(&mut self, time_ns: i64, replaced: bool) {
        let cut = std::mem::take(&mut self.state.cut);
        let doubt = self.state.doubt.take();
        let continued = std::mem::take(&mut self.state.continued);
        let (model, limit, speed) = (self.model, self.limit, self.state.cut_speed);
        let fewest = model.learned.lengths.fewest;
        if cut.windows >= fewest {
            self.life().cuts += 1;
            let context = self.context();
            let taken =
                (self.life()).take(model, limit, cut.levels(), speed, context.as_ref().ok());
            let without_context = context.err().filter(|_| model.compares());
            self.assess(time_ns, taken.err().or(doubt), without_context, replaced);
        } else if cut.windows > 0 && !continued {
            let [seen, needed] =
                [cut.windows, fewest].map(|n| n as f64 * model.meter.framing.window_s());
            let short =
                format!("{seen:.1} s of cutting is too little: the model needs {needed:.1} s");
            self.assess(time_ns, Some(doubt.unwrap_or(short)), None, replaced);
        }
        self.state.cut_speed = None;
    }

    fn assess(
        &mut self,
        time_ns: i64,
        doubt: Option<String>,
        without_context: Option<String>,
        replaced: bool,
    ) {
        let (speed, limit) = (self.state.cut_speed, self.limit);
        let life = self.life();
        let worn = life.estimate.is_some_and(|estimate| estimate.wear >= limit);
        let assessment = Assessment {
            time_ns,
            tool: life.tool.clone(),
            life: life.number,
            cuts: life.cuts,
            speed,
            estimate: life.estimate,
            doubt,
            without_context,
            replaced,
            evidence: worn.then(|| life.trend.evidence(limit)),
        };
        self.scores.push(Score::Assessment(assessment));
    }
}
