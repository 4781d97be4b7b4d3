//! Waits for keys, events and answers, and decides when to draw.

use std::{io, pin::pin, time::Duration};

use futures_util::FutureExt;
use jiff::tz::TimeZone;
use tokio::{
    sync::{
        broadcast::{
            self,
            error::{RecvError, TryRecvError},
        },
        mpsc,
    },
    time::{Instant, sleep_until},
};

use super::screen::{Screen, TerminalInput, listen};
use crate::{
    client::Client,
    console::{App, settings, store::feed::feed},
    protocol::{EngineError, LiveUpdate, TaskId},
};

/// The least time between frames that show only the engine's progress.
const MIN_FRAME_INTERVAL: Duration = Duration::from_millis(50);
/// How long the first frame waits for the snapshot, so that empty panes do not flash up.
const FIRST_FRAME_DELAY: Duration = Duration::from_millis(25);
/// Live updates are batched for this long, because waking the console for each token costs the engine a system call.
const SIGNAL_BATCH_INTERVAL: Duration = Duration::from_millis(8);
/// How often clocks are redrawn while a model or a tool works.
const TICK: Duration = Duration::from_secs(1);

/// Why the console closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConsoleExit {
    Quit,
    /// The operator quit, and the work is to continue in the background.
    Background,
    /// `stop` resolved.
    Stopped,
    TerminalLost,
    EngineGone,
}

/// Applies `first` and the updates queued behind it. Returns whether the screen may have changed.
fn take_signals(first: LiveUpdate, signals: &mut broadcast::Receiver<LiveUpdate>, app: &mut App) -> bool {
    let mut changed = app.signal(first);
    for _ in 0..signals.len() {
        match signals.try_recv() {
            Ok(signal) => changed |= app.signal(signal),
            Err(TryRecvError::Lagged(_)) => {
                app.cx.live.mark_gaps_in_streams();
                changed = true;
            }
            Err(_) => break,
        }
    }
    changed
}

/// Holds the terminal until the operator quits or `stop` resolves.
///
/// With `place`, it opens the inspector on that task and step as soon as it knows them.
pub async fn run(
    client: Client,
    mut place: Option<(TaskId, Option<u32>)>,
    stop: impl Future<Output = ()>,
) -> io::Result<ConsoleExit> {
    settings::load()?;
    let mut screen = Screen::open()?;
    let mut inputs = listen()?;
    let (mut signals, mut connection) = (client.live_updates(), client.connection());
    let mut app = App::new(client.clone(), TimeZone::system);
    let (sender, mut updates) = mpsc::channel(2);
    let mut feed = pin!(feed(client.clone(), app.cx.feed.connect(), sender));
    let mut stop = pin!(stop);

    let (mut drawn, mut listen_again) = (Instant::now(), Instant::now());
    let mut due = Some(drawn + FIRST_FRAME_DELAY);
    loop {
        let (mut urgent, mut keyboard) = (false, None);
        let mut changed = true;
        tokio::select! {
            biased;
            () = &mut stop => return Ok(ConsoleExit::Stopped),
            input = inputs.recv(), if app.is_ready() => {
                let Some(TerminalInput::Events(events, at, hold)) = input else { return Ok(ConsoleExit::TerminalLost) };
                keyboard = Some(hold);
                for event in events {
                    app.input(event, at);
                }
                urgent = true;
            }
            () = app.next_response() => {
                while app.next_response().now_or_never().is_some() {}
                urgent = true;
            }
            () = sleep_until(due.unwrap_or(drawn)), if due.is_some() => {}
            Some(update) = updates.recv() => {
                urgent = app.update(update);
                while let Ok(update) = updates.try_recv() {
                    urgent |= app.update(update);
                }
            }
            ended = &mut feed => return match ended {
                Ok(()) | Err(EngineError::Stopped) => Ok(ConsoleExit::EngineGone),
                Err(error) => Err(io::Error::other(error)),
            },
            Ok(()) = connection.changed() => {
                app.cx.connection = connection.borrow_and_update().clone();
                app.cx.live.mark_gaps_in_streams();
            }
            signal = async { sleep_until(listen_again).await; signals.recv().await } => match signal {
                Ok(signal) => {
                    listen_again = Instant::now() + SIGNAL_BATCH_INTERVAL;
                    changed = take_signals(signal, &mut signals, &mut app);
                }
                Err(RecvError::Lagged(_)) => app.cx.live.mark_gaps_in_streams(),
                Err(RecvError::Closed) => return Ok(ConsoleExit::EngineGone),
            },
        }
        if let Some((task, step)) = place.take_if(|(task, _)| app.cx.store.tasks.contains_key(task)) {
            app.inspect(task, step);
        }
        if let Some(exit) = app.quit {
            return Ok(exit);
        }
        for action in app.take_terminal_actions() {
            tokio::select! {
                () = &mut stop => return Ok(ConsoleExit::Stopped),
                done = action.run(&mut screen, &client, &app.cx) => done.unwrap_or_else(|why| app.cx.show_error(why.to_string())),
            }
        }
        drop(keyboard);
        if changed {
            due = Some(due.map_or(drawn + MIN_FRAME_INTERVAL, |due| due.min(drawn + MIN_FRAME_INTERVAL)));
        }
        if urgent || due.is_some_and(|due| due <= Instant::now()) {
            if screen.draw(&mut app).is_err() {
                return Ok(ConsoleExit::TerminalLost);
            }
            drawn = Instant::now();
            due = app.needs_ticks().then(|| drawn + TICK);
        }
    }
}
