//! The parts that views are built from.

mod browser;
mod choices;
mod cursor;
mod document;
mod editor;
mod figures;
mod formats;
mod frames;
mod gauge;
mod markdown;
mod marks;
mod picture;
mod row;
mod text;
mod throttled;

pub use browser::*;
pub use choices::*;
pub use cursor::*;
pub use document::*;
pub use editor::*;
pub use figures::*;
pub use formats::*;
pub use frames::*;
pub use gauge::*;
pub use marks::*;
pub use picture::*;
pub use row::*;
pub use text::*;
pub use throttled::*;
