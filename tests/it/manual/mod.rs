//! What describes the product must be true of it: the docs' examples, the schemas, the man page and the completions.

mod examples;
mod schema;
mod shell;
mod walk;

use std::path::{Path, PathBuf};

/// A fenced block of a page.
struct Block {
    page: String,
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
    [files("docs", "md"), files("config", "md"), vec![root().join("README.md")]].concat()
}

fn blocks_of(page: &Path) -> Vec<Block> {
    let (text, page) = (std::fs::read_to_string(page).unwrap(), page.strip_prefix(root()).unwrap().display());
    let block = |fenced: &str| {
        let (language, text) = fenced.split_once('\n').unwrap();
        Block { page: page.to_string(), language: language.into(), text: format!("{text}\n") }
    };
    text.split("\n```").skip(1).step_by(2).map(block).collect()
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
