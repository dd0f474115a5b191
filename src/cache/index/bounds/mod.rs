//! Keeps each object within a stated size.
//!
//! An object that is too large, or that cannot be decoded, still exists. The cache keeps enough of it to
//! tell which clusters it may affect, and marks it as unread, so that their status names it.

pub(super) mod cut;
mod salvage;
#[cfg(test)]
mod tests;

use super::kind::{Kind, Object};
use super::stored_cluster::StoredCluster;
use crate::model::k8s::Unread;

impl Kind {
    /// Decodes an object for the cache. Returns `None` for an irrelevant one, such as a non-Ray Pod.
    pub fn decode(self, json: &str) -> serde_json::Result<Option<Object>> {
        if salvage::has_too_many_objects(json) {
            return self.decode_in_part(json, Unread::TooLarge);
        }
        match self.decode_whole(json)? {
            Some(object) if cut::is_too_large(&object) => {
                Ok(Some(cut::cut(object, Unread::TooLarge)))
            }
            object => Ok(object),
        }
    }

    /// Decodes what it can of an object. It fails only for one that no API server would send.
    pub fn decode_in_part(self, json: &str, why: Unread) -> serde_json::Result<Option<Object>> {
        let object = if self == Self::RayCluster && why == Unread::Undecodable {
            Some(Object::RayCluster(StoredCluster::unreadable(json)))
        } else {
            let is_decodable = |json: &str| self.decode_whole(json).is_ok();
            self.decode_whole(&salvage::decodable_part(json, why, is_decodable)?)?
        };
        Ok(object.map(|object| cut::cut(object, why)))
    }
}
