//! The HTML of an approval link's page. It has no script and loads no other file, and all outside text is escaped.

use serde_json::Value;

use crate::{
    protocol::*,
    serve::http::HttpState,
    state::{InboxItem, ItemAnswer, State},
};

/// Longer arguments or a longer diff are cut, and then the page cannot approve them.
const MAX_SHOWN_BYTES: u64 = 1 << 20;

fn escape(text: &str) -> String {
    escape_markup(&escape_control(text)).replace('"', "&quot;")
}

/// The title says nothing of the item, since chat programs show it in their previews.
fn document(body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"robots\" content=\"noindex\">\n<title>Flightdeck inbox</title>\n\
         <style>\n{}</style>\n</head>\n<body>\n{body}</body>\n</html>\n",
        include_str!("page.css")
    )
}

pub fn message(heading: &str, text: &str) -> String {
    document(&format!("<h1>{}</h1>\n<p>{}</p>\n", escape(heading), escape(text)))
}

/// The arguments of the call that approving the item would run.
fn arguments<'a>(state: &'a State, item: &InboxItem) -> Option<&'a Payload> {
    let runs_a_tool = matches!(item.ask.kind, ItemKind::Approval | ItemKind::UnknownOutcome);
    if runs_a_tool { state.calls.get(&item.id).map(|call| &call.arguments) } else { None }
}

/// What approving the item would apply from a private copy.
fn proposal<'a>(state: &'a State, item: &InboxItem) -> Option<&'a ProposedChanges> {
    state.calls.get(&item.id)?.changes.as_deref()
}

pub fn is_shown_whole(state: &State, item: &InboxItem) -> bool {
    let patch = proposal(state, item).map(|changes| &changes.patch);
    let diff = patch.or(item.ask.change.as_ref().map(|change| &change.diff));
    arguments(state, item).into_iter().chain(diff).all(|payload| payload.bytes() <= MAX_SHOWN_BYTES)
}

async fn read(http: &HttpState, payload: &Payload) -> Result<String, EngineError> {
    let bytes = http.client.bytes(payload, 0, payload.bytes().min(MAX_SHOWN_BYTES)).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub async fn item(http: &HttpState, state: &State, item: &InboxItem, token: &str) -> Result<String, EngineError> {
    let mut html = format!(
        "<div class=\"note\">{} · run {} · {}</div>\n<h1>{}</h1>\n{}",
        escape(&http.cluster().name),
        item.run,
        item.id,
        escape(&summary_line(&state.headline(item, escape_control_line), 200)),
        facts(state, item, state.deadline(item, &http.cluster().info()))
    );
    if let Some(changes) = proposal(state, item) {
        if let Some(check) = &changes.check {
            let outcome = if check.passed { "passed" } else { "failed" };
            html += &format!("<h2>The check {outcome}</h2>\n{}", block(&check.command));
        }
        let files = pluralize(changes.paths.len(), "file");
        html += &format!("<h2>Changes to {files}</h2>\n{}", diff(&read(http, &changes.patch).await?));
    } else if let Some(change) = &item.ask.change {
        html += &format!("<h2>Change to {}</h2>\n{}", escape(&change.path), diff(&read(http, &change.diff).await?));
    }
    if let Some(schema) = &item.ask.form {
        html += "<h2>Form</h2>\n<p class=\"note\">Answer with a JSON object, or with just the value if there is one field.</p>\n";
        html += &members(&read(http, schema).await?);
    }
    if let Some(arguments) = arguments(state, item) {
        html += &format!("<h2>Arguments</h2>\n{}", members(&read(http, arguments).await?));
    } else if let Some(task) = state.tasks.get(&item.task) {
        html += &format!("<h2>Its task</h2>\n{}", block(&summary_line(task.description.preview(), 300)));
    }
    for answer in state.answers(item) {
        if answer.command == "approve" && !is_shown_whole(state, item) {
            html += "<p>This is too long to show here in full, so it can be approved only in the console.</p>\n";
        } else {
            html += &form(&answer, token);
        }
    }
    Ok(document(&html))
}

fn facts(state: &State, item: &InboxItem, deadline: Option<Time>) -> String {
    let mut agents: Vec<&str> = state.ancestors(item.task).map(|task| &*task.agent).collect();
    agents.reverse();
    let mut facts = vec![("Agent", agents.join(" › "))];
    let call = state.calls.get(&item.id).filter(|_| arguments(state, item).is_some() || item.ask.form.is_some());
    if let Some(call) = call {
        facts.push(("Tool", call.tool.to_string()));
    }
    let label = match item.ask.kind {
        ItemKind::Approval => "Why",
        ItemKind::UnknownOutcome => "Outcome",
        ItemKind::Question => "Question",
        ItemKind::HeldFailure => "Cause",
    };
    facts.push((label, item.ask.reason.to_string()));
    if item.ask.kind == ItemKind::UnknownOutcome {
        facts.push(("Warning", "It may have taken effect. Check before you run it again.".into()));
    }
    if let Some(deadline) = deadline {
        let when = deadline.timestamp().strftime("%Y-%m-%d %H:%M:%S UTC");
        facts.push(("Deadline", format!("It is denied at {when}.")));
    }
    let rows: String =
        facts.iter().map(|(label, text)| format!("<dt>{label}</dt><dd>{}</dd>\n", escape(text))).collect();
    format!("<dl>\n{rows}</dl>\n")
}

/// A browser drops a line end that directly follows `<pre>`, so one is put there for it to drop.
fn block(text: &str) -> String {
    format!("<pre>\n{}</pre>\n", escape(text))
}

/// Each member of a JSON object under its name, with text shown as text.
fn members(json: &str) -> String {
    let Ok(Value::Object(members)) = serde_json::from_str(json) else { return block(json) };
    if members.is_empty() {
        return "<p class=\"note\">None.</p>\n".into();
    }
    let mut html = String::new();
    for (name, value) in members {
        let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
        html += &format!("<h3>{}</h3>\n{}", escape(&name), block(&text));
    }
    html
}

fn diff(text: &str) -> String {
    let mut html = String::from("<pre>\n");
    for line in text.split_terminator('\n') {
        let shown = escape(line);
        html += &match line.chars().next() {
            Some('+') => format!("<ins>{shown}</ins>"),
            Some('-') => format!("<del>{shown}</del>"),
            _ => format!("{shown}\n"),
        };
    }
    html + "</pre>\n"
}

/// The form's address is relative, so that it also works under a proxy's path.
fn form(ItemAnswer { command, label, .. }: &ItemAnswer, token: &str) -> String {
    let field = match *command {
        "answer" => "<label>Your answer<textarea name=\"text\" rows=\"4\" required></textarea></label>\n",
        "deny" => "<label>A reason for the agent (optional)<textarea name=\"text\" rows=\"1\"></textarea></label>\n",
        _ => "",
    };
    let (first, rest) = label.split_at(label.ceil_char_boundary(1));
    format!(
        "<form method=\"post\" action=\"{}\">\n<input type=\"hidden\" name=\"decision\" value=\"{command}\">\n{field}\
         <button type=\"submit\" class=\"{command}\">{}{rest}</button>\n</form>\n",
        escape(token),
        first.to_uppercase()
    )
}
