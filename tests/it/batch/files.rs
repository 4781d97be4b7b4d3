//! Batch files as people save them, and faults with their line numbers.

use flightdeck::batch::BatchInput;

use super::*;

/// Each line as `id|prompt|agent`, or its fault.
fn read(content: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let mut input = BatchInput::open(file.path())?;
    let lines = std::iter::from_fn(|| input.read().unwrap()).map(|line| match line {
        Ok(line) => format!("{}|{}|{}", line.id, line.prompt, line.agent.unwrap_or_default()),
        Err(fault) => fault.to_string(),
    });
    Ok(lines.collect())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let files = [
        "{\"id\": 7, \"prompt\": \"Say \\\"hi\\\", twice\\n你好\"}\n\n{\"ID\": \"b\", \"Prompt\": \"5\\\" nail\", \"agent\": \"other\"}",
        "id,prompt,agent\n7,\"Say \"\"hi\"\", twice\n你好\",\nb,5\" nail,other\n",
        "sep=;\nTickets for May;;\n\n Agent ;ID;Prompt;;\n;7; \"Say \"\"hi\"\", twice\n你好\" ;;\n;;;;\nother;b;5\" nail\n\n",
        "\"id\"\t\"prompt\"\t\"agent\"\n7\t\"Say \"\"hi\"\", twice\n你好\"\nid\tprompt\tagent\nb\t5\" nail\tother",
    ];
    for file in files {
        let utf16 = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [file.into(), format!("\u{feff}{}", file.replace('\n', "\r\n")), file.replace('\n', "\r")];
        for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(read(bytes).unwrap(), ["7|Say \"hi\", twice\n你好|", "b|5\" nail|other"], "{file}");
        }
    }
}

#[test]
fn a_row_that_could_be_misread_is_refused_with_its_number_and_cause() {
    let lines =
        read(b"id,prompt,\na,one, two\nb,\"open\nc,\"three\"\nd,caf\xe9\ne,fine\nf,\"never closed\ng,x\n").unwrap();
    let starts = [
        "line 2: it has more cells than the header",
        "line 3: text follows a closing quote on line 4",
        "line 5: it is not UTF-8",
        "e|fine|",
        "line 7: a quote is not closed, so all up to line 8",
    ];
    assert!(lines.len() == 5 && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start)), "{lines:#?}");
    for (file, cause) in [
        ("name,text\na,b", "the columns `id` and `prompt`"),
        ("[\n{}]", "one JSON document"),
        ("id,prompt,Prompt", "two columns"),
    ] {
        assert!(read(file).unwrap_err().contains(cause), "{file}");
    }
}

#[test]
fn faulty_lines_are_reported_by_number_and_the_rest_run() {
    let project = Project::new(WORKER);
    let lines = [
        (r#"{"id": "a", "prompt": "first", "agent": "other", "expected": 4}"#, ""),
        (r#"{"id": "a", "prompt": "second"}"#, "duplicate id `a`, first used on line 1"),
        (r#"{"id": "../a", "prompt": "x"}"#, "the id \"../a\" is not safe"),
        (r#"{"id": "a\u001b[2J", "prompt": "x"}"#, "the id"),
        (r#"{"id": "b", "prompt": "x""#, "it is not a JSON object"),
        (r#"{"id": "c", "prompt": " "}"#, "it has no `prompt`"),
        (r#"{"id": "d", "prompt": "x", "agent": "wroker"}"#, ""),
        (r#"{"id": "e", "prompt": {"typed": true}}"#, ""),
    ];
    project.write("lines.jsonl", &lines.map(|(line, _)| line).join("\n"));
    let ran = project.exits(1, &batch(&[]));
    for (number, (_, cause)) in (1..).zip(lines).filter(|(_, (_, cause))| !cause.is_empty()) {
        ran.says(&format!("lines.jsonl, line {number}: {cause}"));
    }
    ran.says("line 7: ").says("`worker`").says("2 completed, 6 refused");
    let a = result(&project, "a");
    assert_eq!(json!([a["agent"], a["description"], a["line"]["data"]]), json!(["other", "first", {"expected": 4}]));
    assert_eq!(result(&project, "e")["description"], r#"{"typed":true}"#);
}

#[test]
fn lines_from_a_pipe_run_before_it_has_ended() {
    let project = Project::new(WORKER);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = project.command(&["run", "--batch", "-", "--out", "out"]);
    command.stdin(reader);
    let running = project.spawn_command(command);
    std::io::Write::write_all(&mut writer, b"{\"id\": \"a\", \"prompt\": \"hi\"}\n").unwrap();
    wait_for("the first result", || project.read("out/a.json"));
    drop(writer);
    running.exits(0);
}

#[test]
fn rules_and_end_marks_are_no_lines_and_other_formats_are_named() {
    let project = Project::new(WORKER);
    for text in ["| id | prompt |\n|---|:--|\n| a | hi |\n", "id,prompt\r\na,hi\r\n\u{1a}"] {
        project.write("lines.jsonl", text);
        project.ok(&batch(&[])).says("1 line(s): 1 completed");
    }
    for (text, code, cause) in [
        ("[ {\"id\": 1, \"prompt\": \"a\"} ]", 2, "is one JSON document"),
        ("PK\u{3}\u{4}\u{14}\0", 2, "save its sheet as CSV"),
        ("{\"id\": 1, \"prompt\": \"a\", \"Prompt\": \"b\"}", 1, "line 1: two of its fields are named `prompt`"),
    ] {
        project.write("lines.jsonl", text);
        project.exits(code, &batch(&[])).says(cause);
    }
}
