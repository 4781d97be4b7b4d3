//! The tools as clients see them, and a call's arguments read into types.
//!
//! Every model request carries these descriptions and schemas, so they are kept short.

pub mod apply;
pub mod change;
mod glob;
mod grep;
pub mod hunks;
pub mod preview;
mod read;
mod restore;
mod walk;

use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::{
    change::ChangeRequest,
    glob::GlobRequest,
    grep::GrepRequest,
    read::{ListDir, ReadFile},
};
use crate::workspace::shell::{self, ShellRequest};

/// The tool that takes a write back. It is for undo, not for models.
pub const RESTORE: &str = "restore_file";
pub const SHELL: &str = "shell";

/// What a tool does to the paths that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum PathAccess {
    /// Learns names only.
    List,
    Read,
    /// Changes content, following a link.
    Write,
    /// Changes the name itself, so a link is not followed.
    Unlink,
}

pub struct WorkspaceTool {
    name: &'static str,
    description: &'static str,
    pub access: PathAccess,
    /// Name and JSON type. A name that ends in `?` is optional.
    arguments: &'static [(&'static str, &'static str)],
}

const TEXT: &str = "string";
const COUNT: &str = "integer";
const FLAG: &str = "boolean";

const SPECS: &[WorkspaceTool] = &[
    WorkspaceTool {
        name: "list_dir",
        description: "List a folder.",
        access: PathAccess::List,
        arguments: &[("path?", TEXT)],
    },
    WorkspaceTool {
        name: "read_file",
        description: "Read text or an image. offset (from 1) and limit count lines; column skips into a long line.",
        access: PathAccess::Read,
        arguments: &[("path", TEXT), ("offset?", COUNT), ("limit?", COUNT), ("column?", COUNT)],
    },
    WorkspaceTool {
        name: "glob",
        description: "Find and count files by glob, like *.rs or src/**.",
        access: PathAccess::List,
        arguments: &[("pattern", TEXT), ("path?", TEXT), ("exclude?", TEXT), ("limit?", COUNT)],
    },
    WorkspaceTool {
        name: "grep",
        description: "Find lines by regex. exclude is a glob. Lines matching regex hide show only their place.",
        access: PathAccess::List,
        arguments: &[
            ("pattern", TEXT),
            ("path?", TEXT),
            ("glob?", TEXT),
            ("exclude?", TEXT),
            ("hide?", TEXT),
            ("limit?", COUNT),
        ],
    },
    WorkspaceTool {
        name: "write_file",
        description: "Create or replace a file.",
        access: PathAccess::Write,
        arguments: &[("path", TEXT), ("content", TEXT)],
    },
    WorkspaceTool {
        name: "edit_file",
        description: "Replace exact text that occurs once.",
        access: PathAccess::Write,
        arguments: &[("path", TEXT), ("old_string", TEXT), ("new_string", TEXT), ("replace_all?", FLAG)],
    },
    WorkspaceTool {
        name: "delete_file",
        description: "Delete a file.",
        access: PathAccess::Unlink,
        arguments: &[("path", TEXT)],
    },
    WorkspaceTool {
        name: "move_file",
        description: "Move a file.",
        access: PathAccess::Unlink,
        arguments: &[("from", TEXT), ("to", TEXT)],
    },
    WorkspaceTool {
        name: SHELL,
        description: shell::description::DESCRIPTION,
        access: PathAccess::Write,
        arguments: &[
            ("command", TEXT),
            ("read_only?", FLAG),
            ("background?", FLAG),
            ("stop?", COUNT),
            ("git?", FLAG),
            ("network?", FLAG),
            ("timeout_seconds?", COUNT),
            ("unlock?", FLAG),
        ],
    },
    WorkspaceTool {
        name: RESTORE,
        description: "Take back an earlier write, with the arguments from its receipt.",
        access: PathAccess::Unlink,
        arguments: &[
            ("path", TEXT),
            ("from?", TEXT),
            ("expect?", TEXT),
            ("content?", TEXT),
            ("base64?", FLAG),
            ("mode?", COUNT),
            ("folders?", COUNT),
        ],
    },
];

impl WorkspaceTool {
    pub fn named(tool: &str) -> Option<&'static Self> {
        SPECS.iter().find(|spec| spec.name == tool)
    }

    /// Its path arguments, with the values that they have in a call.
    pub fn paths<'a>(&self, arguments: &'a Value) -> impl Iterator<Item = (&'static str, &'a str)> {
        self.arguments.iter().filter_map(|(name, _)| match *name {
            "path?" => Some(("path", arguments["path"].as_str().unwrap_or("."))),
            "path" | "to" | "from" | "from?" => {
                let name = name.trim_end_matches('?');
                Some((name, arguments[name].as_str()?))
            }
            _ => None,
        })
    }

    fn tool(&self, shell_has_network: bool) -> Tool {
        let property = |(name, kind): &(&str, &str)| (name.trim_end_matches('?').to_owned(), json!({"type": kind}));
        let required: Vec<_> =
            self.arguments.iter().map(|(name, _)| *name).filter(|name| !name.ends_with('?')).collect();
        let mut schema = Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), self.arguments.iter().map(property).collect()),
        ]);
        if self.name == SHELL {
            for (name, description) in shell::description::ARGUMENTS {
                schema["properties"][name]["description"] = description.into();
            }
        }
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        let reads = matches!(self.access, PathAccess::List | PathAccess::Read);
        let hints = ToolAnnotations::new()
            .read_only(reads)
            .destructive(!reads)
            .open_world(self.name == SHELL && shell_has_network);
        Tool::new(self.name, self.description, schema).with_annotations(hints)
    }
}

pub fn list(shell_has_network: bool) -> Vec<Tool> {
    SPECS.iter().map(|spec| spec.tool(shell_has_network)).collect()
}

/// Each tool's name as agents know it, and the schema of its arguments.
pub fn tool_schemas() -> impl Iterator<Item = (String, Value)> {
    list(false)
        .into_iter()
        .map(|tool| (format!("{}__{}", crate::config::WORKSPACE, tool.name), tool.schema_as_json_value()))
}

pub enum WorkspaceRequest {
    Read(ReadRequest),
    Change(ChangeRequest),
    Shell(ShellRequest),
}

pub enum ReadRequest {
    ListDir(ListDir),
    ReadFile(ReadFile),
    Glob(GlobRequest),
    Grep(GrepRequest),
}

impl WorkspaceRequest {
    pub fn parse(tool: &str, arguments: &Value) -> Result<Self, String> {
        let (read, change) = (Self::Read, Self::Change);
        match tool {
            "list_dir" => Deserialize::deserialize(arguments).map(ReadRequest::ListDir).map(read),
            "read_file" => Deserialize::deserialize(arguments).map(ReadRequest::ReadFile).map(read),
            "glob" => Deserialize::deserialize(arguments).map(ReadRequest::Glob).map(read),
            "grep" => Deserialize::deserialize(arguments).map(ReadRequest::Grep).map(read),
            "write_file" => Deserialize::deserialize(arguments).map(ChangeRequest::Write).map(change),
            "edit_file" => Deserialize::deserialize(arguments).map(ChangeRequest::Edit).map(change),
            "delete_file" => Deserialize::deserialize(arguments).map(ChangeRequest::Delete).map(change),
            "move_file" => Deserialize::deserialize(arguments).map(ChangeRequest::Move).map(change),
            SHELL => Deserialize::deserialize(arguments).map(Self::Shell),
            RESTORE => Deserialize::deserialize(arguments).map(ChangeRequest::Restore).map(change),
            _ => return Err(format!("the workspace has no tool `{tool}`")),
        }
        .map_err(|error| format!("invalid arguments for {tool}: {error}"))
    }
}
