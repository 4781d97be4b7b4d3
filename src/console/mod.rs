//! The terminal console: a client of the engine, and nothing more.
//!
//! [`App`] holds a stack of views over one `Context`. A new view is a file in `views/` or `dialogs/` that
//! implements `View`, with a row in `commands.rs` or a key in `assets/keymap.yaml` that opens it.

mod actions;
mod app;
mod chrome;
mod commands;
mod completion;
mod context;
mod dialogs;
mod event_loop;
mod external;
mod feed;
mod graphics;
mod hints;
mod keymap;
mod live_status;
mod panes;
mod requests;
mod run_load;
mod scrubber;
mod series;
mod settings;
mod terminal;
mod theme;
mod time_breakdown;
mod view;
mod views;
mod widgets;

pub use app::App;
pub use commands::command_table;
pub use event_loop::{ConsoleExit, run};
pub use external::{TerminalAction, set_editor_path};
pub use feed::FeedUpdate;
pub use keymap::key_table;

/// What nearly every view needs.
mod prelude {
    pub use ratatui::{
        Frame,
        layout::{Constraint, Layout, Position, Rect},
        text::{Line, Span},
    };

    pub(super) use super::{
        context::Context,
        keymap::{Action, KeyScope, key_for},
        requests::Loading,
        theme::{Tone, shapes},
        view::View,
        widgets::*,
    };
    pub use crate::{
        client::*,
        protocol::{Action as RuleAction, *},
        state::*,
    };
}
