//! The checks that a receiver of setpoints makes.
//!
//! A `seq` is in a file before its setpoint passes, so a restart forgets none. The disk is flushed
//! only afterwards, so a hold never waits for it: a setpoint expires sooner than a machine boots.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use takt_wire::{AppliedForm, Setpoint, time};

const MAX_NAMES: usize = 256;

pub(crate) struct Gate {
    folder: PathBuf,
    names: HashMap<String, Latest>,
}

/// The last setpoint of one name that passed.
struct Latest {
    file: Arc<File>,
    seq: Option<u64>,
    /// Empty if it passed before this start.
    id: String,
    answer: Option<Arc<AppliedForm>>,
}

#[derive(Debug)]
pub(crate) enum Admission {
    Passed,
    /// It passed before. With its answer, once there is one, in case that was lost.
    Repeated(Option<Arc<AppliedForm>>),
    Refused(String),
}

impl Latest {
    fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).open(path)?;
        let mut bytes = [0; 8];
        let whole = file.read_at(&mut bytes, 0)? == bytes.len();
        Ok(Self {
            file: Arc::new(file),
            seq: whole.then(|| u64::from_be_bytes(bytes)),
            id: String::new(),
            answer: None,
        })
    }
}

impl Gate {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            names: HashMap::new(),
        }
    }

    pub fn admit(&mut self, setpoint: &Setpoint, retained: bool, now_ns: i64) -> Admission {
        self.judge(setpoint, retained, now_ns)
            .unwrap_or_else(|error| Admission::Refused(format!("its seq cannot be kept: {error}")))
    }

    fn judge(&mut self, setpoint: &Setpoint, retained: bool, now_ns: i64) -> io::Result<Admission> {
        let refuse = |why: &str| Ok(Admission::Refused(why.into()));
        let full = self.names.len() >= MAX_NAMES;
        let latest = match self.names.entry(setpoint.name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if full => return refuse("there are too many names"),
            Entry::Vacant(entry) => {
                let name = format!("seq-{}", takt_wire::id(&[&setpoint.name]));
                entry.insert(Latest::open(&self.folder.join(name))?)
            }
        };
        match latest.seq {
            Some(seq) if setpoint.seq == seq && setpoint.id == latest.id => {
                Ok(Admission::Repeated(latest.answer.clone()))
            }
            Some(seq) if setpoint.seq == seq => refuse("it repeats an earlier seq"),
            Some(seq) if setpoint.seq < seq => refuse("a later setpoint came before it"),
            _ if retained => refuse("it was retained"),
            _ if time::from_timestamp(setpoint.expires_at) <= now_ns => refuse("it had expired"),
            _ => {
                latest.file.write_all_at(&setpoint.seq.to_be_bytes(), 0)?;
                latest.seq = Some(setpoint.seq);
                latest.id.clone_from(&setpoint.id);
                latest.answer = None;
                Ok(Admission::Passed)
            }
        }
    }

    /// Keeps the device's answer, and has the `seq` flushed.
    pub fn settle(&mut self, name: &str, answer: AppliedForm) {
        let answered = |latest: &&mut Latest| latest.id == answer.id && latest.answer.is_none();
        if let Some(latest) = self.names.get_mut(name).filter(answered) {
            latest.answer = Some(Arc::new(answer));
            let file = latest.file.clone();
            tokio::task::spawn_blocking(move || file.sync_data());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_repeat_passes_once_and_gets_the_first_answer_again() {
        let folder = tempfile::tempdir().unwrap();
        let hold = Setpoint {
            id: "a".into(),
            seq: 0,
            name: "feed_hold".into(),
            value: 1.0,
            subject: None,
            issued_at: time::to_timestamp(0),
            expires_at: time::to_timestamp(10),
            reason: String::new(),
            model: None,
        };
        let mut gate = Gate::new(folder.path().into());
        assert!(matches!(gate.admit(&hold, false, 0), Admission::Passed));
        assert!(matches!(
            gate.admit(&hold, false, 1),
            Admission::Repeated(None)
        ));
        let answer = serde_json::from_str(r#"{"id": "a", "status": "applied"}"#);
        gate.settle("feed_hold", answer.unwrap());
        let again = gate.admit(&hold, false, 2);
        assert!(matches!(again, Admission::Repeated(Some(answer)) if answer.status == "applied"));
        let restarted = Gate::new(folder.path().into()).admit(&hold, false, 3);
        assert!(matches!(restarted, Admission::Refused(_)));
    }
}
