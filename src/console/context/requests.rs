//! Commands and queries on their way to the engine. No key and no frame ever waits for one.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use futures_util::{
    StreamExt,
    future::{LocalBoxFuture, pending},
    stream::FuturesUnordered,
};

use crate::console::prelude::*;

/// Fetched text that is no longer on the screen is kept up to this size.
const MAX_CACHE_BYTES: u64 = 4 << 20;

pub type Callback = Box<dyn FnOnce(&mut Context)>;

/// An answer that may not have come yet.
pub struct Loading<T>(Rc<OnceCell<Result<T, EngineError>>>);

impl<T> Loading<T> {
    pub fn get(&self) -> Option<&Result<T, EngineError>> {
        self.0.get()
    }

    pub fn value(&self) -> Option<&T> {
        self.get()?.as_ref().ok()
    }
}

/// The start of a payload.
#[derive(Clone)]
pub enum PayloadContent {
    Text(Text),
    Binary,
}

struct CacheEntry {
    content: Loading<PayloadContent>,
    on_screen: bool,
}

pub struct Requests {
    client: Client,
    pending: FuturesUnordered<LocalBoxFuture<'static, Callback>>,
    cache: RefCell<HashMap<(Hash, u64), CacheEntry>>,
}

impl Requests {
    pub fn new(client: Client) -> Self {
        Self { client, pending: FuturesUnordered::new(), cache: RefCell::default() }
    }

    /// Waits for the answer to any request, and returns its callback.
    pub async fn next(&mut self) -> Callback {
        match self.pending.next().await {
            Some(callback) => callback,
            None => pending().await,
        }
    }

    /// Call after each frame.
    pub fn trim_cache(&mut self) {
        let fetched = self.cache.get_mut();
        let unused: u64 = fetched.iter().filter(|(_, entry)| !entry.on_screen).map(|((_, bytes), _)| bytes).sum();
        fetched.retain(|_, entry| {
            std::mem::take(&mut entry.on_screen) || (unused <= MAX_CACHE_BYTES && entry.content.value().is_some())
        });
    }
}

pub fn resolve_command((item, raised): (CallId, Seq), decision: InboxDecision) -> Command {
    Command::Resolve { item, raised, decision, by_person: true }
}

impl Context {
    /// Asks the engine, and goes on with `then` when it has answered.
    pub fn query<T: 'static>(
        &self,
        query: impl AsyncFnOnce(Client) -> T + 'static,
        then: impl FnOnce(&mut Context, T) + 'static,
    ) {
        let client = self.requests.client.clone();
        self.requests.pending.push(Box::pin(async move {
            let answer = query(client).await;
            Box::new(move |cx: &mut Context| then(cx, answer)) as Callback
        }));
    }

    /// Like `query`, but an error goes to the status line.
    pub fn query_or_report<T: 'static>(
        &self,
        query: impl AsyncFnOnce(Client) -> Result<T, EngineError> + 'static,
        then: impl FnOnce(&mut Context, T) + 'static,
    ) {
        self.query(query, |cx, answer| match answer {
            Ok(value) => then(cx, value),
            Err(error) => cx.show_error(error.to_string()),
        });
    }

    pub fn load<T: 'static>(&self, query: impl AsyncFnOnce(Client) -> Result<T, EngineError> + 'static) -> Loading<T> {
        let cell = Rc::new(OnceCell::new());
        let loading = Loading(cell.clone());
        self.query(query, move |_, answer| {
            cell.get_or_init(|| answer);
        });
        loading
    }

    /// Up to `limit` bytes of a payload; `None` while they are fetched.
    pub fn content(&self, payload: &Payload, limit: u64) -> Option<Result<PayloadContent, EngineError>> {
        let blob = match payload {
            Payload::Inline(text) => return Some(Ok(PayloadContent::Text(text.clone()))),
            Payload::Blob(blob) => blob,
        };
        let bytes = limit.min(blob.bytes);
        let mut fetched = self.requests.cache.borrow_mut();
        let entry = fetched.entry((blob.hash, bytes)).or_insert_with(|| {
            let (payload, is_text) = (payload.clone(), !blob.preview.is_empty());
            let content = self.load(async move |client| {
                if !is_text {
                    return Ok(PayloadContent::Binary);
                }
                Ok(PayloadContent::Text(String::from_utf8_lossy(&client.bytes(&payload, 0, bytes).await?).into()))
            });
            CacheEntry { content, on_screen: true }
        });
        entry.on_screen = true;
        entry.content.get().cloned()
    }

    /// The whole of a text, once it has been fetched.
    pub fn whole_text(&self, payload: &Payload) -> Option<Text> {
        match self.content(payload, u64::MAX)? {
            Ok(PayloadContent::Text(text)) => Some(text),
            _ => None,
        }
    }

    pub fn whole_json(&self, payload: &Payload) -> Option<serde_json::Value> {
        serde_json::from_str(&self.whole_text(payload)?).ok()
    }

    /// Sends a command. What it did, or why it was refused, goes in the status line.
    pub fn submit(&self, command: Command) {
        self.submit_or(command, |_, _| {});
    }

    /// Answers an inbox item as it stood when the event `raised` put it there.
    pub fn resolve(&self, item: (CallId, Seq), decision: InboxDecision) {
        self.submit(resolve_command(item, decision));
    }

    /// Like `submit`, but a refusal is shown in the dialog that `reopen` makes, so that typed text is not lost.
    pub fn submit_or_reopen<V: View + 'static>(&self, command: Command, reopen: impl FnOnce(String) -> V + 'static) {
        self.submit_or(command, |cx, error| {
            cx.status.clear();
            cx.open(reopen(error));
        });
    }

    /// Like `submit`, and calls `refused` with the reason if the engine refuses.
    pub fn submit_or(&self, command: Command, refused: impl FnOnce(&mut Context, String) + 'static) {
        let answer = self.requests.client.submit(command.clone());
        self.query(
            async |_| answer.await,
            move |cx, answer| match answer {
                Ok(done) => cx.on_command_done(&command, done),
                Err(error) => {
                    cx.status.add_notice(cx.now, error.to_string().into());
                    cx.show_error(error.to_string());
                    refused(cx, error.to_string());
                }
            },
        );
    }

    fn on_command_done(&mut self, command: &Command, done: CommandOutput) {
        // A reload's details arrive as an event.
        if done.message.trim().contains('\n') && *command != Command::Reload {
            self.status.add_notice(self.now, done.message.as_str().into());
        }
        match (command, done.task) {
            (Command::Run { .. }, Some(run)) => self.show_run(run, None),
            (Command::CallTool { .. }, Some(run)) => {
                self.show_run(run, None);
                self.go_home();
            }
            (Command::Fork { spec, .. }, Some(fork)) => {
                if let Some(forked) = self.store.tasks.get(&spec.task) {
                    self.show_run(forked.run, Some(fork));
                }
            }
            _ => {}
        }
        self.show_status(done.message);
    }
}
