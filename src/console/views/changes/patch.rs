//! Reads a patch in Git's format into files, hunks and numbered lines.

#[derive(Default)]
pub struct FileDiff {
    pub path: String,
    /// `A` for added, `D` for deleted or `M` for modified. The engine writes a rename as a deletion and an addition.
    pub status: char,
    /// What changes apart from its lines, such as its mode.
    pub notes: Vec<String>,
    pub hunks: Vec<Hunk>,
    pub added: usize,
    pub removed: usize,
}

pub struct Hunk {
    pub header: String,
    pub lines: Vec<DiffLine>,
}

pub struct DiffLine {
    /// `+`, `-`, a space, or `\` for the note about a missing line end.
    pub sign: char,
    /// In the old file for a removed line, and otherwise in the new one.
    pub number: usize,
    pub text: String,
}

impl FileDiff {
    /// How many parts of it can be chosen. A file with no hunks, such as a binary one, is one part.
    pub fn parts(&self) -> usize {
        self.hunks.len().max(1)
    }

    fn read_header(&mut self, line: &str) {
        if let Some(mode) = line.strip_prefix("new file mode ") {
            self.status = 'A';
            self.notes.extend(describe_mode(mode).map(|kind| format!("A new {kind}")));
        } else if line.starts_with("deleted file mode ") {
            self.status = 'D';
        } else if let Some(mode) = line.strip_prefix("new mode ") {
            self.notes.push(format!("Its mode becomes {mode}: {}", describe_mode(mode).unwrap_or("not executable")));
        } else if line.starts_with("GIT binary patch") || line.starts_with("Binary files ") {
            self.notes.push("Binary content, which is not shown".into());
        }
    }
}

fn describe_mode(mode: &str) -> Option<&'static str> {
    match mode {
        "100755" => Some("executable file"),
        "120000" => Some("symbolic link"),
        _ => None,
    }
}

pub fn parse(patch: &str) -> Vec<FileDiff> {
    let mut files: Vec<FileDiff> = Vec::new();
    let (mut old, mut new) = (0, 0);
    // Only a line feed ends a line, so that a carriage return stays in view.
    for line in patch.split_terminator('\n') {
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(FileDiff { path: path_in_header(names), status: 'M', ..FileDiff::default() });
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        if line.starts_with("@@ -") {
            let start = |index| line.split(' ').nth(index)?.get(1..)?.split(',').next()?.parse::<usize>().ok();
            (old, new) = (start(1).unwrap_or(1), start(2).unwrap_or(1));
            file.hunks.push(Hunk { header: line.into(), lines: Vec::new() });
        } else if let Some(hunk) = file.hunks.last_mut() {
            let mut characters = line.chars();
            let sign = characters.next().unwrap_or(' ');
            let number = if sign == '-' { old } else { new };
            hunk.lines.push(DiffLine { sign, number, text: characters.as_str().into() });
            old += usize::from(matches!(sign, '-' | ' '));
            new += usize::from(matches!(sign, '+' | ' '));
            file.added += usize::from(sign == '+');
            file.removed += usize::from(sign == '-');
        } else {
            file.read_header(line);
        }
    }
    files
}

/// The header names the path twice, as `a/PATH b/PATH`, so the second starts in the middle even if it has spaces.
fn path_in_header(names: &str) -> String {
    let second = unquote(names.get(names.len() / 2 + 1..).unwrap_or(names));
    second.strip_prefix("b/").unwrap_or(&second).to_owned()
}

/// Git quotes a path with unusual characters as C does. The escapes of control characters are left as they are.
fn unquote(name: &str) -> String {
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return name.into() };
    let (mut bytes, mut rest) = (Vec::new(), quoted.as_bytes());
    loop {
        rest = match rest {
            [b'\\', a @ b'2'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'));
                rest
            }
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] | [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_with_spaces_or_quotes_and_lines_that_look_like_headers_are_read() {
        let patch = "diff --git a/x b/y b/x b/y\n--- a/x b/y\n+++ b/x b/y\n@@ -7,2 +9 @@\n--- gone\n kept\r\n\
                     diff --git \"a/\\303\\251\\\"\" \"b/\\303\\251\\\"\"\nnew file mode 100755\nGIT binary patch\nliteral 1\n";
        let files = super::parse(patch);
        let summary = files.iter().map(|file| (file.path.as_str(), file.status, file.removed, file.notes.len()));
        assert_eq!(Vec::from_iter(summary), [("x b/y", 'M', 1, 0), ("é\"", 'A', 0, 2)]);
        let lines = files[0].hunks[0].lines.iter().map(|line| (line.number, line.text.as_str()));
        assert_eq!(Vec::from_iter(lines), [(7, "-- gone"), (9, "kept\r")]);
    }
}
