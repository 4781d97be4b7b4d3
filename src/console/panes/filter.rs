//! Tests whether a row contains every word of a filter, ignoring case. One frame may test every call of a run.

use std::fmt;

use memchr::memmem::Finder;

pub struct WordFilter<'a> {
    words: Vec<Finder<'a>>,
    text: String,
}

impl<'a> WordFilter<'a> {
    /// `words` are in lower case.
    pub fn new(words: &'a str) -> Self {
        Self { words: words.split_whitespace().map(Finder::new).collect(), text: String::new() }
    }

    pub fn matches(&mut self, write: impl FnOnce(&mut String) -> fmt::Result) -> bool {
        if self.words.is_empty() {
            return true;
        }
        self.text.clear();
        // Writing to a `String` cannot fail.
        let _ = write(&mut self.text);
        if self.text.is_ascii() {
            self.text.make_ascii_lowercase();
        } else {
            self.text = self.text.to_lowercase();
        }
        self.words.iter().all(|word| word.find(self.text.as_bytes()).is_some())
    }
}
