use std::fs;

use takt_model::Draft;
use takt_wire::JobSetup;

use super::*;

struct Rig {
    folder: tempfile::TempDir,
    registry: Registry,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let registry = Registry::at(&Location::Folder(folder.path().into()), "north").unwrap();
        Self { folder, registry }
    }

    fn model(&self, limit: u32) -> Folder {
        let path = self.folder.path().join("trained");
        let draft = Draft::new("wear", &limit).unwrap();
        draft.file("weights", b"123".into()).write(&path).unwrap();
        Folder::open(&path).unwrap()
    }

    fn record(&self, action: Action, from: Option<&str>, to: Option<&str>) {
        let entry = Entry {
            number: 0,
            time: Timestamp::default(),
            asset: "mill1".into(),
            job: "wear".into(),
            action,
            candidate: matches!(action, Action::Shadow | Action::Stop),
            from: from.map(Into::into),
            to: to.map(Into::into),
            by: "shift-b".into(),
            comment: String::new(),
        };
        let propose = |_: &Ledger| Ok::<_, Error>(Some(entry.clone()));
        (self.registry.record(&mut Ledger::default(), propose)).unwrap();
    }

    /// Each version that is to run, and who asked for it.
    fn setup(&self, filed: &str) -> Vec<String> {
        let jobs = vec![JobSetup {
            job: "wear".into(),
            model_version: filed.into(),
            ..JobSetup::default()
        }];
        let ledger = self.registry.history().unwrap();
        let setup = ledger.setup("mill1", &takt_wire::Setup { jobs });
        let told = |job: JobSetup| {
            format!(
                "{} {}",
                job.model_version,
                job.change.unwrap_or_default().by
            )
        };
        setup.jobs.into_iter().map(told).collect()
    }
}

#[test]
fn a_damaged_version_is_refused_by_name_and_storing_it_again_mends_it() {
    let rig = Rig::new();
    let (model, other) = (rig.model(1), rig.model(2));
    assert!(rig.registry.keep(&model).unwrap() && !rig.registry.keep(&model).unwrap());
    let version = rig.registry.resolve(&model.version()[..6]).unwrap();
    assert_eq!(rig.registry.describe(&version).unwrap().job, "wear");

    let stored = rig.folder.path().join(VERSIONS).join(&version);
    let refusal = || rig.registry.fetch(&version).unwrap_err().to_string();
    fs::write(stored.join("weights"), "124").unwrap();
    assert!(refusal().contains("weights: the file has changed"));
    fs::remove_file(stored.join("weights")).unwrap();
    assert!(refusal().contains("weights: the file is missing"));
    for (name, bytes) in other.contents() {
        fs::write(stored.join(name), bytes).unwrap();
    }
    assert!(refusal().ends_with(&format!("holds version {}", other.version())));

    assert!(rig.registry.keep(&model).unwrap());
    assert_eq!(rig.registry.fetch(&version).unwrap().version(), version);
    let outside = rig.registry.fetch("../../trained");
    assert!(matches!(outside, Err(Error::Missing { .. })));
}

#[test]
fn trimming_keeps_the_newest_version() {
    let rig = Rig::new();
    let [old, new] = [1, 2].map(|limit| rig.model(limit));
    for model in [&old, &new] {
        rig.registry.keep(model).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let bytes = rig.registry.describe(new.version()).unwrap().bytes;
    rig.registry.trim(bytes).unwrap();
    assert_eq!(rig.registry.versions().unwrap(), [new.version()]);
}

#[test]
fn rollbacks_undo_promotions_down_to_the_model_of_the_settings_file() {
    let rig = Rig::new();
    rig.record(Action::Shadow, None, Some("b"));
    assert_eq!(rig.setup("a"), ["a ", "b shift-b"]);
    rig.record(Action::Promote, Some("a"), Some("b"));
    assert_eq!(rig.setup("a"), ["b shift-b"]);
    rig.record(Action::Promote, Some("b"), Some("c"));
    rig.record(Action::Rollback, Some("c"), Some("b"));
    assert_eq!(rig.setup("a"), ["b shift-b"]);
    rig.record(Action::Rollback, Some("b"), Some("a"));
    assert_eq!(rig.setup("a"), ["a shift-b"]);
    assert_eq!(rig.setup("edited"), ["edited "]);
}

#[test]
fn after_a_refused_promotion_or_rollback_the_model_that_ran_stays() {
    let rig = Rig::new();
    for version in ["b", "c", "d"] {
        rig.record(Action::Promote, None, Some(version));
    }
    rig.record(Action::Refuse, Some("d"), Some("c"));
    assert_eq!(rig.setup("a"), ["c shift-b"]);
    rig.record(Action::Rollback, Some("c"), Some("b"));
    rig.record(Action::Refuse, Some("b"), Some("c"));
    assert_eq!(rig.setup("a"), ["c shift-b"]);
    rig.record(Action::Rollback, Some("c"), Some("a"));
    assert_eq!(rig.setup("a"), ["a shift-b"]);
}

#[test]
fn changes_made_at_once_are_all_kept() {
    let rig = Rig::new();
    std::thread::scope(|threads| {
        for version in ["b", "c", "d", "e", "f", "0"] {
            threads.spawn(|| rig.record(Action::Promote, None, Some(version)));
        }
    });
    let ledger = rig.registry.history().unwrap();
    let mut promoted = ledger.standing("mill1", "wear").promoted;
    promoted.sort();
    assert_eq!(promoted.concat(), "0bcdef");
}

#[test]
fn a_ledger_with_a_damaged_newer_or_missing_entry_is_refused() {
    let rig = Rig::new();
    rig.record(Action::Promote, None, Some("b"));
    rig.record(Action::Promote, None, Some("c"));
    let first = rig.folder.path().join(rig.registry.entry_key(1));
    let refusal = || rig.registry.history().unwrap_err().to_string();
    fs::write(&first, "{").unwrap();
    assert!(refusal().contains("00000001.json: the entry is damaged"));
    fs::write(&first, r#"{"format": 2}"#).unwrap();
    assert!(refusal().contains("format 2"));
    fs::remove_file(&first).unwrap();
    assert!(refusal().contains("00000001.json is missing"));
}
