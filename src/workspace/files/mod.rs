//! Files in the workspace: resolving and opening paths, reading text, and what each task has seen.

pub mod history;
pub mod reader;
pub mod root;
pub mod temp_file;
pub mod text;
