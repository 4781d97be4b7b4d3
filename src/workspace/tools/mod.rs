//! The tools as clients see them, and a call's arguments read into types.
//!
//! Every model request carries these descriptions and schemas. Each says when to use the tool, and its limits.

pub mod apply;
pub mod change;
mod glob;
mod grep;
pub mod preview;
mod read;
mod restore;
pub(super) mod walk;

use rmcp::model::{Tool, ToolAnnotations};
use serde::{
    Deserialize,
    de::value::{MapAccessDeserializer, MapDeserializer},
};
use serde_json::{Map, Value, json};

use self::{
    change::ChangeRequest,
    glob::GlobRequest,
    grep::GrepRequest,
    read::{ListDir, ReadFile},
};
use crate::workspace::shell::ShellRequest;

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
    /// Name, JSON type and description. A name that ends in `?` is optional.
    arguments: &'static [(&'static str, &'static str, &'static str)],
}

const TEXT: &str = "string";
const COUNT: &str = "integer";
const FLAG: &str = "boolean";

const FILE_PATH: &str = "The file, relative to the working folder.";
const EXCLUDE: &str = "A glob of files and folders to leave out.";
const RESULT_LIMIT: &str = "How many to show. The default is 100, and the most is 5000.";

const SPECS: &[WorkspaceTool] = &[
    WorkspaceTool {
        name: "list_dir",
        description: "List the files and folders in one folder, up to 1000. Use it to see what is there.",
        access: PathAccess::List,
        arguments: &[("path?", TEXT, "The folder. The default is the working folder.")],
    },
    WorkspaceTool {
        name: "read_file",
        description: "Read a text file or an image. A model sees each line after its number and a tab, which are not \
                      part of the file. A long file comes in pages.",
        access: PathAccess::Read,
        arguments: &[
            ("path", TEXT, FILE_PATH),
            ("offset?", COUNT, "The first line to read, counted from 1."),
            ("limit?", COUNT, "How many lines to read. The default is 2000."),
            ("column?", COUNT, "The byte to start at in a line that was cut."),
        ],
    },
    WorkspaceTool {
        name: "glob",
        description: "Find and count files by name, in all subfolders. It skips what Git ignores.",
        access: PathAccess::List,
        arguments: &[
            ("pattern", TEXT, "A glob, such as *.py or src/**/*.rs."),
            ("path?", TEXT, "The folder to search. The default is the working folder."),
            ("exclude?", TEXT, EXCLUDE),
            ("limit?", COUNT, RESULT_LIMIT),
        ],
    },
    WorkspaceTool {
        name: "grep",
        description: "Search inside files, and get each matching line with its file and line number. It skips binary \
                      and private files, and what Git ignores.",
        access: PathAccess::List,
        arguments: &[
            ("pattern", TEXT, "A regular expression, matched within one line. Start it with (?i) to ignore case."),
            ("path?", TEXT, "The file or folder to search. The default is the working folder."),
            ("glob?", TEXT, "Search only the files that match, such as *.py."),
            ("exclude?", TEXT, EXCLUDE),
            ("hide?", TEXT, "Lines that also match this regular expression show only their place."),
            ("limit?", COUNT, RESULT_LIMIT),
        ],
    },
    WorkspaceTool {
        name: "write_file",
        description: "Create a file and its folders, or replace all of a file. Read a file before you replace it. To \
                      change part of one, use edit_file.",
        access: PathAccess::Write,
        arguments: &[("path", TEXT, FILE_PATH), ("content", TEXT, "The file's whole new text.")],
    },
    WorkspaceTool {
        name: "edit_file",
        description: "Change part of a text file by replacing exact text. Read the file first.",
        access: PathAccess::Write,
        arguments: &[
            ("path", TEXT, FILE_PATH),
            ("old_string", TEXT, "The exact text, with its indentation and no line numbers. It must occur only once."),
            ("new_string", TEXT, "The text to put in its place."),
            ("replace_all?", FLAG, "Replace old_string wherever it occurs."),
        ],
    },
    WorkspaceTool {
        name: "delete_file",
        description: "Delete one file. It cannot delete a folder.",
        access: PathAccess::Unlink,
        arguments: &[("path", TEXT, FILE_PATH)],
    },
    WorkspaceTool {
        name: "move_file",
        description: "Move or rename one file. It cannot move a folder.",
        access: PathAccess::Unlink,
        arguments: &[("from", TEXT, FILE_PATH), ("to", TEXT, "Its new path, which must not exist yet.")],
    },
    WorkspaceTool {
        name: SHELL,
        description: "Run a Bash command in the workspace, such as a build, tests or Git, and get its output and exit \
                      code. Each call starts at the workspace's root, with no input. A sandbox lets it write only there \
                      and in $TMPDIR. Set an option only if the command needs it, since most make a person approve the \
                      call.",
        access: PathAccess::Write,
        arguments: &[
            ("command", TEXT, "The command line."),
            (
                "read_only?",
                FLAG,
                "True if it only looks, like git status or ls. It cannot write, and needs no approval.",
            ),
            (
                "background?",
                FLAG,
                "True to keep it running as a job, like a server. Later commands reach it on localhost.",
            ),
            ("stop?", COUNT, "The number of a job to end first."),
            ("git?", FLAG, "True if it changes the Git repository, like git add, commit or checkout."),
            ("network?", FLAG, "True if it needs the network, like installing packages."),
            ("timeout_seconds?", COUNT, "A longer time limit, for a slow command."),
            ("unlock?", FLAG, "True only if it must change a protected file or read a private one, such as .env."),
        ],
    },
    WorkspaceTool {
        name: RESTORE,
        description: "Take back an earlier write, with the arguments from its receipt.",
        access: PathAccess::Unlink,
        arguments: &[
            ("path", TEXT, FILE_PATH),
            ("from?", TEXT, "Where the file was moved to."),
            ("expect?", TEXT, "The hash of the file as the write left it."),
            ("content?", TEXT, "What the file held before."),
            ("base64?", FLAG, "The content is in Base64."),
            ("mode?", COUNT, "The permissions that the file had."),
            ("folders?", COUNT, "How many folders the write created."),
        ],
    },
];

impl WorkspaceTool {
    pub fn named(tool: &str) -> Option<&'static Self> {
        SPECS.iter().find(|spec| spec.name == tool)
    }

    /// Its path arguments, with the values that they have in a call.
    pub fn paths<'a>(&self, arguments: &'a Value) -> impl Iterator<Item = (&'static str, &'a str)> {
        self.arguments.iter().filter_map(|(name, ..)| match *name {
            "path?" => Some(("path", arguments["path"].as_str().unwrap_or("."))),
            "path" | "to" | "from" | "from?" => {
                let name = name.trim_end_matches('?');
                Some((name, arguments[name].as_str()?))
            }
            _ => None,
        })
    }

    fn tool(&self, shell_has_network: bool) -> Tool {
        let property = |(name, kind, description): &(&str, &str, &str)| {
            (name.trim_end_matches('?').to_owned(), json!({"type": kind, "description": description}))
        };
        let required: Vec<_> =
            self.arguments.iter().map(|(name, ..)| *name).filter(|name| !name.ends_with('?')).collect();
        let mut schema = Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), self.arguments.iter().map(property).collect()),
        ]);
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

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadRequest {
    ListDir(ListDir),
    ReadFile(ReadFile),
    Glob(GlobRequest),
    Grep(GrepRequest),
}

impl WorkspaceRequest {
    pub fn parse(tool: &str, arguments: &Value) -> Result<Self, String> {
        let spec = WorkspaceTool::named(tool).ok_or_else(|| format!("the workspace has no tool `{tool}`"))?;
        // It reads as `{TOOL: ARGUMENTS}`, so the tool's name chooses the variant.
        let call = MapAccessDeserializer::new(MapDeserializer::new(std::iter::once((tool, arguments))));
        let request = match spec.access {
            _ if tool == SHELL => ShellRequest::deserialize(arguments).map(Self::Shell),
            PathAccess::List | PathAccess::Read => ReadRequest::deserialize(call).map(Self::Read),
            PathAccess::Write | PathAccess::Unlink => ChangeRequest::deserialize(call).map(Self::Change),
        };
        request.map_err(|error| format!("invalid arguments for {tool}: {error}"))
    }
}
