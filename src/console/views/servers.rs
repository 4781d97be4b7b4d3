//! The MCP servers: how each is doing, its tools and its log; restarting one, and calling a tool by hand.

use crate::console::{
    dialogs::{confirm, direct_call},
    prelude::*,
};

#[derive(Default)]
pub struct ServersView {
    browser: Browser,
}

fn mark(state: ServerState) -> Span<'static> {
    let (shape, tone) = match state {
        ServerState::Idle => ("○", Tone::Dim),
        ServerState::Starting => ("●", Tone::Working),
        ServerState::Ready => ("✓", Tone::Good),
        ServerState::Failed => ("✕", Tone::Bad),
        ServerState::NeedsLogin => ("◆", Tone::Attention),
        ServerState::Disabled => ("■", Tone::Dim),
    };
    tone.on(format!("{shape} {state}"))
}

pub fn restart(server: &str, cx: &mut Context) {
    let command = Command::RestartServer { server: server.into() };
    let text = "Its connections are closed and opened again. Running calls are interrupted.";
    cx.open(confirm::command(format!("Restart {server}?"), text.into(), command));
}

fn describe(document: &mut Document, ServerView { status, agents, tools }: &ServerView) {
    document.fields("Fault", Tone::Bad, &status.error);
    document.fields("Warning", Tone::Attention, &status.warnings);
    if let (Some(transport), Some(protocol)) = (&status.transport, &status.protocol) {
        document.field("Protocol", Tone::Plain, format!("MCP {protocol}, over {transport}"));
    }
    document.field("Used by", Tone::Plain, names(agents, "no agent"));
    // The log of a server that is down probably shows the cause, so it goes above the tools.
    let log = |document: &mut Document| {
        if !status.log.is_empty() {
            document.heading("Log", "its stderr and connection events, oldest first");
            for line in &status.log {
                document.text(Tone::Dim, line);
            }
        }
    };
    if status.error.is_some() {
        log(document);
    }
    if !tools.is_empty() {
        document.heading("Tools", &format!("and who may use them; {} calls one", key_for(Action::CallTool)));
    }
    let width = widest(tools.iter().map(|tool| &tool.spec.name), 44);
    for tool in tools {
        let rest = [direct_call::effect_label(tool), Tone::Dim.on(format!("  {}", names(&tool.agents, "no agent")))];
        document.line(fit(vec![Tone::Plain.on(&tool.spec.name)], width + 2).into_iter().chain(rest));
    }
    if status.error.is_none() {
        log(document);
    }
}

impl View for ServersView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Servers, KeyScope::Detail, KeyScope::Move, KeyScope::Global]
    }

    fn shows_servers(&self) -> bool {
        true
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.browser.cursor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let servers = cx.live.servers();
        if servers.is_empty() {
            let why = why_empty(cx.live.servers.as_ref(), "The cluster file has no `mcp_servers`.");
            return empty_view(frame, area, "Servers", &why);
        }
        let name_width = widest(servers.iter().map(|server| &server.status.name), 20).max(6);
        let columns = |name, state, figures: [Span<'static>; 7], remark| {
            let row = Row::new().left(name_width, [name]).left(13, [state]);
            let row = row.figures([5, 5, 6, 7, 7, 4, 4], figures);
            row.gap().fill([remark])
        };
        let headers = ["tools", "calls", "failed", "p50", "p95", "busy", "pool"].map(header);
        let headers = columns(Tone::Dim.on("server"), Tone::Dim.on("state"), headers, Span::raw(""));
        let rest = self.browser.table(frame, area, ("Servers", Vec::new()), headers, servers.len(), |index| {
            let ServerView { status, tools, .. } = &servers[index];
            let time = |ms: Option<f64>| ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok()).map(latency);
            let pool_size = status.pool_size.map(|size| format!("/{size}")).unwrap_or_default();
            let figures = [
                Tone::Plain.on(tools.len().to_string()),
                Tone::Plain.on(amount(status.calls)),
                if status.failures > 0 { Tone::Bad } else { Tone::Dim }.on(amount(status.failures)),
                Tone::Plain.on(time(status.p50_ms).unwrap_or_default()),
                Tone::Plain.on(time(status.p95_ms).unwrap_or_default()),
                if status.busy > 0 { Tone::Working } else { Tone::Dim }.on(status.busy.to_string()),
                Tone::Plain.on(format!("{}{pool_size}", status.connections)),
            ];
            let remark = match (&status.error, status.warnings.len()) {
                (Some(error), _) => Tone::Bad.on(error),
                (None, 0) => Tone::Dim.on(status.transport.as_deref().unwrap_or_default()),
                (None, warnings) => Tone::Attention.on(count(warnings, "warning")),
            };
            columns(Tone::Strong.on(&status.name), mark(status.state), figures, remark)
        });
        let (server, mut document) = (&servers[self.browser.cursor.index], Document::new(cx));
        describe(&mut document, server);
        self.browser.detail(frame, rest, &server.status.name, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match (action, cx.live.servers().get(self.browser.cursor.index)) {
            (Action::Restart, Some(server)) => restart(&server.status.name.clone(), cx),
            (Action::CallTool, Some(server)) => cx.open(direct_call::picker(server.status.name.clone(), cx)),
            _ => return self.browser.act(action, cx.live.servers().len()),
        }
        true
    }
}
