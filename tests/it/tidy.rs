//! Checks on the source itself.

use std::path::{Path, PathBuf};

use regex::Regex;

fn sources(folder: &str) -> impl Iterator<Item = (PathBuf, String)> {
    let files = ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
        .flatten()
        .map(ignore::DirEntry::into_path);
    files
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

/// The top-level modules that a file names through `crate::`.
fn imports(source: &str) -> Vec<String> {
    let mut names = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, letter) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match depth {
                0 => break,
                1 if "{,".contains(letter) => starts.push(at + 1),
                _ => {}
            }
        }
        let word = |start: usize| {
            rest[start..].trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>()
        };
        names.extend(starts.into_iter().map(word).filter(|name| !name.is_empty()));
    }
    names
}

#[test]
fn imports_point_only_up_the_layers_and_the_console_is_only_a_client() {
    let declared = Regex::new(r"pub mod (\w+);").unwrap();
    let layers: Vec<&str> =
        declared.captures_iter(include_str!("../../src/lib.rs")).map(|found| found.get(1).unwrap().as_str()).collect();
    assert_eq!(imports("use crate::{a::{B, C}, d}; crate::e::f()"), ["a", "d", "e"]);
    for (index, layer) in layers.iter().enumerate() {
        let allowed = if *layer == "console" {
            &["protocol", "system", "shell", "state", "client", "console"][..]
        } else {
            &layers[..=index]
        };
        for (path, source) in sources(&format!("src/{layer}")) {
            for import in imports(&source) {
                assert!(allowed.contains(&import.as_str()), "{} imports {import}", path.display());
            }
        }
    }
}

#[test]
fn every_module_says_what_it_owns_and_none_has_grown_past_500_lines() {
    for (path, source) in sources("src").filter(|(path, _)| !path.ends_with("main.rs")) {
        assert!(source.starts_with("//!") && source.lines().count() <= 500, "{}", path.display());
    }
}

#[test]
fn only_the_system_module_asks_which_system_it_is_on() {
    let system = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/system");
    for (path, source) in sources("src").filter(|(path, _)| !path.starts_with(&system)) {
        let product = source.split("#[cfg(test)]").next().unwrap();
        assert!(!product.contains("target_os") && !product.contains("libc::"), "{}", path.display());
    }
}
