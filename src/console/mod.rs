//! The terminal console: a client of the engine, and nothing more.
//!
//! [`App`] holds a stack of views over one `Context`. A new view is a file in `views/` or `dialogs/` that
//! implements `View`, with a row in `commands.rs` or a key in `assets/keymap.yaml` that opens it.

mod app;
mod chrome;
mod commands;
mod completion;
mod context;
mod dialogs;
mod event_loop;
mod feed;
mod graphics;
mod hints;
mod keymap;
mod outside;
mod panes;
mod reading;
mod requests;
mod scrubber;
mod series;
mod settings;
mod spells;
mod terminal;
mod theme;
mod verbs;
mod view;
mod views;
mod watch;
mod widgets;

pub use app::App;
pub use commands::command_table;
pub use event_loop::{Exit, run};
pub use feed::Update;
pub use keymap::key_table;
pub use outside::{Errand, set_editor_path};

/// What nearly every view needs.
mod prelude {
    pub use ratatui::{
        Frame,
        layout::{Constraint, Layout, Position, Rect},
        text::{Line, Span},
    };

    pub(super) use super::{
        context::Context,
        keymap::{Action, Scope, key_for},
        requests::Loading,
        theme::{Tone, shapes},
        view::View,
        widgets::*,
    };
    pub use crate::{
        protocol::{Action as RuleAction, *},
        state::*,
    };
}
