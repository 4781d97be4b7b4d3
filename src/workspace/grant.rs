//! What the gate and the server tell each other beside a call's arguments and result, in `_meta`.

use rmcp::model::{CallToolResult, MetaObject};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{HintGrant, SearchRules};
use crate::protocol::{BaseHashes, TaskId};

const GRANT: &str = "flightdeck/grant";
const RECEIPT: &str = "flightdeck/receipt";

/// The conditions under which the gate lets a call run.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CallGrant {
    pub by_person: bool,
    /// The files as they were in the diff that was approved.
    pub base: BaseHashes,
    pub task: TaskId,
    /// The root for this call, if its run has its own.
    pub root: Option<std::path::PathBuf>,
    /// For a search, if some rule restricts paths.
    pub search_rules: Option<Box<SearchRules>>,
    /// What an error may tell about files that the call did not name.
    pub hints: Option<Box<HintGrant>>,
    /// A model reads the result, so `read_file` numbers its lines.
    #[serde(default)]
    pub numbers_lines: bool,
}

impl CallGrant {
    pub fn into_meta(self) -> Map<String, Value> {
        Map::from_iter([(GRANT.into(), json!(self))])
    }

    /// A call that comes without one is granted nothing.
    pub(super) fn from_meta(meta: &MetaObject) -> Self {
        meta.0.get(GRANT).and_then(|grant| Self::deserialize(grant).ok()).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteReceipt {
    /// A file differs from the grant's `base`, so nothing was done.
    pub stale: bool,
    /// The arguments of the `restore_file` call that takes this one back.
    pub restore: Option<Value>,
}

impl WriteReceipt {
    pub fn from_result(result: &CallToolResult) -> Self {
        result.meta.as_ref().and_then(|meta| Self::deserialize(meta.0.get(RECEIPT)?).ok()).unwrap_or_default()
    }

    pub(super) fn attach_to(self, mut result: CallToolResult) -> CallToolResult {
        result.meta = Some(MetaObject(Map::from_iter([(RECEIPT.into(), json!(self))])));
        result
    }
}
