//! The terminal console: a client of the engine, and nothing more.
//!
//! [`App`] holds a stack of views over one `Context`. A new view is a file in `views/` or `dialogs/` that
//! implements `View`, with a row in `input/commands.rs` or a key in `assets/keymap.yaml` that opens it.

mod app;
mod context;
mod dialogs;
mod input;
mod panes;
mod settings;
mod store;
mod terminal;
mod theme;
mod view;
mod views;
mod widgets;

pub use app::App;
pub use input::commands::command_table;
pub use input::keymap::key_table;
pub use store::feed::FeedUpdate;
pub use terminal::event_loop::{ConsoleExit, run};
pub use terminal::external::{TerminalAction, set_editor_path};

/// What nearly every view needs.
mod prelude {
    pub use std::time::Duration;

    pub use ratatui::{
        Frame,
        layout::{Constraint, Layout, Position, Rect},
        text::{Line, Span},
    };

    pub(super) use super::{
        ConsoleExit,
        context::requests::Loading,
        context::{Context, Navigation},
        input::keymap::{Action, KeyScope, key_for},
        store::StepScope,
        theme::{Tone, shapes},
        view::View,
        widgets::*,
    };
    pub use crate::{
        client::*,
        protocol::{Action as RuleAction, *},
        state::{stats::*, *},
    };
}
