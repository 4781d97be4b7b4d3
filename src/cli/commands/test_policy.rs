//! `test --policy`: what the rules of today make of the calls in the journal.

use indexmap::IndexMap;

use super::*;
use crate::{
    config::Cluster,
    protocol::{pluralize, summary_line},
    regression::policy::{ChangedCall, PolicyCheck, PolicyReport},
    secrets::Secrets,
};

pub async fn execute(global: &GlobalArgs, cluster: Cluster, secrets: &Secrets, as_json: bool) -> CliResult {
    let (snapshot, mut signals) = (JournalSnapshot::open(global, None).await?, ShutdownSignals::catch()?);
    let mut check = PolicyCheck::new(cluster, &global.state_folder()?, secrets);
    let work = snapshot.with_client(async |client| check.check_journal(&snapshot.reader, client).await);
    let outcome = signals.run_until_signal(work).await;
    let report = check.finish().await;
    match outcome {
        Ok(done) => done?,
        Err(exit) => return Ok(exit),
    }
    if as_json {
        output::json(&report)?;
    } else {
        print(&report)?;
    }
    Ok(CliExit::Done)
}

/// Calls that change in the same way for the same reason share a row.
fn print(report: &PolicyReport) -> CliResult<()> {
    let PolicyReport { runs, allowed, asked, denied, changed } = report;
    let mut groups = IndexMap::<_, Vec<&ChangedCall>>::new();
    for call in changed {
        groups.entry((call.now, call.was, &call.agent, &call.tool, &call.reason)).or_default().push(call);
    }
    groups.sort_keys();
    if !groups.is_empty() {
        let rows = groups.iter().map(|((now, was, agent, tool, reason), calls)| {
            let example = format!("{} {}", calls[0].call, summary_line(&calls[0].arguments.to_string(), 60));
            row![was, now, calls.len(), agent, tool, example, summary_line(reason, 120)]
        });
        output::print_table(&["was", "now", "calls", "agent", "tool", "example", "why"], rows)?;
    }
    output::println(&format!(
        "Of {} in {}, {allowed} would now be allowed, {asked} asked and {denied} denied. The ruling changes for {} of them.",
        pluralize(allowed + asked + denied, "call"),
        pluralize(*runs, "run"),
        changed.len(),
    ))
}
