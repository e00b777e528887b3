use takt_settings::{Document, Plant};
use takt_wire::{Command, Decision, Finding, JobStatus, Mode, Status, Verdict, time};

use crate::board::Board;
use crate::condition::Condition;
use crate::feed::is_memorable;

pub(crate) fn plant() -> Plant {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[assets.mill.wear]\n[assets.mill.breakage]").unwrap();
    let read =
        |document: &mut Document<'_>| Plant::read(document, &["wear", "breakage"], |_, _, _| {});
    Document::load(file.path(), read).unwrap()
}

fn at(second: u64) -> Decision {
    Decision {
        origin: second,
        born_ns: second as i64 * time::SECOND,
        ..Decision::default()
    }
}

/// Its id is its second.
fn verdict(second: u64, job: &str, mode: Mode, finding: Finding) -> Decision {
    let verdict = Verdict {
        id: Some(second.to_string()),
        job: job.into(),
        ..Verdict::new(finding, "why")
    };
    let ruling = serde_json::json!({"job": job, "mode": mode, "verdicts": [verdict], "setpoints": [], "repeats": []});
    Decision {
        rulings: vec![serde_json::from_value(ruling).unwrap()],
        ..at(second)
    }
}

fn alarm(second: u64) -> Decision {
    verdict(second, "wear", Mode::Advisory, Finding::Alarm)
}

fn acknowledgement(second: u64, job: &str, arguments: &str, refused: &str) -> Decision {
    let command = Command {
        name: "acknowledge".into(),
        job: job.into(),
        arguments: arguments.into(),
        refused: refused.into(),
        ..Command::default()
    };
    Decision {
        command: Some(command),
        ..at(second)
    }
}

fn status(second: u64, watching: bool) -> Decision {
    let job = serde_json::json!({"mode": "auto", "watching": watching, "unanswered": 0});
    let job: JobStatus = serde_json::from_value(job).unwrap();
    let time = |second| time::to_timestamp(second as i64 * time::SECOND);
    let status = Status {
        time: time(second),
        expires_at: time(second + 5),
        jobs: [("wear".into(), job)].into(),
        gaps: 0,
        commands: Vec::new(),
    };
    Decision {
        status: Some(status),
        ..at(second)
    }
}

fn board(capacity: usize, decisions: impl IntoIterator<Item = Decision>) -> Board {
    let mut board = Board::new(&plant());
    board.capacity = capacity;
    for decision in decisions {
        board.take("mill", decision.origin, decision);
    }
    board
}

fn open(board: &Board) -> Vec<&str> {
    let alarms = board.alarms(|asset, alarm| asset.is_open(alarm));
    alarms.iter().map(|(_, alarm)| alarm.id.as_str()).collect()
}

#[test]
fn the_same_alarms_are_open_in_whatever_order_and_however_often_records_come() {
    let story = [
        alarm(1),
        alarm(2),
        alarm(3),
        acknowledgement(4, "", "{}", ""),
        alarm(5),
        acknowledgement(6, "wear", r#"{"verdict": "1"}"#, ""),
        acknowledgement(7, "breakage", "{}", ""),
        acknowledgement(8, "wear", "{}", "it had expired"),
        verdict(9, "wear", Mode::Shadow, Finding::Alarm),
        verdict(10, "wear", Mode::Auto, Finding::Ok),
    ];
    for stride in [1, 3, 7, 9] {
        let shuffled = (0..20).map(|step| story[step * stride % 10].clone());
        assert_eq!(open(&board(100, shuffled)), ["5", "2"], "{stride}");
    }
}

#[test]
fn forgetting_never_opens_an_alarm_again() {
    let acknowledged = |second| {
        let arguments = format!(r#"{{"verdict": "{second}"}}"#);
        [
            alarm(second),
            acknowledgement(second + 1, "wear", &arguments, ""),
        ]
    };
    let story: Vec<_> = (0..50).flat_map(|pair| acknowledged(2 * pair)).collect();
    let forwards = board(7, story.iter().chain(&story).cloned());
    for board in [forwards, board(7, story.into_iter().rev())] {
        assert!(open(&board).is_empty());
        assert_eq!(board.alarms(|_, _| true).len(), 3);
    }
}

#[test]
fn nothing_looks_well_without_a_current_status_and_a_log_that_answers() {
    let wear = |decisions: Vec<Decision>, heard_s: i64, now_s: i64| {
        let mut board = board(100, decisions);
        board.heard_ns = Some(heard_s * time::SECOND);
        board.standings(now_s * time::SECOND)[1].condition
    };
    let unsure = verdict(9, "wear", Mode::Auto, Finding::Unknown);
    assert_eq!(wear(vec![status(10, true)], 14, 14), Condition::Watching);
    assert_eq!(wear(vec![status(10, true)], 15, 15), Condition::Dead);
    assert_eq!(wear(vec![status(99, true)], 10, 15), Condition::Dead);
    assert_eq!(wear(vec![], 10, 10), Condition::Dead);
    assert_eq!(
        wear(vec![status(10, false), status(9, true)], 10, 10),
        Condition::Blind
    );
    assert_eq!(
        wear(vec![status(10, true), unsure], 10, 10),
        Condition::Unsure
    );
    assert_eq!(
        wear(vec![status(10, true), alarm(9)], 10, 10),
        Condition::Alarm
    );
}

#[test]
fn the_past_is_skimmed_for_alarms_and_commands() {
    let memorable = |decision: Decision, lacks: bool| {
        is_memorable(&serde_json::to_vec(&decision).unwrap(), || lacks)
    };
    let good = verdict(1, "wear", Mode::Auto, Finding::Ok);
    assert!(memorable(alarm(1), false) && memorable(acknowledgement(1, "", "{}", ""), false));
    assert!(memorable(good.clone(), true));
    assert!(!memorable(good, false) && !memorable(status(1, true), true));
}
