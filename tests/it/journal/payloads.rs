//! `EventKind::payloads` must name every field that holds a payload, or `prune` would delete blobs that are in use.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

const IMPLEMENTATION: &str = include_str!("../../../src/protocol/event_payloads.rs");

/// A struct or an enum's variant, the name of a field of it (empty in a tuple), and that field's type.
type Field = (String, String, String);

/// The fields of each struct and enum in `src/protocol`.
fn declarations() -> BTreeMap<String, Vec<Field>> {
    let item = Regex::new(r"(?ms)^pub (?:struct|enum) (\w+)[^\n{(;]*(?:\((.*?)\);|\{(.*?)^\})").unwrap();
    let noise = Regex::new(r"//.*|#\[.*\]").unwrap();
    let member = Regex::new(r"\b([a-z_0-9]+): ((?:[^,<}]|<.*>)+)|\b([A-Z]\w*)(?: \{|\((.*)\))").unwrap();
    let mut types = BTreeMap::new();
    for file in ignore::Walk::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/protocol")).flatten() {
        let source = std::fs::read_to_string(file.path()).unwrap_or_default();
        for item in item.captures_iter(&noise.replace_all(&source, "")) {
            let mut owner = item[1].to_owned();
            let mut fields = Vec::new();
            if let Some(tuple) = item.get(2) {
                fields.push((owner.clone(), String::new(), tuple.as_str().into()));
            }
            for member in member.captures_iter(item.get(3).map_or("", |body| body.as_str())) {
                if let Some(name) = member.get(1) {
                    fields.push((owner.clone(), name.as_str().into(), member[2].into()));
                    continue;
                }
                owner = member[3].into();
                if let Some(tuple) = member.get(4) {
                    fields.push((owner.clone(), String::new(), tuple.as_str().into()));
                }
            }
            types.insert(item[1].to_owned(), fields);
        }
    }
    types
}

/// Adds the fields through which this type holds a payload, and returns whether it holds any.
fn find_payloads(name: &str, types: &BTreeMap<String, Vec<Field>>, found: &mut BTreeSet<(String, String)>) -> bool {
    // Events fill a type parameter only with `Payload`.
    if name == "Payload" || name == "T" {
        return true;
    }
    let mut holds_any = false;
    for (owner, field, field_type) in types.get(name).into_iter().flatten() {
        for inner in field_type.split(|c: char| !c.is_alphanumeric()) {
            if inner != name && find_payloads(inner, types, found) {
                found.insert((owner.clone(), field.clone()));
                holds_any = true;
            }
        }
    }
    holds_any
}

/// The fields that hold a payload and that no pattern in `source` binds. An unused binding does not compile.
fn forgotten(source: &str) -> Vec<String> {
    let mut fields = BTreeSet::new();
    find_payloads("EventKind", &declarations(), &mut fields);
    let mut missing = Vec::new();
    for (owner, field) in fields {
        let pattern =
            if field.is_empty() { format!(r"\b{owner}\([a-z]") } else { format!(r"\b{owner} \{{[^}}]*\b{field}\b") };
        if !Regex::new(&pattern).unwrap().is_match(source) {
            missing.push(format!("{owner}.{field}"));
        }
    }
    missing
}

#[test]
fn every_field_that_holds_a_payload_is_listed() {
    assert_eq!(forgotten(IMPLEMENTATION), Vec::<String>::new());
}

#[test]
fn a_forgotten_field_is_noticed_at_any_depth() {
    assert_eq!(forgotten(&IMPLEMENTATION.replace("text, extra,", "text,")), ["Replied.extra"]);
    assert_eq!(forgotten(&IMPLEMENTATION.replace("Correction { text,", "Correction {")), ["Correction.text"]);
    assert_eq!(forgotten(&IMPLEMENTATION.replace("Image { data,", "Image {")), ["Image.data"]);
    assert_eq!(forgotten(&IMPLEMENTATION.replace("Published(artifact)", "Published(_)")), ["ArtifactPublished."]);
}
