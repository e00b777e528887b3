//! A job that remembers something in each of its steps, run live and then replayed.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use takt_archive::{Archive, Recorder};
use takt_pipeline::{Asset, Catalogue, Desk, Event, Job, Output, Running, Shelf};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{
    Command, Delivery, Finding, Input, JobSetup, Message, Moment, Samples, Setup, Tick, Verdict,
    time,
};

use crate::checkpoint::{APART, Keeper};
use crate::steps::notice;
use crate::{Error, Outcome, Replay};

const DAY_NS: i64 = 86_400 * time::SECOND;
const START_NS: i64 = 20_000 * DAY_NS + DAY_NS / 2;
const STEP_NS: i64 = DAY_NS / 48;

/// Alarms on every tenth sample.
struct Counter;

impl Job for Counter {
    const NAME: &'static str = "counter";
    type Settings = ();
    type Model = ();
    type Segmenting = u32;
    type Piece = (i64, u32);
    type Scoring = ();
    type Score = (i64, u32, u32);
    type Deciding = u32;

    fn load(_: &Path) -> Result<(), Error> {
        Ok(())
    }

    fn open((): (), _: Option<Arc<()>>) -> Result<Self, Vec<String>> {
        Ok(Self)
    }

    fn outputs(&self) -> Vec<Output> {
        Vec::new()
    }

    fn segment(&self, count: &mut u32, event: Event<'_>, _: Moment, pieces: &mut Vec<Self::Piece>) {
        if let Event::Samples { samples, .. } = event {
            *count += 1;
            pieces.push((samples.time_ns[0], *count));
        }
    }

    fn score(
        &self,
        (): &mut (),
        (time_ns, cut): Self::Piece,
        shelf: &mut Shelf,
        scores: &mut Vec<Self::Score>,
    ) {
        let scored = shelf.get("scored").unwrap_or(0u32) + 1;
        shelf.put("scored", &scored).unwrap();
        scores.push((time_ns, cut, scored));
    }

    fn decide(&self, decided: &mut u32, (time_ns, cut, scored): Self::Score, desk: &mut Desk<'_>) {
        *decided += 1;
        let finding = if cut % 10 == 0 {
            Finding::Alarm
        } else {
            Finding::Ok
        };
        desk.verdict(
            time_ns,
            Verdict::new(finding, format!("{cut} {scored} {decided}")),
        );
    }

    fn blind(&self, _: &u32) -> Option<String> {
        None
    }
}

impl Catalogue for Counter {
    fn open(&self, _: &JobSetup) -> Result<Box<dyn Running>, String> {
        Ok(takt_pipeline::start(Arc::new(Self)))
    }
}

/// Runs the steps apart for three days, with a sample each half hour whose clock is a year behind.
/// The first alarm of all is acknowledged as false, without its id.
fn live(archive: &Archive, start_ns: i64) {
    archive.prepare().unwrap();
    let keepers = APART.map(|step| {
        Keeper::start(
            archive.store().location().clone(),
            step,
            Duration::from_secs(86_400),
        )
    });
    let mut steps = APART.map(|_| Asset::new("a", Arc::new(Counter)));
    let (mut inputs, mut results) = (Recorder::default(), Recorder::default());
    let job = JobSetup {
        job: Counter::NAME.into(),
        mode: "auto".into(),
        ..JobSetup::default()
    };
    let (mut offset, mut last_ns) = (0, None);
    for (at, now_ns) in (start_ns..start_ns + 3 * DAY_NS)
        .step_by(STEP_NS as usize)
        .enumerate()
    {
        let samples = Samples {
            time_ns: vec![now_ns - 365 * DAY_NS],
            columns: Vec::new(),
        };
        let delivery = Delivery {
            reading: Some(samples.into()),
            ..Delivery::default()
        };
        let mut all = vec![
            notice(
                Kind::Setup(Setup {
                    jobs: vec![job.clone()],
                }),
                now_ns,
            ),
            notice(Kind::Tick(Tick::default()), now_ns),
            Input {
                moment: Some(Moment::fresh(now_ns)),
                body: Some(Body::Delivery(delivery)),
            },
        ];
        let acknowledge = Command {
            id: "1".into(),
            name: "acknowledge".into(),
            arguments: json!({"label": "false_alarm"}).to_string(),
            ..Command::default()
        };
        all.extend((at == 15).then(|| notice(Kind::Command(acknowledge), now_ns)));
        for (place, input) in all.into_iter().enumerate() {
            offset += 1;
            inputs.input("a", offset, &input.encode_to_vec()).unwrap();
            let scores = steps[0]
                .segment(offset, input)
                .and_then(|it| steps[1].score(it));
            scores
                .and_then(|it| steps[2].decide(it))
                .inspect(|it| results.decision("a", it));
            if place != 1 {
                continue;
            }
            for (keeper, step) in keepers.iter().zip(&steps) {
                keeper.tick("a", step, offset, now_ns, last_ns);
            }
            let (began, is_due) = (Instant::now(), last_ns.is_none() || now_ns % DAY_NS == 0);
            while is_due
                && archive
                    .checkpoints("a")
                    .unwrap()
                    .iter()
                    .filter(|it| it.time_ns == now_ns)
                    .count()
                    < 3
            {
                assert!(began.elapsed() < Duration::from_secs(60));
                std::thread::sleep(Duration::from_millis(2));
            }
            last_ns = Some(now_ns);
        }
    }
    archive.write(&inputs.take()).unwrap();
    archive.write(&results.take()).unwrap();
}

fn archived() -> (tempfile::TempDir, Archive) {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::open(&takt_settings::Location::Folder(folder.path().into())).unwrap();
    live(&archive, START_NS);
    (folder, archive)
}

/// The outcome, and the reason of the first verdict.
fn replay(archive: &Archive, from_ns: i64) -> (Outcome, String) {
    let reasons = Mutex::new(Vec::new());
    let replay = Replay {
        asset: "a",
        job: None,
        catalogue: Arc::new(Counter),
        revision: None,
        emit: &|verdict| reasons.lock().unwrap().push(verdict.reason.clone()),
        progress: &|_| {},
    };
    let outcome = replay
        .history(archive, from_ns..time::VALID.end)
        .unwrap()
        .remove(0);
    (outcome, reasons.lock().unwrap().remove(0))
}

#[test]
fn a_replay_starts_on_the_oldest_day_that_retention_has_left() {
    let (folder, archive) = archived();
    assert_eq!(archive.checkpoints("a").unwrap().len(), 4 * 3);
    let (all, _) = replay(&archive, 0);
    assert_eq!((all.compared, all.identical), (144, 144));
    assert_eq!(
        (all.after.false_alarms, all.after.unlabelled_alarms),
        (1, 13)
    );

    for table in ["inputs", "checkpoints"] {
        std::fs::remove_dir_all(folder.path().join(table).join("day=2024-10-04")).unwrap();
    }
    let (rest, first) = replay(&archive, 0);
    assert_eq!(
        (rest.compared, rest.identical, &first[..]),
        (120, 120, "25 25 25")
    );
    assert!(rest.notes.is_empty());
}

#[test]
fn a_checkpoint_that_is_damaged_or_lacks_a_step_gives_way_to_the_one_before() {
    let (_folder, archive) = archived();
    let day_ns = START_NS + 2 * DAY_NS + DAY_NS / 2;
    archive.put_checkpoint("a", day_ns, "score", &[2]).unwrap();
    archive
        .put_checkpoint("a", day_ns + 1, "segment", &[])
        .unwrap();
    let (outcome, first) = replay(&archive, day_ns + 4 * STEP_NS);
    assert_eq!(
        (outcome.compared, outcome.identical, &first[..]),
        (20, 20, "125 125 125")
    );
    assert!(
        outcome.notes[0].contains("it has version 2"),
        "{:?}",
        outcome.notes
    );
}

#[test]
fn a_log_that_was_made_anew_begins_with_no_memory() {
    let (_folder, archive) = archived();
    live(&archive, START_NS + 3 * DAY_NS);
    let (outcome, _) = replay(&archive, 0);
    assert_eq!((outcome.compared, outcome.identical), (288, 288));
}
