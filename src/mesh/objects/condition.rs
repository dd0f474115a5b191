//! A condition without its `lastTransitionTime`.

use crate::api::{Condition, Finding};

#[derive(Clone, Debug)]
pub struct ConditionState {
    pub is_true: bool,
    pub reason: &'static str,
    pub message: String,
}

impl ConditionState {
    pub fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_true: true,
            reason,
            message: message.into(),
        }
    }

    pub fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_true: false,
            reason,
            message: message.into(),
        }
    }

    pub fn of_finding(reason: &'static str, finding: &Finding) -> Self {
        Self::no(
            reason,
            format!("{}: {} {}", finding.code, finding.message, finding.fix),
        )
    }

    /// Builds the condition. It keeps the transition time of `previous`, unless the status has changed.
    pub fn into_condition(self, type_: &str, previous: Option<&Condition>, now: &str) -> Condition {
        let since = match previous {
            Some(previous) if previous.is_true() == self.is_true => &previous.last_transition_time,
            _ => now,
        };
        Condition {
            type_: type_.to_owned(),
            status: if self.is_true { "True" } else { "False" }.to_owned(),
            reason: self.reason.to_owned(),
            message: self.message,
            last_transition_time: since.to_owned(),
            observed_generation: None,
        }
    }
}
