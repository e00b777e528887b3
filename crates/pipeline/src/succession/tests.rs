//! Switches and shadow runs, with the three steps apart and crashing after every record, beside the
//! same steps chained in one.

use std::path::Path;
use std::sync::Arc;

use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{
    Change, Column, Command, Decision, Delivery, Finding, Input, JobStatus, Mode, Moment, Notice,
    Readiness, Samples, Tick, Verdict,
};

use super::*;
use crate::{Asset, Desk, Event, Job, Output, Shelf};

/// Its model and settings are its name. Each step signs what it passes on, and the verdict counts the readings.
/// It is within an operation while the tag `cutting` is 1, and raises a hold on every reading.
struct Toy(String);

impl Job for Toy {
    const NAME: &'static str = "toy";
    type Settings = ();
    type Model = ();
    type Segmenting = bool;
    type Piece = String;
    type Scoring = u32;
    type Score = String;
    type Deciding = ();

    fn load(_: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(())
    }

    fn open((): (), _: Option<Arc<()>>) -> Result<Self, Vec<String>> {
        Ok(Self(String::new()))
    }

    fn outputs(&self) -> Vec<Output> {
        let name = if self.0 == "ejects" { "eject" } else { "hold" }.into();
        vec![Output::Event { name }]
    }

    fn segment(&self, cutting: &mut bool, event: Event<'_>, _: Moment, pieces: &mut Vec<String>) {
        match event {
            Event::Samples { samples, .. } => {
                *cutting = samples.columns[0].numbers[0] == 1.0;
                pieces.push(self.0.clone());
            }
            Event::Gap { reason } => pieces.push(format!("{reason}: {}", self.0)),
            _ => {}
        }
    }

    fn score(&self, count: &mut u32, piece: String, _: &mut Shelf, scores: &mut Vec<String>) {
        assert_ne!(self.0, "panics");
        *count += 1;
        scores.push(format!("{count} {piece}{}", self.0));
    }

    fn decide(&self, (): &mut (), score: String, desk: &mut Desk<'_>) {
        drop(desk.raise("hold", "T1", ""));
        desk.verdict(0, Verdict::new(Finding::Alarm, score + &self.0));
    }

    fn blind(&self, (): &()) -> Option<String> {
        None
    }

    fn between_operations(&self, cutting: &bool) -> bool {
        !cutting
    }

    fn inherit(&self, _: &Self, _: &mut bool, _: &mut u32, (): &mut ()) {}

    fn tags(&self) -> Vec<&str> {
        vec![if self.0 == "listens" {
            "sound"
        } else {
            "cutting"
        }]
    }
}

/// It cannot open the model that has its own name.
struct Service(&'static str);

impl Catalogue for Service {
    fn open(&self, setup: &JobSetup) -> Result<Box<dyn Running>, String> {
        match &setup.model_version {
            name if name == self.0 => Err(format!("{name} finds it damaged")),
            name => Ok(crate::start(Arc::new(Toy(name.clone() + &setup.settings)))),
        }
    }
}

struct Rig {
    /// The last runs all three steps.
    assets: [Asset; 4],
    services: [&'static str; 4],
    offset: u64,
}

fn live(model: &str) -> JobSetup {
    JobSetup {
        job: Toy::NAME.into(),
        model_version: model.into(),
        mode: Mode::Auto.to_string(),
        lifetime_ns: 1,
        ..JobSetup::default()
    }
}

fn on_trial(model: &str) -> JobSetup {
    let on_trial = true;
    JobSetup {
        on_trial,
        ..live(model)
    }
}

fn candidate(model: &str) -> JobSetup {
    let candidate = true;
    JobSetup {
        candidate,
        ..live(model)
    }
}

impl Rig {
    fn new() -> Self {
        Self::chained_as("score")
    }

    fn chained_as(service: &'static str) -> Self {
        let services = ["segment", "score", "decide", service];
        let assets = services.map(|name| Asset::new("lathe1", Arc::new(Service(name))));
        let mut rig = Self {
            assets,
            services,
            offset: 0,
        };
        rig.set(&[on_trial("a")]);
        rig
    }

    fn input(&mut self, body: Body) -> Decision {
        self.offset += 1;
        let input = Input {
            moment: Some(Moment::fresh(self.offset as i64)),
            body: Some(body),
        };
        let [segment, score, decide, all] = &mut self.assets;
        let apart = (segment.segment(self.offset, input.clone()))
            .and_then(|pieces| decide.decide(score.score(pieces)?));
        assert_eq!(apart, all.chain(self.offset, input));
        for (asset, name) in self.assets.iter_mut().zip(self.services).take(3) {
            let catalogue = Arc::new(Service(name));
            *asset = Asset::restore("lathe1", catalogue, &asset.save(), &asset.annexes()).unwrap();
        }
        apart.unwrap_or_default()
    }

    fn notice(&mut self, kind: Kind) -> Decision {
        self.input(Body::Notice(Notice { kind: Some(kind) }))
    }

    fn set(&mut self, jobs: &[JobSetup]) -> Decision {
        self.notice(Kind::Setup(Setup { jobs: jobs.into() }))
    }

    fn tick(&mut self) -> Decision {
        self.notice(Kind::Tick(Tick::default()))
    }

    fn status(&mut self) -> JobStatus {
        self.tick().status.unwrap().jobs.remove(Toy::NAME).unwrap()
    }

    fn read(&mut self, tag: &str, value: f64) -> Decision {
        let samples = Samples {
            time_ns: vec![self.offset as i64],
            columns: vec![Column::of_numbers(tag, vec![value])],
        };
        self.input(Body::Delivery(Delivery {
            reading: Some(samples.into()),
            ..Delivery::default()
        }))
    }

    /// The live verdict's reason.
    fn cut(&mut self, cutting: bool) -> String {
        reasons(&self.read("cutting", u8::from(cutting).into()))
    }
}

fn reasons(decision: &Decision) -> String {
    decision.verdicts().map(|it| it.reason.as_str()).collect()
}

#[test]
fn a_switch_waits_for_the_end_of_the_operation_keeps_the_state_and_says_who_made_it() {
    let mut rig = Rig::new();
    assert_eq!(rig.cut(true), "1 aaa");
    let change = Some(Change {
        action: "promote".into(),
        by: "shift-b".into(),
        ..Change::default()
    });
    let mode = Mode::Advisory.to_string();
    assert!(
        rig.set(&[JobSetup {
            change,
            mode,
            ..live("b")
        }])
        .switches
        .is_empty()
    );
    let status = rig.status();
    assert_eq!(
        (status.model.unwrap(), status.mode),
        ("a".into(), Mode::Advisory)
    );
    assert_eq!([rig.cut(true), rig.cut(false)], ["2 aaa", "3 aaa"]);

    let next = rig.read("cutting", 1.0);
    assert_eq!(reasons(&next), "4 bbb");
    let [switch] = &next.switches[..] else {
        panic!("{next:?}")
    };
    let told = [&switch.from, &switch.to, &switch.by].map(|it| it.as_deref().unwrap());
    assert_eq!(
        (told, &switch.action[..]),
        (["a", "b", "shift-b"], "promote")
    );
    assert!(rig.status().coming.is_empty());
}

#[test]
fn an_operation_that_never_ends_is_given_up_for_a_switch() {
    let mut rig = Rig::new();
    rig.cut(true);
    for count in 1..LONGEST_WAIT {
        if count % 10 == 1 {
            rig.set(&[live("b")]);
        }
        assert_eq!(reasons(&rig.tick()), "");
    }
    assert_eq!(reasons(&rig.tick()), format!("2 {INTERRUPTED}: aaa"));
    assert_eq!(rig.cut(true), "3 bbb");
}

#[test]
fn a_model_on_trial_changes_nothing_and_is_refused_if_any_step_cannot_use_it() {
    for service in ["segment", "score", "decide"] {
        let mut rig = Rig::chained_as(service);
        rig.set(&[on_trial(service)]);
        let reason = rig.status().coming.remove(0).reason;
        assert_eq!(reason.unwrap(), format!("{service} finds it damaged"));
        assert_eq!(rig.cut(false), "1 aaa");
    }
    let mut rig = Rig::new();
    rig.cut(false);
    for (model, refusal) in [
        (
            "listens",
            Some("it reads sound, which the asset has never sent"),
        ),
        (
            "ejects",
            Some("its setpoints (eject) are not the job's (hold)"),
        ),
        ("b", None),
    ] {
        rig.set(&[on_trial(model)]);
        let coming = rig.status().coming.remove(0);
        assert_eq!(coming.reason.as_deref(), refusal);
        assert_eq!(coming.state == Readiness::Ready, refusal.is_none());
        assert!(rig.cut(false).ends_with(" aaa"));
    }
    rig.read("sound", 0.0);
    rig.set(&[on_trial("listens")]);
    assert_eq!(rig.status().coming[0].state, Readiness::Ready);
}

#[test]
fn new_settings_do_not_wait_for_a_model_on_trial() {
    let mut rig = Rig::new();
    let settings = String::from("+");
    rig.set(&[JobSetup {
        settings,
        ..on_trial("score")
    }]);
    assert_eq!(rig.cut(false), "1 a+a+a+");
}

#[test]
fn a_model_that_cannot_be_opened_never_takes_the_place_of_one_that_runs() {
    let mut rig = Rig::chained_as("segment");
    rig.set(&[live("segment")]);
    assert_eq!(rig.cut(false), "1 aaa");
    let status = rig.status();
    assert_eq!(
        (status.watching, status.coming[0].state),
        (true, Readiness::Refused)
    );
    assert_eq!(rig.cut(false), "2 aaa");
}

#[test]
fn a_candidate_begins_with_the_live_state_and_changes_nothing_that_is_published() {
    for model in ["b", "panics"] {
        let (mut rig, mut alone) = (Rig::new(), Rig::new());
        let mut shadows = Vec::new();
        for step in 0..4 {
            let jobs = [live("a"), candidate(model)];
            rig.set(&jobs[..if step < 1 { 1 } else { 2 }]);
            alone.set(&jobs[..1]);
            let [decision, expected] = [&mut rig, &mut alone].map(|it| it.read("cutting", 0.0));
            assert_eq!(decision.rulings, expected.rulings);
            shadows.extend(decision.shadows);
        }
        assert!(
            shadows
                .iter()
                .all(|it| it.mode == Mode::Shadow && it.repeats.is_empty())
        );
        let verdict = &shadows[0].verdicts[0];
        assert_eq!(verdict.model.as_deref(), Some(model));
        let expected = if model == "b" {
            "2 bbb"
        } else {
            "the job failed"
        };
        assert!(verdict.reason.starts_with(expected), "{verdict:?}");
        assert_eq!(rig.status().candidate.as_deref(), Some(model));
        assert_eq!(rig.set(&[live("a")]).switches[0].action, "stop");
        assert!(rig.read("cutting", 0.0).shadows.is_empty());
    }
}

#[test]
fn no_command_raises_a_candidate_and_a_job_that_is_off_has_none() {
    let mut rig = Rig::new();
    rig.set(&[live("a"), candidate("b")]);
    for (mode, shadows) in [("off", vec![]), ("auto", vec![Mode::Shadow])] {
        rig.notice(Kind::Command(Command {
            id: mode.into(),
            name: "mode".into(),
            arguments: format!(r#"{{"mode": "{mode}"}}"#),
            ..Command::default()
        }));
        let rulings = rig.read("cutting", 0.0).shadows;
        assert_eq!(Vec::from_iter(rulings.iter().map(|it| it.mode)), shadows);
    }
}
