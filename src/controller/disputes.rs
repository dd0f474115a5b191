//! Notices that somebody else undoes the writes to one of a cluster's objects, and slows those writes down.
//!
//! Each write to an Istio object makes istiod push, and so does each answer to it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::pass::{Change, Part, Target};
use crate::api::labels::MANAGER;

/// How often the same write is repeated before that is a dispute. A person may well edit an object a few times.
const TOLERATED_REPEATS: u32 = 5;

const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_mins(1);

/// How long after a write its object must still be right for a dispute to be over.
const CALM: Duration = Duration::from_secs(30);

/// The objects that were written lately. An object's metadata has a record of its own, so that a dispute over a
/// label never delays a repair of the spec.
#[derive(Default)]
pub struct Disputes(BTreeMap<Target, Record>);

struct Record {
    fingerprint: u64,
    written: Instant,
    repeats: u32,
    cause: Option<Cause>,
    /// How long after `written` the same write may be made again.
    delay: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub message: String,
    /// Whether the change is made during the write, so that one clean write ends it.
    is_at_admission: bool,
}

impl Disputes {
    /// Forgets the objects that are left in peace, and takes out the changes that must wait.
    pub fn hold_back(&mut self, changes: &mut Vec<Change>, now: Instant) {
        self.0.retain(|target, record| {
            let is_wrong = changes.iter().any(|change| change.target == *target);
            now < record.written + CALM || (is_wrong && record.cause.is_some())
        });
        changes.retain(|change| {
            self.earlier(change)
                .is_none_or(|record| now >= record.written + record.delay)
        });
    }

    /// Whether this change has been made so often that the caller should find out who undoes it.
    pub fn needs_cause(&self, change: &Change) -> bool {
        self.earlier(change)
            .is_some_and(|record| record.repeats >= TOLERATED_REPEATS && record.cause.is_none())
    }

    /// Records a write that the API server accepted, and what is known to undo it.
    pub fn record(&mut self, change: &Change, found: Option<Cause>, now: Instant) {
        let (repeats, earlier, delay) = match self.0.remove(&change.target) {
            Some(record) => {
                let is_repeat = record.fingerprint == change.fingerprint;
                (
                    record.repeats + u32::from(is_repeat),
                    record.cause,
                    record.delay,
                )
            }
            None => (0, None, Duration::ZERO),
        };
        if let Some(cause) = &found {
            tracing::warn!(cause = cause.message, "a write does not last; slowing down");
        }
        let cause = found.or(earlier.filter(|cause| !cause.is_at_admission));
        let record = Record {
            fingerprint: change.fingerprint,
            written: now,
            repeats,
            delay: match cause {
                Some(_) => (2 * delay).clamp(FIRST_DELAY, LONGEST_DELAY),
                None => Duration::ZERO,
            },
            cause,
        };
        self.0.insert(change.target.clone(), record);
    }

    /// The first dispute that keeps the cluster from being Ready.
    pub fn harmful(&self) -> Option<&Cause> {
        let mut contents = self
            .0
            .iter()
            .filter(|(target, _)| target.part == Part::Contents);
        contents.find_map(|(_, record)| record.cause.as_ref())
    }

    /// When a write that is held back is due, or a dispute may be over.
    pub fn next_look(&self, now: Instant) -> Option<Instant> {
        let disputed = self.0.values().filter(|record| record.cause.is_some());
        let times =
            disputed.flat_map(|record| [record.written + record.delay, record.written + CALM]);
        times.filter(|&time| time > now).min()
    }

    /// The record of the same write. A write with new contents, such as a new node, is never held back.
    fn earlier(&self, change: &Change) -> Option<&Record> {
        self.0
            .get(&change.target)
            .filter(|record| record.fingerprint == change.fingerprint)
    }
}

impl Cause {
    /// What an admission webhook or policy changed in a write, given the object that the API server stored.
    pub fn at_admission(change: &Change, stored: &Value) -> Option<Self> {
        let field = change.wanted.as_ref()?.first_difference(stored)?;
        let Target { kind, name, .. } = &change.target;
        Some(Self {
            message: format!(
                "An admission webhook or policy changes {field} of {kind} {name} as raymesh writes it. Have it leave out objects with the label app.kubernetes.io/managed-by=raymesh."
            ),
            is_at_admission: true,
        })
    }

    /// What another client keeps doing, given the object as that client left it.
    pub fn of_client(change: &Change, stored: Option<&Value>) -> Self {
        let Target { kind, name, .. } = &change.target;
        let field = match (&change.wanted, stored) {
            (Some(wanted), Some(stored)) => wanted.first_difference(stored),
            _ => Some("spec.ports".to_owned()),
        };
        let what = match stored {
            Some(stored) => format!(
                "{} keeps changing {} of",
                last_writer(stored).unwrap_or("Another client"),
                field.as_deref().unwrap_or("the metadata")
            ),
            None => "Another client keeps deleting".to_owned(),
        };
        Self {
            message: format!(
                "{what} {kind} {name}, and raymesh now restores it less often. Have that client leave it alone."
            ),
            is_at_admission: false,
        }
    }
}

/// The field manager, other than raymesh, that last wrote to an object.
fn last_writer(object: &Value) -> Option<&str> {
    let entries = object.pointer("/metadata/managedFields")?.as_array()?;
    let others = entries.iter().filter(|entry| entry["manager"] != MANAGER);
    others.max_by_key(|entry| entry["time"].as_str())?["manager"].as_str()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::Kind;
    use crate::controller::writes::Write;

    fn change(part: Part, fingerprint: u64) -> Change {
        Change {
            write: Write::Condition(None),
            target: Target {
                kind: Kind::Service,
                name: "ray-mesh".to_owned(),
                part,
            },
            wanted: None,
            fingerprint,
        }
    }

    /// Makes the change unless it is held back, and returns whether it was made.
    fn attempt(disputes: &mut Disputes, change: Change, now: Instant) -> bool {
        let mut changes = vec![change];
        disputes.hold_back(&mut changes, now);
        let Some(change) = changes.first() else {
            return false;
        };
        let cause = disputes
            .needs_cause(change)
            .then(|| Cause::of_client(change, None));
        disputes.record(change, cause, now);
        true
    }

    #[test]
    fn a_write_that_is_always_undone_grows_rare_and_the_dispute_ends_in_peace() {
        let (mut disputes, start) = (Disputes::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let made = (0..200)
            .filter(|&second| attempt(&mut disputes, change(Part::Contents, 1), at(second)));
        assert_eq!(
            Vec::from_iter(made),
            [0, 1, 2, 3, 4, 5, 6, 8, 12, 20, 36, 68, 128, 188]
        );
        assert!(attempt(&mut disputes, change(Part::Contents, 2), at(200)));

        disputes.hold_back(&mut Vec::new(), at(229));
        assert!(disputes.harmful().is_some());
        assert_eq!(disputes.next_look(at(229)), Some(at(230)));
        disputes.hold_back(&mut Vec::new(), at(230));
        assert!(disputes.harmful().is_none());
    }

    #[test]
    fn neither_occasional_edits_nor_a_dispute_over_metadata_delay_a_repair() {
        let (mut disputes, start) = (Disputes::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        for minute in 0..20 {
            assert!(attempt(
                &mut disputes,
                change(Part::Contents, 1),
                at(60 * minute)
            ));
        }
        while attempt(&mut disputes, change(Part::Metadata, 1), at(1200)) {}
        assert!(attempt(&mut disputes, change(Part::Contents, 1), at(1200)));
        assert!(disputes.harmful().is_none());
    }
}
