//! The stack of views: routes input to the top one and draws the screen. It does no I/O of its own.

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use jiff::tz::TimeZone;

use super::{
    input::{actions, keymap::action_for},
    prelude::*,
    store::feed::FeedUpdate,
    terminal::external::{self, TerminalAction},
    theme,
    views::{board::Board, chrome, inspector::Inspector},
};

/// The bell rings only once for a burst of approvals.
const MIN_BELL_INTERVAL: Duration = Duration::from_secs(1);
/// Characters that arrive closer together than this may be part of one typed text.
const TYPING_GAP: Duration = Duration::from_millis(500);

pub struct App {
    pub(super) cx: Context,
    board: Board,
    /// The views over the board. The last is on top.
    views: Vec<Box<dyn View>>,
    last_bell: Time,
    /// When the last character was pressed, and whether it was an answer to a dialog or to the inbox.
    last_character: (Time, bool),
    pub quit: Option<ConsoleExit>,
}

impl App {
    /// `zone` is not called until a time of day is drawn, because finding the time zone is slow.
    pub fn new(client: Client, zone: fn() -> TimeZone) -> Self {
        Self {
            cx: Context::new(client, zone),
            board: Board::new(),
            views: Vec::new(),
            last_bell: Time(0),
            last_character: (Time(0), false),
            quit: None,
        }
    }

    /// Returns whether it should be drawn at once.
    pub fn update(&mut self, update: FeedUpdate) -> bool {
        let urgent = self.cx.update(update, self.views.is_empty());
        self.apply_navigation();
        urgent
    }

    /// Returns whether the screen may have changed.
    pub fn signal(&mut self, signal: LiveUpdate) -> bool {
        self.cx.signal(signal)
    }

    pub(super) fn inspect(&mut self, task: TaskId, step: Option<u32>) {
        self.cx.open(Inspector::new(task, step));
        self.apply_navigation();
    }

    /// Waits for the engine to answer one of the app's requests, and applies the answer.
    pub async fn next_response(&mut self) {
        let callback = self.cx.requests.next().await;
        callback(&mut self.cx);
        self.apply_navigation();
    }

    pub fn input(&mut self, input: Input, at: Time) {
        self.cx.set_clock(at);
        match input {
            _ if self.quit.is_some() => {}
            Input::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Input::Mouse(mouse) => self.mouse(mouse.kind, Position::new(mouse.column, mouse.row)),
            Input::Paste(text) => {
                let (view, cx) = self.top();
                view.paste(&text, cx);
            }
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) {
        let action = action_for(self.top().0.scopes(), key);
        self.detect_stray_typing(key, action);
        let (view, cx) = self.top();
        cx.status.clear();
        cx.steps.on_key();
        match (action, view.editor()) {
            (Some(action), editor) => {
                if !editor.is_some_and(|editor| editor.act(action)) {
                    self.perform(action);
                }
            }
            (None, Some(editor)) => editor.key(key),
            // A terminal sends Esc and a key that follows it closely just as it sends Alt with that key.
            (None, None) if key.modifiers.contains(KeyModifiers::ALT) => {
                self.key(KeyCode::Esc.into());
                self.key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT));
            }
            (None, None) => {}
        }
        self.apply_navigation();
    }

    fn perform(&mut self, action: Action) {
        if matches!(action, Action::Pane(_) | Action::Sequence) {
            self.cx.go_home();
            self.apply_navigation();
        }
        let (view, cx) = self.top();
        if action == Action::Copy {
            external::copy(view.copyable(cx), cx);
        } else if missing_steps(view, cx).is_some() || !view.act(action, cx) {
            actions::perform(action, view.task(cx), cx);
        }
    }

    /// The mouse selects, opens and scrolls. It never answers an inbox item.
    fn mouse(&mut self, kind: MouseEventKind, at: Position) {
        let action = match kind {
            MouseEventKind::Down(MouseButton::Left) => Action::Open,
            MouseEventKind::ScrollDown => Action::Down,
            MouseEventKind::ScrollUp => Action::Up,
            _ => return,
        };
        let (view, cx) = self.top();
        if missing_steps(view, cx).is_some() {
            return;
        }
        if view.on_mouse(at, action == Action::Open, cx) || action != Action::Open {
            view.act(action, cx);
        }
        self.apply_navigation();
    }

    /// A word typed into the wrong window, such as "okay", contains the keys that open the inbox and approve. This
    /// detects it by a character that has no binding, or by the inbox being opened in the middle of a word.
    fn detect_stray_typing(&mut self, key: KeyEvent, action: Option<Action>) {
        let (view, cx) = self.top();
        // A conversation shows an item without being asked to, so there any character before the approval is suspect.
        let in_conversation = view.scopes().contains(&KeyScope::Conversation);
        let (now, answers) =
            (cx.now, view.is_dialog() || (view.scopes().contains(&KeyScope::Inbox) && !in_conversation));
        let leads_to_approval = action == Some(Action::Inbox) || (in_conversation && action == Some(Action::Approve));
        match key.code {
            KeyCode::Char(_) if view.editor().is_none() => {}
            _ => {
                self.cx.input.stray_typing = false;
                self.last_character = (Time(0), false);
                return;
            }
        }
        let (last, answered) = std::mem::replace(&mut self.last_character, (now, answers));
        let mid_word = self.cx.input.stray_typing || (leads_to_approval && !answered);
        self.cx.input.stray_typing = action.is_none() || (mid_word && now.since(last) < TYPING_GAP);
    }

    fn top(&mut self) -> (&mut dyn View, &mut Context) {
        match self.views.last_mut() {
            Some(view) => (view.as_mut(), &mut self.cx),
            None => (&mut self.board, &mut self.cx),
        }
    }

    fn apply_navigation(&mut self) {
        let mut moved = !self.cx.effects.navigation.is_empty();
        let (mut opened, mut actions) = (false, Vec::new());
        for change in std::mem::take(&mut self.cx.effects.navigation) {
            opened = matches!(change, Navigation::Open(_));
            match change {
                Navigation::Open(view) => {
                    self.views.retain(|open| open.name().is_none() || open.name() != view.name());
                    self.views.push(view);
                }
                Navigation::Close => drop(self.views.pop()),
                Navigation::Home => self.views.clear(),
                Navigation::ListCalls(filter) => {
                    self.views.clear();
                    self.board.list_calls(&filter, &mut self.cx);
                }
                Navigation::Act(action) => actions.push(action),
                Navigation::Quit(exit) => self.quit = Some(exit),
            }
        }
        while self.views.pop_if(|view| view.should_close(&self.cx)).is_some() {
            moved = true;
            opened = false;
        }
        self.cx.input.view_drawn &= !moved;
        if moved && !opened {
            self.top().0.on_reveal();
        }
        for action in actions {
            self.perform(action);
            self.apply_navigation();
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, now: Time) {
        self.cx.set_clock(now);
        self.cx.effects.needs_redraw.set(false);
        let full = self.views.iter().rposition(|view| !view.is_dialog());
        let top: &dyn View = self.views.last().map_or(&self.board, |view| view.as_ref());
        let scopes = full.map_or(&[][..], |full| self.views[full].scopes());
        let in_inbox = scopes.contains(&KeyScope::Inbox) || scopes.contains(&KeyScope::Review);
        let is_typing = top.scopes().contains(&KeyScope::Composer);
        let (body, hints) = chrome::draw(frame, &self.cx, in_inbox, top.is_dialog() || is_typing);
        if full.is_none() {
            self.board.draw(frame, body, &self.cx);
        }
        for view in &mut self.views[full.unwrap_or(0)..] {
            if view.is_dialog() {
                fade(frame, body);
                // The terminal would draw it over the dialog.
                self.cx.effects.picture.take();
            }
            match missing_steps(view.as_ref(), &self.cx) {
                Some(scope) => empty_view(frame, body, "Reading", &self.cx.reading_message(scope)),
                None => view.draw(frame, body, &self.cx),
            }
        }
        let (top, cx) = self.top();
        chrome::draw_hints(frame, hints, top, cx);
        theme::apply_ascii_mode(frame.buffer_mut());
        cx.input.view_drawn = true;
        cx.poll_servers(top.shows_servers());
        cx.requests.trim_cache();
    }

    pub fn take_terminal_actions(&mut self) -> Vec<TerminalAction> {
        std::mem::take(&mut self.cx.effects.terminal_actions)
    }

    /// Whether to ring with the next frame.
    pub fn take_bell(&mut self) -> bool {
        let ring = std::mem::take(&mut self.cx.effects.bell) && Time::now().since(self.last_bell) >= MIN_BELL_INTERVAL;
        if ring {
            self.last_bell = Time::now();
        }
        ring
    }

    pub(super) fn is_ready(&self) -> bool {
        self.cx.feed.has_snapshot() || self.cx.connection.lost.is_some()
    }

    /// Whether a model or a tool is working, so that clocks on the screen move.
    pub fn is_busy(&self) -> bool {
        !self.cx.store.index.busy().is_empty()
    }

    /// Whether the screen can change without a key or an event.
    pub fn needs_ticks(&self) -> bool {
        if self.cx.scrubber.is_some() {
            return false;
        }
        self.is_busy()
            || self.cx.effects.needs_redraw.get()
            || self.cx.live.servers_stale
            || self.views.last().is_some_and(|view| view.shows_servers())
    }
}

/// The steps that the view waits for. They are asked for here.
fn missing_steps(view: &dyn View, cx: &Context) -> Option<StepScope> {
    view.steps_shown(cx).filter(|scope| !cx.has_steps(*scope))
}
