//! The ports on which a condition matches a call whose attributes are only partly known.

use super::pattern::Truth;
use crate::model::k8s::PortSet;

#[derive(Clone, Debug)]
pub(super) struct Matched {
    pub surely: PortSet,
    /// The ports on which the condition may match. This is a superset of `surely`.
    pub possibly: PortSet,
}

impl Matched {
    pub fn on(ports: PortSet) -> Self {
        Self {
            surely: ports.clone(),
            possibly: ports,
        }
    }

    pub fn all_of(conditions: impl Iterator<Item = Self>) -> Self {
        conditions.fold(Truth::Yes.into(), |all: Self, next| Self {
            surely: all.surely.intersection(&next.surely),
            possibly: all.possibly.intersection(&next.possibly),
        })
    }

    pub fn any_of(conditions: impl Iterator<Item = Self>) -> Self {
        let (surely, possibly): (Vec<_>, Vec<_>) = conditions
            .map(|matched| (matched.surely, matched.possibly))
            .unzip();
        Self {
            surely: surely.into_iter().sum(),
            possibly: possibly.into_iter().sum(),
        }
    }

    pub fn negated(&self) -> Self {
        Self {
            surely: PortSet::all().without(&self.possibly),
            possibly: PortSet::all().without(&self.surely),
        }
    }
}

impl From<Truth> for Matched {
    fn from(truth: Truth) -> Self {
        let all_if = |holds| {
            if holds {
                PortSet::all()
            } else {
                PortSet::default()
            }
        };
        Self {
            surely: all_if(truth == Truth::Yes),
            possibly: all_if(truth != Truth::No),
        }
    }
}
