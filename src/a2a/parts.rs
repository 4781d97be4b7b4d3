//! The parts of a message or an artifact from outside, as text for a model and files for the journal.

use ::a2a::{Part, PartContent};

use crate::protocol::{Attachment, Binary};

#[derive(Default)]
pub struct MessageContents {
    pub text: String,
    pub files: Vec<Attachment>,
    /// A line for each file that could not be had.
    pub missing: Vec<String>,
}

impl MessageContents {
    /// Text parts in a row are joined with `between`; an artifact's are chunks of one text.
    pub async fn add<F: Future<Output = Result<Vec<u8>, String>>>(
        &mut self,
        parts: Vec<Part>,
        between: &str,
        name: Option<&str>,
        download: impl Fn(String) -> F,
    ) {
        let mut in_text = false;
        for Part { content, filename, media_type, .. } in parts {
            let name = filename.or(name.map(Into::into)).unwrap_or_else(|| "file".into());
            let bytes = match content {
                PartContent::Text(text) => {
                    self.append(if std::mem::replace(&mut in_text, true) { between } else { "\n\n" }, &text);
                    continue;
                }
                PartContent::Data(data) => {
                    in_text = false;
                    self.append("\n\n", &data.to_string());
                    continue;
                }
                PartContent::Raw(bytes) => Ok(bytes),
                PartContent::Url(url) => {
                    download(url.clone()).await.map_err(|error| format!("{name} was not fetched from {url}: {error}"))
                }
            };
            match bytes {
                Ok(bytes) => {
                    let default =
                        if str::from_utf8(&bytes).is_ok() { "text/plain" } else { "application/octet-stream" };
                    let guess = || mime_guess::from_path(&name).first_raw().unwrap_or(default).into();
                    let stated = media_type.and_then(|stated| stated.parse::<mime_guess::Mime>().ok());
                    let media_type = stated.map_or_else(guess, |stated| stated.essence_str().into());
                    self.files.push(Attachment { name, media_type, bytes: Binary(bytes) });
                }
                Err(line) => self.missing.push(line),
            }
        }
    }

    pub fn append(&mut self, between: &str, text: &str) {
        if !self.text.is_empty() {
            self.text += between;
        }
        self.text += text;
    }
}

/// Text is redacted. Other content cannot be, so it is kept only if it holds no secret.
pub fn redact_attachment(file: Attachment, secrets: &crate::secrets::Secrets) -> Result<Attachment, String> {
    let name = secrets.redact_owned(file.name);
    let bytes = match String::from_utf8(file.bytes.0) {
        Ok(text) => secrets.redact_owned(text).into_bytes(),
        Err(error) if secrets.found_in(error.as_bytes()) => {
            return Err(format!("{name} holds a secret, and was left out"));
        }
        Err(error) => error.into_bytes(),
    };
    Ok(Attachment { name, media_type: secrets.redact_owned(file.media_type), bytes: Binary(bytes) })
}
