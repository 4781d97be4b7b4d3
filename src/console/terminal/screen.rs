//! Takes the terminal, reads its input, notices when it goes away, and gives it back on every way out.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    mem::ManuallyDrop,
    sync::Mutex,
    thread,
    time::Duration,
};

use crossterm::{
    cursor::{MoveTo, Show},
    event::{self, DisableBracketedPaste, EnableBracketedPaste, Event},
    execute, queue,
    style::Print,
    terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode},
};
use ratatui::{Terminal, backend::CrosstermBackend};
use tokio::sync::mpsc;

use super::graphics::{Graphics, PlacedImage};
use crate::{
    console::{App, settings::settings},
    protocol::{Time, escape_control, locked},
};

/// Room for a whole frame, so that it reaches the terminal in one write.
const FRAME_BYTES: usize = 64 * 1024;

/// Clicks and the wheel only. crossterm would ask for every motion too, and each would wake the console.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

/// `Some` while the console has the terminal. It holds other threads' panic reports, to print after it is restored.
static DEFERRED_PANICS: Mutex<Option<Vec<String>>> = Mutex::new(None);

pub enum TerminalInput {
    /// Events that arrived together, and when. Reading pauses until the sender is dropped, so that an editor which they
    /// start has the keyboard to itself.
    Events(Vec<Event>, Time, std::sync::mpsc::Sender<()>),
    Lost,
}

pub struct Screen {
    /// Its own `drop` reports a dead terminal with `eprintln!`, which panics on one.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    picture: Option<PlacedImage>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        if !io::stdout().is_terminal() {
            return Err(io::Error::other("the console needs a terminal; without one, use `flightdeck run`"));
        }
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout())))?;
        let screen = Self { terminal: ManuallyDrop::new(terminal), picture: None };
        install_panic_hook();
        enter()?;
        Ok(screen)
    }

    /// Restores the terminal while `work` runs.
    pub async fn suspend<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        self.erase_picture();
        restore();
        let outcome = work.await;
        // With both buffers blank, the next frame is drawn whole.
        self.terminal.swap_buffers();
        enter().map(|()| outcome)
    }

    /// Queues an escape sequence, which is written with the next frame.
    pub fn send(&mut self, code: &str) -> io::Result<()> {
        self.terminal.backend_mut().write_all(code.as_bytes())
    }

    pub fn draw(&mut self, app: &mut App) -> io::Result<()> {
        if app.take_bell() {
            self.send("\x07")?;
        }
        self.terminal.draw(|frame| app.draw(frame, Time::now()))?;
        let picture = app.cx.effects.picture.take();
        if picture == self.picture {
            return Ok(());
        }
        // A picture lies over blank cells, so no change of text is sure to take it away.
        if self.erase_picture() {
            queue!(self.terminal.backend_mut(), Clear(ClearType::All))?;
            self.terminal.swap_buffers();
            self.terminal.draw(|frame| app.draw(frame, Time::now()))?;
            app.cx.effects.picture.take();
        }
        self.picture = picture;
        let Some(PlacedImage { code, at, .. }) = &self.picture else { return Ok(()) };
        execute!(self.terminal.backend_mut(), MoveTo(at.x, at.y), Print(code))
    }

    /// Returns whether there was an image. The caller must still clear the screen.
    fn erase_picture(&mut self) -> bool {
        let Some(picture) = self.picture.take() else { return false };
        // If the terminal is gone, the next frame reports it.
        let _ = execute!(self.terminal.backend_mut(), Print(Graphics::erase_sequence(&picture)));
        true
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.erase_picture();
        restore();
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    *locked(&DEFERRED_PANICS) = Some(Vec::new());
    let mouse = Print(if settings().mouse == Some(false) { "" } else { MOUSE_ON });
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste, mouse)
}

fn restore() {
    let Some(panics) = locked(&DEFERRED_PANICS).take() else { return };
    // Nothing can be done about a terminal that is gone.
    let _ = execute!(io::stdout(), Print(MOUSE_OFF), DisableBracketedPaste, LeaveAlternateScreen, Show);
    let _ = disable_raw_mode();
    for report in panics {
        let _ = writeln!(io::stderr(), "{}", escape_control(&report));
    }
}

/// A report printed on the alternate screen would tear the frame and then vanish with it.
fn install_panic_hook() {
    let console = thread::current().id();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if thread::current().id() == console {
            restore();
        } else if let Some(panics) = locked(&DEFERRED_PANICS).as_mut() {
            return panics.push(panic.to_string());
        }
        report(panic);
    }));
}

/// Starts one thread that reads input, and one that waits for the terminal to hang up.
pub fn listen() -> io::Result<mpsc::UnboundedReceiver<TerminalInput>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let keys = sender.clone();
    thread::Builder::new().name("keys".into()).spawn(move || {
        while let Ok(events) = read_burst() {
            let (hold, released) = std::sync::mpsc::channel();
            if keys.send(TerminalInput::Events(events, Time::now(), hold)).is_err() {
                return;
            }
            let _ = released.recv();
        }
        let _ = keys.send(TerminalInput::Lost);
    })?;
    // crossterm never returns from reading a terminal that has hung up, so another thread watches for that.
    thread::Builder::new().name("hang-up".into()).spawn(move || {
        if crate::system::wait_for_hang_up() {
            let _ = sender.send(TerminalInput::Lost);
        }
    })?;
    Ok(receiver)
}

fn read_burst() -> io::Result<Vec<Event>> {
    let mut events = vec![event::read()?];
    while event::poll(Duration::ZERO)? {
        events.push(event::read()?);
    }
    Ok(events)
}
