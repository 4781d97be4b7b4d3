//! The pages' examples load, their commands exist, and their links lead somewhere.

use regex::Regex;
use serde_json::{Value, json};

use super::*;
use crate::support::*;

/// What the examples take for granted. A key that an example sets is left to it.
fn surroundings() -> Value {
    let model = json!({"provider": "ollama", "name": "m"});
    let agents = ["lead", "coder", "critic", "writer", "intern", "reviewer"].map(|name| (name, json!({})));
    json!({"models": {"default": model}, "agents": Value::from_iter(agents), "mcp_servers": {"git": {"command": "x"}}})
}

#[test]
fn every_yaml_example_loads() {
    let (clusters, flows) = yaml_examples();
    let mut project = Project::new(TEAM);
    for Block { page, text, .. } in &flows {
        let file = text.lines().next().unwrap().trim_start_matches("# ");
        project.write(file, text);
        flightdeck::config::Flow::read(project.path(file).as_ref()).expect(page);
    }
    for list in [".mcp.json", ".vscode/mcp.json", "../home/.cursor/mcp.json"] {
        project.write(list, r#"{"mcpServers": {"docs": {"url": "http://127.0.0.1:1"}}}"#);
    }
    for folder in ["../home/datasets", "clerk-skills"] {
        project.write(&format!("{folder}/keep"), "");
    }
    project.write("skills/invoices/SKILL.md", "---\ndescription: Reads invoices.\nversion: 1\n---\n");
    let variables = Regex::new(r"\$\{([A-Z_]+)\}").unwrap();
    for Block { page, text, .. } in clusters {
        let mut cluster = surroundings();
        for (key, value) in as_json(&text).as_object().unwrap() {
            match (cluster[key].as_object_mut(), value.as_object()) {
                (Some(given), Some(own)) => given.extend(own.clone()),
                _ => cluster[key] = value.clone(),
            }
        }
        let named = variables.captures_iter(&text).map(|found| found[1].to_owned()).filter(|name| name != "HOME");
        project.env = named.map(|name| (name, "http://127.0.0.1:1/made-up".into())).collect();
        project.write("flightdeck.yaml", &format!("{cluster:#}"));
        let ran = project.spawn(&["check", "--offline"]).finish();
        assert_eq!(ran.code, Some(0), "{page}:\n{text}\n{}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn every_command_that_is_shown_parses() {
    let (in_block, in_text) =
        (r"(?m)^(?:\$ )?(?:\w+=\S+ )*(flightdeck(?: [^#>&|\n]*)?)(?:[#>&|]|$)", r"`(flightdeck [^`]*)`");
    let (shown, mut count) = (Regex::new(&format!("{in_block}|{in_text}")).unwrap(), 0);
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        if text.starts_with(generated::MARKER) {
            continue;
        }
        for (_, [line]) in shown.captures_iter(&text).map(|found| found.extract()) {
            let words = shlex::split(line).unwrap();
            let is_placeholder = |word: &String| {
                word.starts_with('[')
                    || word.starts_with(|first: char| first.is_uppercase()) && *word == word.to_uppercase()
            };
            // A command may be named without its arguments, and what stands for a value need not be one.
            let checked = words.iter().take_while(|word| !is_placeholder(word));
            let is_whole = checked.clone().count() == words.len() && words.len() > 2;
            let fault = flightdeck::cli::command().try_get_matches_from(checked).err();
            use clap::error::ErrorKind::*;
            let is_excused = |fault: &clap::Error| match fault.kind() {
                DisplayHelp => true,
                MissingRequiredArgument | DisplayHelpOnMissingArgumentOrSubcommand => !is_whole,
                InvalidValue => !is_whole && fault.to_string().contains("none was supplied"),
                _ => false,
            };
            assert!(fault.as_ref().is_none_or(is_excused), "{}: {line}\n{}", page.display(), fault.unwrap());
            count += 1;
        }
    }
    assert!(count > 60, "only {count} were found");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    for page in pages().into_iter().chain([root().join("CHANGELOG.md")]) {
        for (_, [file, anchor]) in
            link.captures_iter(&std::fs::read_to_string(&page).unwrap()).map(|found| found.extract())
        {
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().filter_map(|line| line.split_once("# ")).any(|(_, title)| slug(title) == anchor)
            };
            let leads = if anchor.is_empty() {
                target.exists()
            } else {
                std::fs::read_to_string(&target).is_ok_and(has_heading)
            };
            assert!(leads, "{} links to {file}#{anchor}", page.display());
        }
    }
}

#[test]
fn the_table_of_contents_lists_every_page() {
    let contents = std::fs::read_to_string(root().join("docs/README.md")).unwrap();
    for page in files("docs", "md") {
        let path = page.strip_prefix(root().join("docs")).unwrap().to_str().unwrap();
        assert!(path == "README.md" || contents.contains(&format!("]({path})")), "docs/README.md lacks {path}");
    }
}
