//! Whether a row holds every word of a filter, in any letter case. It may be asked of every call of a run in one frame.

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
        // A string takes whatever is written to it.
        let _ = write(&mut self.text);
        if self.text.is_ascii() {
            self.text.make_ascii_lowercase();
        } else {
            self.text = self.text.to_lowercase();
        }
        self.words.iter().all(|word| word.find(self.text.as_bytes()).is_some())
    }
}
