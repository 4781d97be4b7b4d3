//! The engine, driven through the real binary by a scripted model and real MCP servers.

mod agent_keys;
mod approval;
mod catalogue;
mod cluster_file;
mod conduct;
mod context;
mod control;
mod crashes;
mod delegation;
mod errors;
mod fingerprint;
mod fleet_file;
mod flows;
mod fork;
mod guards;
mod local_models;
mod model_facing;
mod patterns;
mod random_commands;
mod recovery;
mod repeats;
mod rules;
mod secrets;
mod skills;
mod trust;
mod undo;
