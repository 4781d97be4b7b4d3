//! All of the console's I/O with the terminal and with other programs.

pub mod event_loop;
pub mod external;
pub mod graphics;
mod screen;
