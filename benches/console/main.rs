//! The console and the commands that read history, as the real binary. Models and past events are scripted.
//!
//! `cargo bench --bench console [-- PART...]`, with the parts below. It reads `/proc`, so it needs Linux.
#![allow(clippy::unwrap_used, dead_code)]

mod commands;
mod conversation;
mod history;
mod live;
mod measure;
#[path = "../../tests/it/journal/past.rs"]
mod past;
#[path = "../../tests/it/console/pty.rs"]
mod pty;
#[path = "../../tests/it/support/mod.rs"]
mod support;

const PARTS: [(&str, fn()); 8] = [
    ("start", live::start_and_rest),
    ("approval", live::approval_among_siblings),
    ("keys", live::keys_among_a_thousand),
    ("conversation", conversation::scroll_while_streaming),
    ("slowdown", live::slowdown),
    ("history", history::on_a_million_events),
    ("commands", commands::at_several_sizes),
    ("artifact", commands::large_artifact),
];

fn main() {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    for name in &chosen {
        assert!(PARTS.iter().any(|(part, _)| part == name), "the parts are {:?}", PARTS.map(|(part, _)| part));
    }
    for (name, part) in PARTS.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(&name.to_string())) {
        if chosen.len() == 1 {
            println!("\n== {name}");
            return part();
        }
        // A part leaves this process large, which would slow the next one's forks.
        assert!(std::process::Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success());
    }
}
