//! Resuming from checkpoints, on the journal. The system tests do the same on Kafka.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use takt_telemetry::Health;
use takt_wire::{Annexes, Checkpoint, Message};

use super::*;

/// Appends each record to its asset's text, and notes the text. The text is an annex.
#[derive(Clone, Default)]
struct Scribe(Arc<Mutex<Vec<String>>>);

impl Follower for Scribe {
    type State = String;

    fn name(&self) -> &'static str {
        "scribe"
    }

    fn checkpoint_every(&self) -> Duration {
        Duration::MAX
    }

    fn start(&mut self, asset: &str) -> String {
        format!("{asset}:")
    }

    fn start_over(&mut self, asset: &str) -> String {
        format!("{asset}!")
    }

    fn restore(&mut self, _: &str, saved: &[u8], annexes: &Annexes) -> Result<String, String> {
        let text = &annexes[&u128::from_be_bytes(saved.try_into().unwrap())];
        Ok(str::from_utf8(text).unwrap().into())
    }

    fn save(&self, text: &String) -> Vec<u8> {
        takt_wire::content_hash(text.as_bytes())
            .to_be_bytes()
            .into()
    }

    fn annexes(&self, text: &String) -> Annexes {
        [(
            takt_wire::content_hash(text.as_bytes()),
            text.as_bytes().into(),
        )]
        .into()
    }

    fn handle(
        &mut self,
        text: &mut String,
        record: &Record<'_>,
    ) -> Result<Option<Receipt>, String> {
        *text += str::from_utf8(record.bytes)
            .map_err(|error| error.to_string())?
            .trim();
        self.0.lock().unwrap().push(text.clone());
        Ok(None)
    }

    fn lose(&mut self, text: &mut String) {
        text.push('?');
    }
}

fn open(folder: &Path) -> Log {
    Log(Arc::new(Store::Local(
        local::Local::open(folder, 1000).unwrap(),
    )))
}

/// Appends records, and gives what a follower that starts and drains makes of the topic.
async fn follow(log: &Log, records: &[(&str, &[u8])]) -> Result<Vec<String>, Error> {
    for (asset, record) in records {
        log.append(Topic::Readings, asset, record.to_vec()).await?;
    }
    let (scribe, stop) = (Scribe::default(), CancellationToken::new());
    stop.cancel();
    log.follow(
        &Topic::Readings,
        scribe.clone(),
        Health::default().vital("scribe"),
        stop,
    )
    .await?;
    Ok(scribe.0.lock().unwrap().clone())
}

async fn overwrite(log: &Log, asset: &str, checkpoint: Vec<u8>) {
    let topic = Topic::Checkpoints(&Topic::Readings);
    log.append(topic, asset, checkpoint).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_checkpoint_costs_only_repeats_and_only_for_its_asset() {
    let folder = tempfile::tempdir().unwrap();
    let log = open(folder.path());
    follow(&log, &[("a", b"1")]).await.unwrap();
    follow(&log, &[("b", b"1"), ("a", b"2"), ("b", b"2")])
        .await
        .unwrap();
    overwrite(
        &log,
        "a",
        checkpoint::seal(2, Scribe::default().save(&"a:1".into())),
    )
    .await;
    assert_eq!(
        follow(&log, &[("b", b"3")]).await.unwrap(),
        ["a:12", "b:123"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_record_stops_nothing_and_a_follower_learns_what_retention_took() {
    let folder = tempfile::tempdir().unwrap();
    let log = open(folder.path());
    assert_eq!(
        follow(&log, &[("a", b"\xff"), ("a", b"1")]).await.unwrap(),
        ["a:1"]
    );
    let long = format!("{:950}", 3);
    assert_eq!(
        follow(&log, &[("a", b"2"), ("a", long.as_bytes())])
            .await
            .unwrap(),
        ["a:1?3"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn checkpoints_of_a_newer_release_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let log = open(folder.path());
    overwrite(
        &log,
        "a",
        Checkpoint {
            version: 7,
            ..Checkpoint::default()
        }
        .encode_to_vec(),
    )
    .await;
    assert!(follow(&log, &[]).await.unwrap_err().0.contains("version 7"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_asset_whose_checkpoint_is_damaged_or_gone_starts_over_and_a_new_one_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let log = open(folder.path());
    follow(&log, &[("a", b"1"), ("b", b"1"), ("c", b"1")])
        .await
        .unwrap();
    overwrite(&log, "a", b"torn".into()).await;
    overwrite(&log, "b", Vec::new()).await;
    let texts = follow(&log, &[("a", b"2"), ("b", b"2"), ("c", b"2"), ("d", b"2")]).await;
    assert_eq!(texts.unwrap(), ["a!2", "b!2", "c:12", "d:2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_checkpoints_and_the_beginning_of_the_log_every_asset_starts_over() {
    let folder = tempfile::tempdir().unwrap();
    let long = format!("{:950}", 2);
    let texts = follow(&open(folder.path()), &[("a", b"1"), ("a", long.as_bytes())]).await;
    assert_eq!(texts.unwrap(), ["a!2"]);
}
