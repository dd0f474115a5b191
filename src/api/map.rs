//! An object's labels or annotations, as the views of `k8s` hold them.

use compact_str::CompactString;
use litemap::LiteMap;

pub(super) type Map = LiteMap<CompactString, CompactString>;
