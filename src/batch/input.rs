//! A batch file, JSON Lines or CSV, as a stream of lines and of errors with their line numbers.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    csv::CsvHeader,
    rows::{RowReader, TextRow, trimmed},
};
use crate::protocol::{escape_control_line, json::Exact, summary_line};

/// How many rows of titles may stand above a header.
const MAX_TITLE_ROWS: usize = 50;
const MAX_ID_BYTES: usize = 200;

pub type LineFields = IndexMap<String, Exact>;

#[derive(Debug, Clone, PartialEq)]
pub struct InputLine {
    pub number: u64,
    pub id: String,
    pub prompt: String,
    pub agent: Option<String>,
    /// Its other fields.
    pub data: LineFields,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("line {number}: {cause}")]
pub struct LineError {
    pub number: u64,
    pub cause: String,
}

pub struct BatchInput {
    path: PathBuf,
    rows: RowReader,
    /// `None` for JSON Lines.
    header: Option<CsvHeader>,
    /// Rows that were read to detect the format.
    lookahead: std::vec::IntoIter<TextRow>,
}

impl BatchInput {
    /// The format is detected from the content, since a pipe has no name.
    pub fn open(path: &Path) -> Result<Self, String> {
        let unreadable = |error| read_error(path, error);
        let mut rows = RowReader::new(File::open(path).map_err(unreadable)?);
        let (mut ahead, mut header, mut is_json) = (Vec::new(), None, false);
        while header.is_none() && !is_json && ahead.len() < MAX_TITLE_ROWS {
            let Some(row) = rows.read().map_err(unreadable)? else { break };
            let text = trimmed(&row.text);
            if ahead.is_empty() && text.starts_with("PK\u{3}\u{4}") {
                return Err(format!("{} is a workbook or an archive; save its sheet as CSV", path.display()));
            }
            let opens_list = text.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim().starts_with('{'));
            if ahead.is_empty() && (opens_list || text == "{") {
                return Err(format!("{} is one JSON document; write one object on each line", path.display()));
            }
            is_json = text.starts_with('{');
            header = if is_json { None } else { CsvHeader::parse(&row.text) };
            if !text.is_empty() {
                ahead.push(row);
            }
        }
        match &header {
            Some(header) => match header.repeated_name() {
                Some(name) => return Err(format!("{}: two columns are named `{name}`", path.display())),
                None => ahead.clear(),
            },
            None if is_json || ahead.is_empty() => {}
            None => {
                return Err(format!(
                    "{} has neither a JSON object nor a header with the columns `id` and `prompt` near its top; line {} is: {}",
                    path.display(),
                    ahead[0].number,
                    summary_line(&ahead[0].text, 80)
                ));
            }
        }
        Ok(Self { path: path.into(), rows, header, lookahead: ahead.into_iter() })
    }

    /// An error means that the rest of the file cannot be read.
    pub fn read(&mut self) -> Result<Option<Result<InputLine, LineError>>, String> {
        self.next_line().map_err(|error| read_error(&self.path, error))
    }

    fn next_line(&mut self) -> io::Result<Option<Result<InputLine, LineError>>> {
        while let Some(row) = self.lookahead.next().map_or_else(|| self.rows.read(), |row| Ok(Some(row)))? {
            let number = row.number;
            let fields = match &self.header {
                Some(header) => header.read_record(row, &mut self.rows)?,
                None => json_fields(&row),
            };
            if let Some(fields) = fields.transpose() {
                let line = fields.and_then(|fields| parse_line(number, fields));
                return Ok(Some(line.map_err(|cause| LineError { number, cause })));
            }
        }
        Ok(None)
    }
}

fn read_error(path: &Path, error: io::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}

fn json_fields(row: &TextRow) -> Result<Option<LineFields>, String> {
    match (row.error, trimmed(&row.text)) {
        (Some(error), _) => Err(error.into()),
        (None, "") => Ok(None),
        (None, text) => match Exact::parse(text) {
            Ok(Exact::Object(fields)) => Ok(Some(fields)),
            Ok(_) => Err("it is not a JSON object".into()),
            Err(error) => {
                // serde_json gives its reason only together with a position, whose line is not the file's.
                let reason = error.to_string().replace(" at line 1 column ", " at column ");
                Err(format!("it is not a JSON object: {reason}"))
            }
        },
    }
}

fn parse_line(number: u64, mut data: LineFields) -> Result<InputLine, String> {
    let is_repeated = |name: &&str| data.keys().filter(|key| key.trim().eq_ignore_ascii_case(name)).count() > 1;
    if let Some(name) = ["id", "prompt", "agent"].into_iter().find(is_repeated) {
        return Err(format!("two of its fields are named `{name}`"));
    }
    let mut take = |name: &str| {
        let key = data.keys().find(|key| key.trim().eq_ignore_ascii_case(name))?.clone();
        data.shift_remove(&key)
            .filter(|value| *value != Exact::Other(Value::Null) && value.as_str().map(str::trim) != Some(""))
    };
    let id = match take("id").ok_or("it has no `id`")? {
        Exact::Other(Value::String(id)) => id.trim().to_owned(),
        Exact::Number(id) if !id.contains(['.', 'e', 'E']) => id,
        _ => return Err("its `id` is neither text nor a whole number".into()),
    };
    if id.len() > MAX_ID_BYTES
        || id.starts_with('.')
        || id.contains(['/', '\\', '\n', '\t'])
        || escape_control_line(&id) != id
    {
        return Err(format!(
            "the id {:?} is not safe as a file's name: use at most {MAX_ID_BYTES} bytes, with no slash, control character or leading dot",
            summary_line(&id, 60)
        ));
    }
    let prompt = match take("prompt").ok_or("it has no `prompt`")? {
        Exact::Other(Value::String(prompt)) => prompt,
        typed @ (Exact::Object(_) | Exact::Array(_)) => typed.to_string(),
        _ => return Err("its `prompt` is neither text, an object nor a list".into()),
    };
    let agent =
        take("agent").map(|agent| agent.as_str().map(|name| name.trim().into()).ok_or("its `agent` is not text"));
    Ok(InputLine { number, id, prompt, agent: agent.transpose()?, data })
}
