//! What the composer suggests after `@` and `/`, and what it makes of a pasted image's path.

use std::path::PathBuf;

use crate::console::{
    input::completion::{self, distance},
    prelude::*,
};

const MAX_SUGGESTIONS: usize = 6;
const IMAGE_ENDINGS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

struct Suggestion {
    label: String,
    note: String,
    /// What replaces the word that is being typed.
    insert: String,
}

/// Whom a message is for. A new task has no run yet.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub agent: &'a str,
    pub run: Option<RunId>,
}

impl<'a> Recipient<'a> {
    pub fn of(task: &'a Task) -> Self {
        Self { agent: &task.agent, run: Some(task.run) }
    }
}

#[derive(Default)]
pub struct Mentions {
    /// Asked for when a word first needs them, and dropped when the word is finished, so they are never stale.
    files: Option<Loading<WorkspaceFiles>>,
    skills: Option<Loading<Vec<SkillInfo>>>,
    /// The word that `suggestions` are for, and whether the engine had answered by then.
    word: (String, bool),
    suggestions: Vec<Suggestion>,
    index: usize,
}

pub fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\" ") } else { format!("@{path} ") }
}

impl Mentions {
    pub fn is_open(&self) -> bool {
        !self.suggestions.is_empty()
    }

    fn refresh(&mut self, editor: &Editor, to: Recipient, cx: &Context) {
        let word = editor.word_before_cursor();
        let is_command = word.starts_with('/') && editor.text() == word;
        let is_loaded = if word.starts_with('@') {
            self.files.get_or_insert_with(|| cx.load(async |client| client.workspace_files().await)).get().is_some()
        } else if is_command {
            self.skills.get_or_insert_with(|| cx.load(async |client| client.skills().await)).get().is_some()
        } else {
            *self = Self::default();
            return;
        };
        if self.word == (word.clone(), is_loaded) {
            return;
        }
        let mut found = if is_command { self.commands(&word[1..], to, cx) } else { self.names(&word[1..], to, cx) };
        found.sort_by_key(|(distance, suggestion)| (suggestion.label != word, *distance, suggestion.label.len()));
        self.suggestions = found.into_iter().take(MAX_SUGGESTIONS).map(|(_, suggestion)| suggestion).collect();
        self.index = 0;
        self.word = (word, is_loaded);
    }

    fn names(&self, typed: &str, to: Recipient, cx: &Context) -> Vec<(u8, Suggestion)> {
        let mut found = Vec::new();
        let artifacts = to.run.and_then(|run| cx.store.runs.get(&run)).into_iter().flat_map(|run| &run.artifacts);
        for Artifact { id, name, .. } in artifacts.filter_map(|id| cx.store.artifacts.get(id)) {
            if let Some(distance) = distance(typed, name) {
                let (note, insert) = (format!("artifact {id}"), format!("artifact {id} ({name}) "));
                found.push((distance, Suggestion { label: name.to_string(), note, insert }));
            }
        }
        for path in self.files.iter().filter_map(Loading::value).flat_map(|files| &files.paths) {
            if let Some(distance) = distance(typed, path) {
                found.push((distance, Suggestion { label: path.clone(), note: String::new(), insert: mention(path) }));
            }
        }
        found
    }

    fn commands(&self, typed: &str, to: Recipient, cx: &Context) -> Vec<(u8, Suggestion)> {
        let mut found = Vec::new();
        for (name, description) in &cx.cluster.commands {
            if let Some(distance) = distance(typed, name) {
                let (label, insert) = (format!("/{name}"), format!("/{name} "));
                found.push((distance, Suggestion { label, note: description.clone(), insert }));
            }
        }
        for SkillInfo { name, description, agents, .. } in self.skills.iter().filter_map(Loading::value).flatten() {
            if let Some(distance) = distance(typed, name)
                && agents.iter().any(|agent| **agent == *to.agent)
            {
                let (label, insert) = (format!("/{name}"), format!("Use the skill {name}: "));
                found.push((distance, Suggestion { label, note: description.clone(), insert }));
            }
        }
        if to.run.is_some() {
            for command in completion::commands(typed) {
                let (label, insert) = (format!("/{}", command.name), format!("/{} ", command.name));
                found.push((u8::MAX, Suggestion { label, note: command.help.into(), insert }));
            }
        }
        found
    }

    /// Returns whether the action went to the list of suggestions.
    pub fn act(&mut self, action: Action, editor: &mut Editor, to: Recipient, cx: &Context) -> bool {
        self.refresh(editor, to, cx);
        let Some(chosen) = self.suggestions.get(self.index) else { return false };
        match action {
            // A word that is typed out in full needs no completing, so Enter sends the message.
            Action::Submit if chosen.insert.trim_end() == self.word.0 => return false,
            Action::Next | Action::Submit => editor.replace_word_before_cursor(&chosen.insert),
            Action::Older | Action::Newer => {
                self.index = cycle(self.index, self.suggestions.len(), action == Action::Newer)
            }
            Action::Back => self.suggestions.clear(),
            _ => return false,
        }
        true
    }

    /// Draws the suggestions over the bottom of `area`.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, editor: &Editor, to: Recipient, cx: &Context) {
        self.refresh(editor, to, cx);
        if !self.is_open() {
            return;
        }
        let (_, area) = split_bottom(area, self.suggestions.len() + 1);
        clear(frame, area);
        let list = divider(frame, area, "Suggestions");
        let label_width = widest(self.suggestions.iter().map(|it| &it.label), usize::from(list.width) * 3 / 4);
        let lines = self.suggestions.iter().enumerate().map(|(index, Suggestion { label, note, .. })| {
            let (gutter, tone) = if index == self.index { ("▌", Tone::Selected) } else { (" ", Tone::Plain) };
            let row = Row::new().text(Tone::Accent.on(gutter)).left(label_width, [Tone::Plain.quote(label)]);
            row.fill([Tone::Dim.quote(note)]).line(list.width.into()).style(tone.style())
        });
        put(frame, list, lines);
    }
}

/// The path of an image, as terminals paste one that is dropped on them: quoted, escaped or as a `file:` URL.
pub fn image_path(pasted: &str) -> Option<PathBuf> {
    let pasted = pasted.trim();
    let path = match shlex::split(pasted).as_deref() {
        Some([word]) if word.starts_with("file:") => url::Url::parse(word).ok()?.to_file_path().ok()?,
        Some([word]) => word.into(),
        _ if pasted.contains(['\n', '\r']) => return None,
        _ => pasted.into(),
    };
    let ending = path.extension()?.to_str()?.to_lowercase();
    (path.is_absolute() && IMAGE_ENDINGS.contains(&ending.as_str())).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::image_path;

    #[test]
    fn an_image_s_path_is_read_however_the_terminal_quotes_it() {
        for pasted in ["/a/b c.PNG", "'/a/b c.PNG' ", "/a/b\\ c.PNG", "\"/a/b c.PNG\"\n", "file:///a/b%20c.PNG"] {
            assert_eq!(image_path(pasted), Some("/a/b c.PNG".into()), "{pasted}");
        }
        for pasted in ["/a/b.txt", "look at b.png", "/a/b.png\n/a/c.png"] {
            assert_eq!(image_path(pasted), None, "{pasted}");
        }
    }
}
