//! Makes outside text safe to put on a terminal.

use std::{borrow::Cow, fmt::Write};

/// Characters that draw nothing, or that reorder or break the text around them.
fn is_hidden(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}'
    )
}

fn needs_escaping(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t')) || is_hidden(character)
}

/// Most text is, and this is many times quicker to tell than whether it [`needs_escaping`].
fn is_plain(text: &str, also: u8) -> bool {
    text.bytes().fold(true, |plain, byte| plain & (matches!(byte, b' '..=b'~') | (byte == also)))
}

/// Keeps line feeds and tabs, and shows every other control or hidden character, as `␛` or `<U+202E>`.
pub fn escape_control(text: &str) -> Cow<'_, str> {
    if is_plain(text, b'\n') || !text.contains(needs_escaping) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            _ if !needs_escaping(character) => shown.push(character),
            '\0'..='\x1f' => shown.extend(char::from_u32(0x2400 + u32::from(character))),
            _ => _ = write!(shown, "<U+{:04X}>", u32::from(character)),
        }
    }
    Cow::Owned(shown)
}

/// Like [`escape_control`], on one line: line ends and tabs become spaces.
pub fn escape_control_line(text: &str) -> String {
    if is_plain(text, b' ') {
        return text.into();
    }
    escape_control(&text.replace("\r\n", " ")).replace(['\n', '\t'], " ")
}

/// JSON text with the same meaning, in which no control or hidden character stands unescaped.
pub fn escape_control_json(json: &str) -> String {
    if is_plain(json, b'\n') {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if needs_escaping(character) {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(escaped, "\\u{unit:04x}"));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Escapes `&`, `<` and `>`, for text between the tags of HTML or XML, or in a Slack message.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_overrides_become_visible() {
        assert_eq!(
            escape_control("\x1b]0;title\x07a\rb\u{202e}\u{9b}\n\t你好"),
            "␛]0;title␇a␍b<U+202E><U+009B>\n\t你好"
        );
    }

    #[test]
    fn json_keeps_its_meaning() {
        let text = "a\u{9b}\u{e0041}b";
        let json = escape_control_json(&serde_json::json!(text).to_string());
        assert_eq!(json, r#""a\u009b\udb40\udc41b""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
