//! Everything that crosses a process boundary: protobuf messages, JSON forms, topics and ids.

mod evidence;
mod inbound;
mod outbound;
mod reading;
mod remark;
mod switch;
pub mod time;
pub mod topic;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/takt.v1.rs"));
}

pub use evidence::{Chart, Evidence, Role, Series};
pub use generated::*;
pub use inbound::{AppliedForm, CommandForm, Tags};
pub use outbound::{
    DeadLetter, Decision, Echo, Finding, JobStatus, Mode, Ruling, Setpoint, Status, Verdict,
};
pub use prost::Message;
pub use reading::{Cell, Malformed, Value};
pub use remark::Remark;

use std::collections::BTreeMap;
use std::sync::Arc;
pub use switch::{Coming, Readiness, Switch};

use sha2::{Digest, Sha256};

/// No MQTT message is larger.
pub const MAX_MESSAGE_BYTES: usize = 256 * 1024;

/// The version of [`Batch`] that this program writes and reads.
pub const BATCH_VERSION: u32 = 1;

/// Immutable records that a checkpoint names, by their [`content_hash`].
pub type Annexes = BTreeMap<u128, Arc<[u8]>>;

pub fn content_hash(bytes: &[u8]) -> u128 {
    let digest = Sha256::digest(bytes);
    u128::from_be_bytes(std::array::from_fn(|at| digest[at]))
}

/// A hash that is the same on every machine and in every release.
pub fn stable_hash(parts: &[&str]) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..8]
        .iter()
        .fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// An id that derives from its parts alone, so a repeat of the work gives the same one.
pub fn id(parts: &[&str]) -> String {
    format!("{:016x}", stable_hash(parts))
}

/// The id of the verdict on the sample with the device's time `time_ns`.
pub fn verdict_id(asset: &str, job: &str, time_ns: i64, finding: Finding, subject: &str) -> String {
    id(&[
        asset,
        job,
        &time_ns.to_string(),
        &finding.to_string(),
        subject,
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_tell_apart_where_one_part_ends() {
        assert_ne!(id(&["ab", "c"]), id(&["a", "bc"]));
    }

    #[test]
    fn the_hash_that_places_assets_in_partitions_never_changes() {
        assert_eq!(id(&["lathe1"]), "4c9a6aa83d623936");
    }
}
