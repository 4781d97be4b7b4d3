//! One artifact, rendered and a page at a time, with its other versions and what changed between them.

use crate::console::{
    dialogs::prompt::PromptDialog,
    prelude::*,
    terminal::external::{self, TerminalAction},
    theme,
};

const TEXT_PAGE: u64 = 256 << 10;
const HEX_PAGE: u64 = 4 << 10;
const MAX_DIFF_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum ArtifactMode {
    Rendered,
    Source,
    Changes,
}

enum ArtifactBody {
    Text(Text),
    Bytes(Vec<u8>),
    Picture(Picture),
}

pub struct ArtifactView {
    id: ArtifactId,
    mode: ArtifactMode,
    page: u64,
    /// Fetched by the next frame when it is `None`.
    body: Option<Loading<ArtifactBody>>,
    encoded_picture: Option<EncodedPicture>,
    pager: Pager,
}

/// The artifacts of its run that have its name, oldest first.
fn versions<'a>(artifact: &Artifact, state: &'a State) -> Vec<&'a Artifact> {
    let run = state.tasks.get(&artifact.task).and_then(|task| state.runs.get(&task.run));
    let all = run.into_iter().flat_map(|run| &run.artifacts).filter_map(|id| state.artifacts.get(id));
    all.filter(|other| other.name == artifact.name).collect()
}

fn neighbour<'a>(artifact: &Artifact, newer: bool, state: &'a State) -> Option<&'a Artifact> {
    let mut all = versions(artifact, state).into_iter();
    if newer { all.find(|other| other.id > artifact.id) } else { all.rfind(|other| other.id < artifact.id) }
}

fn page_bytes(content: &Payload) -> u64 {
    if content.preview().is_empty() { HEX_PAGE } else { TEXT_PAGE }
}

/// Fetches a page of text. A character that crosses a page boundary belongs to the page where it starts.
async fn text_page(client: Client, content: Payload, page: u64) -> Result<ArtifactBody, EngineError> {
    let bytes = client.bytes(&content, page * TEXT_PAGE, TEXT_PAGE + 3).await?;
    let boundary = |from: usize| from + bytes[from..].iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
    Ok(ArtifactBody::Text(
        String::from_utf8_lossy(&bytes[boundary(0)..boundary(bytes.len().min(TEXT_PAGE as usize))]).into(),
    ))
}

async fn changes(client: Client, old: Payload, new: Payload) -> Result<ArtifactBody, EngineError> {
    if [&old, &new].iter().any(|it| it.bytes() > MAX_DIFF_BYTES || (it.bytes() > 0 && it.preview().is_empty())) {
        return Err(EngineError::Refused("Only texts of up to 1 MiB are compared.".into()));
    }
    let (old, new) = (client.text(&old).await?, client.text(&new).await?);
    let diff = external::run_blocking(move || {
        similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new).unified_diff().to_string()
    });
    diff.await.map(|diff| ArtifactBody::Text(if diff.is_empty() { " No changes.".into() } else { diff.into() }))
}

impl ArtifactView {
    pub fn new(id: ArtifactId) -> Self {
        Self { id, mode: ArtifactMode::Rendered, page: 0, body: None, encoded_picture: None, pager: Pager::default() }
    }

    fn is_picture(&self, artifact: &Artifact) -> bool {
        let drawable = matches!(&*artifact.media_type, "image/png" | "image/jpeg") && theme::can_draw_pictures();
        drawable && self.mode == ArtifactMode::Rendered && artifact.content.bytes() <= MAX_PICTURE_BYTES
    }

    fn pages(&self, artifact: &Artifact) -> u64 {
        let whole = self.mode == ArtifactMode::Changes || self.is_picture(artifact);
        if whole { 1 } else { artifact.content.bytes().div_ceil(page_bytes(&artifact.content)).max(1) }
    }

    fn fetch(&self, artifact: &Artifact, cx: &Context) -> Loading<ArtifactBody> {
        let (content, page, is_picture) = (artifact.content.clone(), self.page, self.is_picture(artifact));
        let old = if self.mode == ArtifactMode::Changes { neighbour(artifact, false, &cx.store) } else { None };
        let old = old.map(|old| old.content.clone());
        cx.load(async move |client| match old {
            Some(old) => changes(client, old, content).await,
            None if is_picture => {
                let bytes = client.bytes(&content, 0, content.bytes()).await?;
                let picture = external::run_blocking(move || Picture::decode(&bytes)).await?;
                let picture = picture.map_err(|error| EngineError::Refused(format!("It cannot be drawn: {error}")))?;
                Ok(ArtifactBody::Picture(picture))
            }
            None if content.preview().is_empty() => {
                client.bytes(&content, page * HEX_PAGE, HEX_PAGE).await.map(ArtifactBody::Bytes)
            }
            None => text_page(client, content, page).await,
        })
    }

    fn go_to(&mut self, id: ArtifactId, mode: ArtifactMode, page: u64) {
        *self = Self { mode, page, ..Self::new(id) };
    }
}

fn save_dialog(artifact: &Artifact) -> PromptDialog {
    let (content, editor) = (artifact.content.clone(), Editor::line(&external::file_name(artifact), "A path"));
    let intro = "The path of a new file, from the folder where the console was opened.".into();
    PromptDialog::new(format!("Save {}", artifact.id), intro, "save", editor, move |path, cx| {
        external::save(content.clone(), path.trim(), cx).map(|()| Vec::new())
    })
}

impl View for ArtifactView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Artifact, KeyScope::Move, KeyScope::Global]
    }

    fn copyable(&self, cx: &Context) -> Option<Payload> {
        cx.store.artifacts.get(&self.id).map(|artifact| artifact.content.clone())
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(artifact) = cx.store.artifacts.get(&self.id) else {
            return empty_view(frame, area, "Artifact", "Loading…");
        };
        if self.body.is_none() {
            self.body = Some(self.fetch(artifact, cx));
        }
        let body = self.body.as_ref().and_then(Loading::get);
        let (all, pages) = (versions(artifact, &cx.store), self.pages(artifact));
        let version = all.iter().filter(|other| other.id <= self.id).count();
        let mut facts = vec![artifact.media_type.to_string(), size(artifact.content.bytes())];
        if let Some(Ok(ArtifactBody::Picture(picture))) = body {
            let (width, height) = picture.size;
            facts.push(format!("{width} by {height}"));
        }
        facts.extend((all.len() > 1).then(|| format!("version {version} of {}", all.len())));
        facts.extend((pages > 1).then(|| format!("page {} of {pages}", self.page + 1)));
        facts.extend((self.mode == ArtifactMode::Changes).then(|| format!("changes since version {}", version - 1)));

        let inside = border(frame, area, &format!("{} · {}", artifact.id, artifact.name), Vec::new(), true);
        let (top, rest) = split_top(inside, 2);
        let line = |label, words: &str| Row::new().left(9, [Tone::Dim.on(label)]).fill([Tone::Plain.quote(words)]);
        let by_call = cx.store.calls.contains_key(&artifact.call) || cx.store.is_unread(artifact.task);
        let how = if by_call { format!("call {}", artifact.call) } else { "sent by its caller".into() };
        let maker = format!("{}, {how}", task_path(artifact.task, &cx.store));
        let about = [line("Made by", &maker), line("Summary", &artifact.summary)];
        put(frame, padded(top), about.map(|row| row.line(padded(top).width.into())));
        let (rest, mut document) = (padded(divider(frame, rest, &facts.join(" · "))), Document::new(cx));
        match body {
            Some(Ok(ArtifactBody::Picture(picture))) => {
                return picture.draw(frame, rest, &mut self.encoded_picture, cx);
            }
            Some(Ok(ArtifactBody::Text(text))) => {
                let look = match self.mode {
                    ArtifactMode::Changes => TextFormat::ExactDiff,
                    // A later page may start in the middle of a record or a block.
                    ArtifactMode::Rendered if self.page == 0 => format_of(artifact),
                    _ => TextFormat::Prose(Tone::Plain),
                };
                document.payload(&Payload::Inline(text.clone()), look);
            }
            Some(Ok(ArtifactBody::Bytes(bytes))) => {
                for row in hex_rows(bytes, self.page * HEX_PAGE, rest.width.into()) {
                    document.line(row);
                }
            }
            Some(Err(error)) => document.text(Tone::Bad, error.to_string()),
            None => document.remark(Tone::Dim, "Fetching…"),
        }
        self.pager.draw(frame, rest, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let Some(artifact) = cx.store.artifacts.get(&self.id) else { return false };
        let toggled = |mode| if self.mode == mode { ArtifactMode::Rendered } else { mode };
        let other = neighbour(artifact, action == Action::Newer, &cx.store);
        match (action, other) {
            (Action::Older | Action::Newer, Some(other)) => {
                let compares = self.mode != ArtifactMode::Changes || neighbour(other, false, &cx.store).is_some();
                self.go_to(other.id, if compares { self.mode } else { ArtifactMode::Rendered }, 0);
            }
            (Action::Changes, Some(_)) => self.go_to(self.id, toggled(ArtifactMode::Changes), 0),
            (Action::Older | Action::Changes, None) => cx.show_status("This is the first version."),
            (Action::Newer, None) => cx.show_status("This is the newest version."),
            (Action::Source, _) => self.go_to(self.id, toggled(ArtifactMode::Source), 0),
            (Action::Left, _) => self.go_to(self.id, self.mode, self.page.saturating_sub(1)),
            (Action::Right, _) => self.go_to(self.id, self.mode, (self.page + 1).min(self.pages(artifact) - 1)),
            (Action::Save, _) => cx.open(save_dialog(artifact)),
            (Action::OpenInEditor, _) => {
                cx.effects.terminal_actions.push(TerminalAction::Edit(Box::new(artifact.clone())))
            }
            _ => return self.pager.act(action),
        }
        true
    }

    fn hint(&self, action: Action, cx: &Context) -> Option<&'static str> {
        let artifact = cx.store.artifacts.get(&self.id)?;
        let useful = match action {
            Action::Copy => return Some("copy"),
            Action::Source if self.mode == ArtifactMode::Source => return Some("rendered"),
            Action::Older | Action::Changes => neighbour(artifact, false, &cx.store).is_some(),
            Action::Newer => neighbour(artifact, true, &cx.store).is_some(),
            Action::Left => self.page > 0,
            Action::Right => self.page + 1 < self.pages(artifact),
            _ => true,
        };
        (!useful).then_some("")
    }
}
