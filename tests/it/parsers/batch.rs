use flightdeck::batch::{BatchInput, InputLine, LineError};

use super::*;

fn read(bytes: &[u8]) -> Result<Vec<Result<InputLine, LineError>>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut input = BatchInput::open(file.path())?;
    std::iter::from_fn(|| input.read().transpose()).collect()
}

#[test]
fn prompts_read_back_from_json_lines_and_from_any_csv() {
    let prompts = vec("[a-z]([a-zé你\",;|\t\n {]{0,12}[a-z])?", 1..5);
    for_any(
        200,
        (prompts, select(vec![b',', b';', b'\t', b'|', b'{']), any::<[bool; 2]>()),
        |(prompts, kind, [crlf, utf16])| {
            let mut csv = csv::WriterBuilder::new().delimiter(kind).from_writer(Vec::new());
            csv.write_record(["ID", "prompt"]).unwrap();
            prompts.iter().enumerate().for_each(|(id, prompt)| csv.serialize((id, prompt)).unwrap());
            let text = match kind {
                b'{' => prompts
                    .iter()
                    .enumerate()
                    .map(|(id, prompt)| format!("{}\n", json!({"id": id, "prompt": prompt})))
                    .collect(),
                _ => String::from_utf8(csv.into_inner().unwrap()).unwrap(),
            };
            let text = format!("\u{feff}{}", if crlf { text.replace('\n', "\r\n") } else { text });
            let bytes =
                if utf16 { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into_bytes() };
            assert_eq!(read(&bytes).unwrap().into_iter().map(|line| line.unwrap().prompt).collect::<Vec<_>>(), prompts);
        },
    );
}

#[test]
fn a_mistyped_file_gives_lines_in_order_whose_ids_are_safe_as_names() {
    let files = [
        "id,prompt\na,one\n\"b\",\"two\nlines\"\n./c,three\n",
        "{\"id\": \"a\", \"prompt\": \"one\"}\n{\"id\": \"../b\", \"prompt\": [2]}\n",
    ];
    for_any(400, mistyped(files.map(Into::into).into()), |text| {
        let lines = read(text.as_bytes()).unwrap_or_default();
        assert!(lines.is_sorted_by_key(|line| line.as_ref().map_or_else(|fault| fault.number, |line| line.number)));
        for InputLine { id, .. } in lines.into_iter().flatten() {
            assert!(!id.is_empty() && !id.starts_with('.') && !id.contains('/') && !id.contains(char::is_control));
        }
    });
}
