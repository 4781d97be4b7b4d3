//! What views ask for and the app carries out later, once the current key or frame has been handled.

use std::cell::Cell;

use crate::console::{
    prelude::*,
    terminal::{external::TerminalAction, graphics::PlacedImage},
};

/// A change to the stack of views.
pub enum Navigation {
    Open(Box<dyn View>),
    Close,
    /// Goes back to the panes.
    Home,
    /// Goes back to the panes, and lists the calls that match this filter.
    ListCalls(String),
    /// Acts as if the action's key was pressed.
    Act(Action),
    Quit(ConsoleExit),
}

/// These are queues: views add to them, and the app takes from them. The cells are set while a frame is drawn.
#[derive(Default)]
pub struct Effects {
    pub navigation: Vec<Navigation>,
    pub terminal_actions: Vec<TerminalAction>,
    pub bell: bool,
    /// The frame showed figures that were out of date, so another must follow.
    pub needs_redraw: Cell<bool>,
    /// An image for the terminal to draw over this frame.
    pub picture: Cell<Option<PlacedImage>>,
}

impl Context {
    pub fn navigate(&mut self, navigation: Navigation) {
        self.effects.navigation.push(navigation);
    }

    pub fn open(&mut self, view: impl View + 'static) {
        self.navigate(Navigation::Open(Box::new(view)));
    }

    pub fn close(&mut self) {
        self.navigate(Navigation::Close);
    }

    pub fn go_home(&mut self) {
        self.navigate(Navigation::Home);
    }
}
