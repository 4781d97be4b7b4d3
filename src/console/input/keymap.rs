//! Keys to actions, from `assets/keymap.yaml`, which also gives the hint bar, the help view and the manual's table.

use std::{fmt::Write, sync::OnceLock};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyScope {
    Global,
    /// Active wherever `Global` is.
    Views,
    Move,
    Panes,
    Task,
    Inspector,
    Conversation,
    Composer,
    Inbox,
    Review,
    Changes,
    Artifact,
    Detail,
    Servers,
    Pick,
    Rules,
    Schedules,
    Confirm,
    Quit,
    Dialog,
    Choice,
    Editor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Inbox,
    NewTask,
    Runs,
    Rules,
    Notices,
    Overview,
    Timeline,
    Sequence,
    Tools,
    Search,
    #[serde(rename = "faults-only")]
    FailuresOnly,
    Follow,
    Copy,
    EventBack,
    #[serde(rename = "event-on")]
    EventForward,
    #[serde(rename = "leap-back")]
    SeekBack,
    #[serde(rename = "leap-on")]
    SeekForward,
    Fleet,
    Servers,
    Skills,
    Notes,
    PauseCluster,
    Reload,
    Command,
    Help,
    Back,
    Quit,
    Background,

    Down,
    Up,
    PageDown,
    PageUp,
    Top,
    Bottom,
    Left,
    Right,
    ScrollDown,
    ScrollUp,

    Open,
    Pane(usize),
    Next,
    Previous,
    Zoom,
    Filter,
    Sort,

    Task,
    Pause,
    Step,
    Retry,
    Reassign,
    Cancel,
    Stop,
    Steer,
    Undo,
    Graph,
    SaveTest,
    #[serde(rename = "sooner")]
    RaisePriority,
    #[serde(rename = "later")]
    LowerPriority,
    PreviousStep,
    NextStep,
    NextFailure,
    WholeRequest,
    Rewind,
    Correct,
    Chat,
    Inspect,
    Fold,

    ShowChanges,
    NextHunk,
    PreviousHunk,
    CheckOutput,
    MarkFile,
    Branch,
    Comment,

    Older,
    Newer,
    Changes,
    Source,
    Save,
    OpenInEditor,

    Approve,
    Deny,
    Edit,
    Rule,
    Mark,
    Remove,
    Restart,
    RunNow,
    CallTool,

    Submit,
    Newline,
    Clear,
    Revert,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeymapSection {
    scope: KeyScope,
    pub title: String,
    pub bindings: Vec<KeyBinding>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyBinding {
    pub keys: Vec<String>,
    pub action: Action,
    pub help: String,
    pub hint: Option<String>,
    /// If the operator has bound its keys to something else, it gives them up, so a new default key breaks no settings.
    #[serde(default)]
    yields: bool,
}

/// The operator's keys for one action, which replace the default ones.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyOverride {
    scope: KeyScope,
    action: Action,
    keys: Vec<String>,
}

const NAMED_KEYS: [(&str, KeyCode); 14] = [
    ("Space", KeyCode::Char(' ')),
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Shift-Tab", KeyCode::BackTab),
    ("Delete", KeyCode::Delete),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PgUp", KeyCode::PageUp),
    ("PgDn", KeyCode::PageDown),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
];

static KEYMAP: OnceLock<Vec<KeymapSection>> = OnceLock::new();

fn bundled() -> Vec<KeymapSection> {
    serde_saphyr::from_str(include_str!("../../../assets/keymap.yaml")).expect("the bundled keymap is valid")
}

pub fn keymap() -> &'static [KeymapSection] {
    KEYMAP.get_or_init(bundled)
}

impl KeyScope {
    /// Whether a view listens to both, so that one's key would hide the other's.
    fn overlaps(self, other: Self) -> bool {
        let beside = |scope, other| match scope {
            Self::Global | Self::Views | Self::Move => {
                !matches!(other, Self::Dialog | Self::Choice | Self::Editor | Self::Composer | Self::Confirm)
            }
            Self::Task => matches!(other, Self::Panes | Self::Inspector | Self::Conversation | Self::Pick),
            Self::Detail => matches!(other, Self::Inbox | Self::Servers | Self::Pick),
            Self::Review => other == Self::Changes,
            Self::Quit => other == Self::Confirm,
            Self::Dialog => matches!(other, Self::Choice | Self::Editor | Self::Composer),
            Self::Composer => other == Self::Editor,
            _ => false,
        };
        self == other || beside(self, other) || beside(other, self)
    }
}

/// Call before any key is looked up. It refuses a key that could never be pressed, or would hide another.
pub fn rebind(changes: &[KeyOverride]) -> Result<(), String> {
    let mut sections = bundled();
    let invalid = |number: usize, why: String| Err(format!("entry {number} of `keys`: {why}"));
    let names = NAMED_KEYS.map(|(name, _)| name);
    for KeymapSection { scope, bindings, .. } in &mut sections {
        let overlapping = || changes.iter().filter(|change| scope.overlaps(change.scope));
        for binding in bindings.iter_mut().filter(|binding| binding.yields) {
            binding.keys.retain(|key| overlapping().all(|change| !change.keys.contains(key)));
        }
    }
    for (KeyOverride { scope, action, keys }, number) in changes.iter().zip(1..) {
        for key in keys {
            let bare = key.strip_prefix("Ctrl-").unwrap_or(key);
            let bare = bare.strip_prefix("Alt-").unwrap_or(bare);
            let is_character = |name: &str| name.chars().count() == 1 && name != " ";
            if !is_character(bare) && !names.contains(&bare) {
                return invalid(number, format!("`{key}` is not one character or any of {}", names.join(", ")));
            }
            if matches!(scope, KeyScope::Dialog | KeyScope::Editor | KeyScope::Composer)
                && (is_character(key) || key == "Space")
            {
                return invalid(number, format!("`{key}` could then not be typed"));
            }
        }
        let own = sections.iter_mut().filter(|section| section.scope == *scope).flat_map(|it| &mut it.bindings);
        match own.into_iter().find(|binding| binding.action == *action) {
            Some(binding) if !keys.is_empty() => binding.keys.clone_from(keys),
            Some(_) => return invalid(number, "it has no keys".into()),
            None => return invalid(number, "that scope has no such action".into()),
        }
    }
    for (KeyOverride { scope, action, keys }, number) in changes.iter().zip(1..) {
        let overlapping = sections.iter().filter(|section| scope.overlaps(section.scope));
        for other in overlapping.flat_map(|section| &section.bindings).filter(|other| other.action != *action) {
            if let Some(key) = keys.iter().find(|key| other.keys.contains(key)) {
                return invalid(number, format!("`{key}` is taken by “{}”; give that action another key", other.help));
            }
        }
    }
    let _ = KEYMAP.set(sections);
    Ok(())
}

/// The bindings of `scopes`, in order of precedence.
pub fn bindings(scopes: &[KeyScope]) -> impl Iterator<Item = &'static KeyBinding> {
    let sections = scopes.iter().flat_map(|scope| keymap().iter().filter(move |section| section.scope == *scope));
    sections.flat_map(|section| &section.bindings)
}

pub fn action_for(scopes: &[KeyScope], key: KeyEvent) -> Option<Action> {
    let name = key_name(key)?;
    let views: &[KeyScope] = if scopes.contains(&KeyScope::Global) { &[KeyScope::Views] } else { &[] };
    bindings(scopes).chain(bindings(views)).find(|binding| binding.keys.contains(&name)).map(|binding| binding.action)
}

/// The key to name in a sentence that says what to press.
pub fn key_for(action: Action) -> &'static str {
    let binding = keymap().iter().flat_map(|section| &section.bindings).find(|binding| binding.action == action);
    binding.and_then(|binding| binding.keys.first()).map_or("?", String::as_str)
}

fn key_name(key: KeyEvent) -> Option<String> {
    let named = NAMED_KEYS.iter().find(|(_, code)| *code == key.code);
    let name = match named {
        Some((name, _)) => name.to_string(),
        None => key.code.as_char()?.to_string(),
    };
    let held = |modifier, prefix| if key.modifiers.contains(modifier) { prefix } else { "" };
    Some(format!("{}{}{name}", held(KeyModifiers::CONTROL, "Ctrl-"), held(KeyModifiers::ALT, "Alt-")))
}

/// Every key, as the Markdown table of the manual.
pub fn key_table() -> String {
    let mut table = String::from("| Where | Keys | Does |\n|---|---|---|\n");
    for section in keymap() {
        for (position, binding) in section.bindings.iter().enumerate() {
            let place = if position == 0 { section.title.as_str() } else { "" };
            let _ = writeln!(table, "| {place} | `{}` | {} |", binding.keys.join("` `"), binding.help);
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn a_key_is_accepted_only_if_it_can_be_pressed() {
        // With the bundled keys in force, `rebind` only checks.
        keymap();
        let codes =
            [KeyCode::Enter, KeyCode::BackTab, KeyCode::PageUp].into_iter().chain("§é -".chars().map(KeyCode::Char));
        let held =
            [KeyModifiers::NONE, KeyModifiers::CONTROL, KeyModifiers::ALT, KeyModifiers::CONTROL | KeyModifiers::ALT];
        let pressable: Vec<_> =
            codes.flat_map(|code| held.map(|held| key_name(KeyEvent::new(code, held)).unwrap())).collect();
        let holds = |key: String| {
            let refusal =
                rebind(&[KeyOverride { scope: KeyScope::Inbox, action: Action::Approve, keys: vec![key.clone()] }])
                    .err();
            assert_eq!(refusal.is_none_or(|why| why.contains("is taken")), pressable.contains(&key));
            Ok(())
        };
        let mut runner = TestRunner::deterministic();
        runner.run(&"(Ctrl-|Alt-|Meta-){0,2}(§|é| |-|Space|Enter|Shift-Tab|PgUp|F13|§§)?", holds).unwrap();
    }
}
