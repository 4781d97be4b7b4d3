//! Writes the difference between two versions of files as a patch that `git apply` accepts.

use std::{fmt::Write, io, os::unix::ffi::OsStrExt, path::Path};

use aws_lc_rs::digest;
use miniz_oxide::deflate::{CompressionLevel, compress_to_vec_zlib};
use similar::DiffTag;

use super::{
    hunks::hunks,
    objects::{EntryKind, ObjectStore, Tree, changed_paths},
};
use crate::{secrets::Secrets, workspace::files::text::write_diff_lines};

const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

#[derive(Default)]
pub struct Patch {
    /// Known secrets are redacted.
    pub text: String,
    pub paths: Vec<String>,
    pub added: usize,
    pub removed: usize,
}

#[derive(Clone, PartialEq)]
pub struct FileVersion {
    pub kind: EntryKind,
    /// `None` if it is too large to show, or is a private file's version that was never stored.
    pub content: Option<Vec<u8>>,
}

impl FileVersion {
    pub fn load(objects: &ObjectStore, tree: &Tree, path: &Path) -> io::Result<Option<Self>> {
        let Some(entry) = tree.get(path) else { return Ok(None) };
        Ok(Some(Self { kind: entry.kind, content: objects.read_if_small(entry.hash)? }))
    }

    fn mode(&self) -> &'static str {
        match self.kind {
            EntryKind::File => "100644",
            EntryKind::Executable => "100755",
            EntryKind::Link => "120000",
        }
    }
}

impl Patch {
    pub fn between(objects: &ObjectStore, old: &Tree, new: &Tree, secrets: &Secrets) -> io::Result<Self> {
        let mut patch = Self::default();
        for path in changed_paths(old, new) {
            let load = |tree| FileVersion::load(objects, tree, path);
            patch.add(path, load(old)?.as_ref(), load(new)?.as_ref(), secrets);
        }
        Ok(patch)
    }

    pub fn add(&mut self, path: &Path, old: Option<&FileVersion>, new: Option<&FileVersion>, secrets: &Secrets) {
        self.paths.push(path.to_string_lossy().into_owned());
        if old.zip(new).is_some_and(|(old, new)| (old.kind == EntryKind::Link) != (new.kind == EntryKind::Link)) {
            // Git has no other way to turn a file into a link.
            self.add_section(path, old, None, secrets);
            self.add_section(path, None, new, secrets);
        } else {
            self.add_section(path, old, new, secrets);
        }
    }

    fn add_section(&mut self, path: &Path, old: Option<&FileVersion>, new: Option<&FileVersion>, secrets: &Secrets) {
        let (a, b) = (quoted("a/", path), quoted("b/", path));
        let mut text = format!("diff --git {a} {b}\n");
        match (old.map(FileVersion::mode), new.map(FileVersion::mode)) {
            (None, Some(mode)) => _ = writeln!(text, "new file mode {mode}"),
            (Some(mode), None) => _ = writeln!(text, "deleted file mode {mode}"),
            (Some(old), Some(new)) if old != new => _ = writeln!(text, "old mode {old}\nnew mode {new}"),
            _ => {}
        }
        let (a, b) = (old.map_or("/dev/null", |_| &a), new.map_or("/dev/null", |_| &b));
        let [before, after] = [old, new].map(|file| file.map_or(Some(&[][..]), |file| file.content.as_deref()));
        match (before, after) {
            (Some(before), Some(after)) if before == after => {}
            (Some(before), Some(after)) if let Some((before, after)) = as_text(before).zip(as_text(after)) => {
                let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
                _ = writeln!(text, "--- {a}{}\n+++ {b}{}", end(a), end(b));
                // A secret of several lines cannot be found once each line has its sign, so it is looked for before.
                let (shown_before, shown_after) = (secrets.redact(before), secrets.redact(after));
                self.write_hunks(&mut text, &lines(&shown_before), &lines(&shown_after));
            }
            (Some(before), Some(after)) if !secrets.found_in(before) && !secrets.found_in(after) => {
                let ids = (git_id(old.map(|_| before)), git_id(new.map(|_| after)));
                _ = writeln!(text, "index {}..{}\nGIT binary patch", ids.0, ids.1);
                write_binary(&mut text, after);
            }
            _ => _ = writeln!(text, "Binary files {a} and {b} differ"),
        }
        self.text += &secrets.redact(&text);
    }

    fn write_hunks(&mut self, text: &mut String, old: &[&str], new: &[&str]) {
        for hunk in hunks(old, new) {
            let old_count: usize = hunk.iter().map(|op| op.old_range().len()).sum();
            let new_count: usize = hunk.iter().map(|op| op.new_range().len()).sum();
            // An empty range is named by the line before it.
            let range = |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
            let (from, to) = (range(hunk[0].old_range().start, old_count), range(hunk[0].new_range().start, new_count));
            _ = writeln!(text, "@@ -{from} +{to} @@");
            for op in hunk {
                if op.tag() == DiffTag::Equal {
                    write_diff_lines(text, ' ', old[op.old_range()].iter().copied());
                } else {
                    write_diff_lines(text, '-', old[op.old_range()].iter().copied());
                    write_diff_lines(text, '+', new[op.new_range()].iter().copied());
                    self.removed += op.old_range().len();
                    self.added += op.new_range().len();
                }
            }
        }
    }
}

/// `old` with only the chosen hunks, which are numbered from 1, of its change to `new`.
pub fn apply_hunks(old: &[u8], new: &[u8], chosen: &[usize]) -> Result<String, String> {
    let (old, new) = as_text(old).zip(as_text(new)).ok_or("it is not text, so it has no hunks")?;
    let (old, new) = (lines(old), lines(new));
    let hunks = hunks(&old, &new);
    if let Some(number) = chosen.iter().find(|number| !(1..=hunks.len()).contains(*number)) {
        return Err(format!("it has no hunk {number}; its hunks are 1 to {}", hunks.len()));
    }
    let (mut text, mut next) = (String::new(), 0);
    for (hunk, _) in hunks.iter().zip(1..).filter(|(_, number)| chosen.contains(number)) {
        text += &old[next..hunk[0].old_range().start].concat();
        next = hunk[0].old_range().start;
        for op in hunk {
            text += &new[op.new_range()].concat();
            next += op.old_range().len();
        }
    }
    Ok(text + &old[next..].concat())
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// The path as Git writes it: in quotes and with octal escapes, if it has unusual bytes.
fn quoted(prefix: &str, path: &Path) -> String {
    if let Some(plain) = path.to_str().filter(|path| !path.contains(|c: char| c.is_control() || "\"\\".contains(c))) {
        return format!("{prefix}{plain}");
    }
    let mut text = format!("\"{prefix}");
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b' '..=b'~' => text.push(byte.into()),
            _ => _ = write!(text, "\\{byte:03o}"),
        }
    }
    text + "\""
}

/// Git applies a binary patch only if it names the whole ids of both versions.
fn git_id(content: Option<&[u8]>) -> String {
    let Some(content) = content else { return "0".repeat(40) };
    let mut context = digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY);
    context.update(format!("blob {}\0", content.len()).as_bytes());
    context.update(content);
    const_hex::encode(context.finish())
}

/// Git wants the content as a zlib stream in Base85.
fn write_binary(text: &mut String, content: &[u8]) {
    let stream = compress_to_vec_zlib(content, CompressionLevel::BestSpeed as u8);
    _ = writeln!(text, "literal {}", content.len());
    for line in stream.chunks(52) {
        let length = line.len() as u8;
        text.push(char::from(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 }));
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            text.extend((0..5).rev().map(|place| char::from(BASE85[(word / 85_u32.pow(place) % 85) as usize])));
        }
        text.push('\n');
    }
    text.push('\n');
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_and_backslashes_in_a_path_are_escaped_as_git_does() {
        assert_eq!(super::quoted("a/", r#"x"\é"#.as_ref()), r#""a/x\"\\\303\251""#);
    }
}
