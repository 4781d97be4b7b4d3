//! Seeded property tests of our own parsers: what is well formed reads back exactly, and nothing else does harm.
//!
//! A parser that is private to its module has its properties there.

mod batch;
mod config;
mod export;
mod front_matter;
mod shell;
mod wire;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, TestRunner},
};
use serde_json::{Value, json};

/// Any text, rich in what parsers trip on.
pub const TEXT: &str = "(.|[\"'\\\\{}$:,;|#\t\n\r -]|[a-z]){0,24}";

/// The same cases on every run. A failure shows the smallest input that was found for it.
#[track_caller]
pub fn for_any<S: Strategy>(cases: u32, input: S, holds: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRunner::deterministic().new_rng());
    let outcome = runner.run(&input, |value| {
        holds(value);
        Ok(())
    });
    outcome.unwrap();
}

/// One of `texts`, with a few slips in it.
fn mistyped(texts: Vec<String>) -> impl Strategy<Value = String> {
    let slips = vec((any::<Index>(), 0..6usize, "([\\[\\]{}:,&*!|>'\"#$%\t\n\r -]|\\$\\{|\\{\\{|---|é|0){0,2}"), 1..4);
    (select(texts), slips).prop_map(|(mut text, slips)| {
        for (at, dropped, typed) in slips {
            let at = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(at..text.floor_char_boundary(at + dropped), &typed);
        }
        text
    })
}

/// `value`, with a few of its parts dropped or replaced by something of another kind.
pub fn misshapen(value: Value) -> impl Strategy<Value = Value> {
    fn places(value: &Value, at: String) -> Vec<String> {
        let fields = value.as_object().into_iter().flatten().map(|(key, part)| (key.clone(), part));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, part)| (index.to_string(), part));
        let below: Vec<String> =
            fields.chain(items).flat_map(|(key, part)| places(part, format!("{at}/{key}"))).collect();
        [below, vec![at]].concat()
    }
    let others = json!([null, true, 0, -1, 7, 1e30, "", "é", "t9", "c9", [], [null], {}, {"a": {}}]);
    let change =
        (select(places(&value, String::new())), proptest::option::of(select(others.as_array().unwrap().clone())));
    vec(change, 1..3).prop_map(move |changes| {
        let mut value = value.clone();
        for (place, other) in changes {
            let (above, key) = place.rsplit_once('/').unwrap_or_default();
            match other {
                Some(other) => _ = value.pointer_mut(&place).map(|part| *part = other),
                None => _ = value.pointer_mut(above).and_then(Value::as_object_mut).map(|fields| fields.remove(key)),
            }
        }
        value
    })
}
