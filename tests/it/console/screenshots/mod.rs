//! Takes pictures of every view and dialog from runs of the real binary. `assets/screenshots/make` runs it.

mod conversation;
mod demo;
mod recording;
mod shop;
mod svg;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{pty::Pty, terminal::give_settings};
use crate::support::Project;

const THEMES: [(&str, &[&str; 2]); 2] = [("dark", &svg::DARK), ("light", &svg::LIGHT)];
/// The last is the manual's, and is kept between pictures.
const SIZES: [(u16, u16); 3] = [(80, 24), (160, 45), (150, 30)];
const EXPOSURE: Duration = Duration::from_millis(300);

/// The keys that lead to a view from the one before, what it shows, and its name.
type Stop<'a> = (&'a str, &'a str, &'a str);

struct Camera {
    console: Pty,
    theme: (&'static str, &'static [&'static str; 2]),
}

impl Camera {
    fn open(project: &mut Project, arguments: &[&str], theme: (&'static str, &'static [&'static str; 2])) -> Self {
        give_settings(project, &format!("theme: {}", theme.0));
        let mut console = Pty::spawn(&project.command(arguments), SIZES[2]);
        console.sees("? help");
        Self { console, theme }
    }

    /// Takes in output for a while, and to the end of a frame.
    fn expose(&mut self) {
        let until = Instant::now() + EXPOSURE;
        while self.console.read(until.max(Instant::now() + EXPOSURE / 20)).is_ok() {}
    }

    fn tour(&mut self, stops: &[Stop]) {
        let (folder, (theme, palette)) = (std::env::var("SCREENSHOT_DIR").unwrap(), self.theme);
        for (keys, sign, name) in stops {
            // The inbox takes no key in the moment after a dialog has closed.
            for part in keys.split_inclusive('\x03') {
                self.console.press(part);
                self.expose();
            }
            self.console.sees(sign);
            for size in SIZES {
                self.console.resize(size).sees("flightdeck");
                self.expose();
                let screen = self.console.screen();
                assert!(!screen.contains(std::env::temp_dir().to_str().unwrap()), "a path is on view:\n{screen}");
                let file = Path::new(&folder).join(format!("{name}-{theme}-{}.svg", size.0));
                std::fs::write(file, svg::draw(self.console.parser.screen(), palette)).unwrap();
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "writes pictures; run by assets/screenshots/make"]
async fn of_a_server_s_question() {
    for theme in THEMES {
        let (_server, mut project) = crate::mcp::with_a_form_waiting().await;
        Camera::open(&mut project, &[], theme).tour(&[("a", "Who?", "question-form"), ("y", "· answer", "form")]);
    }
}
