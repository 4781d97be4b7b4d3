//! What describes the product must be true of it: the docs' examples, the schemas, the man page and the completions.

mod examples;
mod generated;
mod key_tables;
mod schema;
mod shell;
mod walk;

use std::path::{Path, PathBuf};

/// A fenced block of a page.
struct Block {
    page: String,
    /// The last line of text before the block.
    introduction: String,
    language: String,
    text: String,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let all = ignore::Walk::new(root().join(folder)).flatten().map(ignore::DirEntry::into_path);
    all.filter(|path| path.extension().is_some_and(|own| own == ending)).collect()
}

fn pages() -> Vec<PathBuf> {
    let at_the_top = ["README.md", "CONTRIBUTING.md"].map(|name| root().join(name));
    [files("docs", "md"), files("config", "md"), at_the_top.into()].concat()
}

fn blocks_of(page: &Path) -> Vec<Block> {
    let (text, page) = (std::fs::read_to_string(page).unwrap(), page.strip_prefix(root()).unwrap().display());
    let pieces: Vec<&str> = text.split("\n```").collect();
    let mut blocks = Vec::new();
    for pair in pieces.chunks_exact(2) {
        let introduction = pair[0].trim_end().lines().last().unwrap_or_default().into();
        let (language, text) = pair[1].split_once('\n').unwrap();
        blocks.push(Block {
            page: page.to_string(),
            introduction,
            language: language.into(),
            text: format!("{text}\n"),
        });
    }
    blocks
}

/// The anchor of a heading, as GitHub makes it.
fn slug(title: &str) -> String {
    title
        .to_lowercase()
        .replace(' ', "-")
        .replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
}

/// The YAML examples of the docs that are cluster files, or parts of one, and those that are flows.
fn yaml_examples() -> (Vec<Block>, Vec<Block>) {
    let blocks = files("docs", "md").into_iter().flat_map(|page| blocks_of(&page));
    // An example of any other file opens with that file's name.
    let of_another_file = |block: &Block| {
        ["# prometheus.yml", "# console.yaml", "# SKILL.md"].iter().any(|name| block.text.starts_with(name))
    };
    blocks
        .filter(|block| block.language == "yaml" && !of_another_file(block))
        .partition(|block| !block.text.starts_with("# flows/"))
}

fn as_json(yaml: &str) -> serde_json::Value {
    serde_saphyr::from_str_with_options(yaml, serde_saphyr::options! { strict_booleans: true }).unwrap()
}
