use flightdeck::config::FrontMatter;

use super::*;

#[test]
fn a_description_is_read_however_it_is_quoted_and_its_lines_end() {
    let words = "[A-Z][a-z]{4}( ([a-zé]{1,6}[:,.]?|\"[a-z]\"|\\(a\\)|\\[b\\]|\\*c|it's)){0,6}";
    for_any(300, (words, 0..3, select(vec!["\n", "\r\n"]), "[a-z#: \n-]{0,20}"), |(words, style, ending, body)| {
        let written = match style {
            0 => words.clone(),
            1 => json!(words).to_string(),
            _ => format!(">\n  {}", words.replace(' ', "\n  ")),
        };
        let text = format!("---\nname: a\ndescription: {written}\nversion: 1.10\n---\n").replace('\n', ending) + &body;
        let front = FrontMatter::parse(&text).unwrap();
        assert_eq!(
            (front.text("description"), front.version(), front.body),
            (Some(words), Some("1.10".into()), body.trim())
        );
    });
}

#[test]
fn a_slip_in_one_key_loses_neither_the_others_nor_the_body() {
    let keys = ["tools: Read, Bash(git add:*)", "metadata:\n  version: 2\n  env: [A, B]", "when_to_use: >\n  Always."];
    for_any(400, mistyped(keys.map(Into::into).into()), |slipped| {
        let text = format!("---\nname: kept\nbetween: a\nx{slipped}\n---\nThe body.");
        let front = FrontMatter::parse(&text).unwrap();
        assert_eq!(front.text("name").as_deref(), Some("kept"));
        assert!(front.body.ends_with("The body."));
        assert!(front.list("xtools").into_iter().flatten().all(|item| item.len() <= slipped.len()));
    });
}
