//! What tests of the real binary share: a project folder, and a scripted model to drive its agents.

#[allow(dead_code, reason = "the tests in `tests/interop` use the rest")]
mod fleet;
mod model;
mod no_namespaces;
#[allow(dead_code, reason = "only the tests in `tests/it` use it")]
mod pause;
mod project;

use std::time::{Duration, Instant};

#[allow(unused_imports, reason = "for the tests in `tests/interop`")]
pub use fleet::Nats;
pub use model::*;
#[allow(unused_imports, reason = "the benchmarks have no use for it")]
pub use no_namespaces::*;
#[allow(unused_imports, reason = "only the tests in `tests/it` use it")]
pub use pause::Pause;
pub use project::*;

/// Polls until `look` finds what it waits for. The limit only ends a test that has failed.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
