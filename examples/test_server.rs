//! A real MCP server on stdio for the tests, so that they need no Node or Python.
//!
//! Given a number, it offers that many tools for the benchmarks instead.

use std::{fs, io::Write, path::Path, time::Duration};

use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, model::*, service::RequestContext};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

/// Name, whether it is read-only, and parameters: `#` marks a number and `?` an optional one.
const TOOLS: &[(&str, bool, &[&str])] = &[
    ("echo", true, &["text"]),
    ("append", false, &["path", "line", "#delay_ms?"]),
    ("remove_line", false, &["path", "line"]),
    ("wait_for", true, &["path"]),
    ("append_and_wait", false, &["path", "line", "until"]),
    ("append_and_die", false, &["path", "line"]),
    ("fail", true, &["text"]),
    ("big", true, &["#bytes"]),
    ("env", true, &["name"]),
    ("send", false, &["to"]),
];

const ROW: &str = "4071,\"spare part\",2026-11-30,18.25\n";

struct TestServer(Vec<Tool>);

fn define((name, read_only, parameters): &(&str, bool, &[&str])) -> Tool {
    let bare = |parameter: &&str| parameter.trim_matches(['#', '?']).to_owned();
    let kind = |parameter: &str| json!({"type": if parameter.starts_with('#') { "integer" } else { "string" }});
    let properties: Map<String, Value> =
        parameters.iter().map(|parameter| (bare(parameter), kind(parameter))).collect();
    let required: Vec<String> = parameters.iter().filter(|parameter| !parameter.ends_with('?')).map(bare).collect();
    let schema = object(json!({"type": "object", "properties": properties, "required": required}));
    Tool::new(name.to_string(), format!("The test tool {name}."), schema)
        .annotate(ToolAnnotations::new().read_only(*read_only))
}

/// `lookup` reads and `record` counts as a write; both answer with rows. The rest only fill the list.
fn for_benchmarks(tools: usize) -> Vec<Tool> {
    let names = ["lookup".into(), "record".into()].into_iter().chain((2..).map(|number| format!("spare_{number}")));
    names.take(tools).map(|name: String| define(&(&name, name != "record", &["key", "#bytes?", "note?"]))).collect()
}

async fn appears(path: &str) {
    while !Path::new(path).exists() {
        sleep(Duration::from_millis(5)).await;
    }
}

async fn run(name: &str, arguments: &Value) -> anyhow::Result<String> {
    let text = |key: &str| arguments[key].as_str().unwrap_or_default();
    let number = |key: &str| arguments[key].as_u64().unwrap_or(0);
    if name.starts_with("append") {
        let mut file = fs::OpenOptions::new().create(true).append(true).open(text("path"))?;
        file.write_all(format!("{}\n", text("line")).as_bytes())?;
    }
    Ok(match name {
        "echo" => text("text").into(),
        "append" => {
            sleep(Duration::from_millis(number("delay_ms"))).await;
            "appended".into()
        }
        "append_and_wait" => {
            appears(text("until")).await;
            "appended".into()
        }
        "append_and_die" => std::process::exit(1),
        "remove_line" => {
            let content = fs::read_to_string(text("path"))?;
            let mut lines: Vec<&str> = content.lines().collect();
            let found = lines.iter().rposition(|line| *line == text("line"));
            lines.remove(found.ok_or_else(|| anyhow::anyhow!("no such line"))?);
            fs::write(text("path"), lines.iter().flat_map(|line| [line, "\n"]).collect::<String>())?;
            "removed".into()
        }
        "wait_for" => {
            appears(text("path")).await;
            "there".into()
        }
        "fail" => anyhow::bail!("{}", text("text")),
        "big" => "x".repeat(number("bytes") as usize),
        "env" => std::env::var(text("name")).unwrap_or_default(),
        "send" => format!("sent to {}", text("to")),
        "lookup" | "record" => {
            format!("rows of {};\n{}", text("key"), ROW.repeat(number("bytes") as usize / ROW.len()))
        }
        _ => anyhow::bail!("no tool {name}"),
    })
}

impl ServerHandler for TestServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.clone()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let outcome = tokio::select! {
            biased;
            outcome = run(&call.name, &arguments) => outcome,
            () = context.ct.cancelled() => Err(anyhow::anyhow!("canceled")),
        };
        Ok(match outcome {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
        .into())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let tools = match std::env::args().nth(1) {
        Some(number) => for_benchmarks(number.parse()?),
        None => TOOLS.iter().map(define).collect(),
    };
    TestServer(tools).serve((tokio::io::stdin(), tokio::io::stdout())).await?.waiting().await?;
    // The runtime would wait for the thread that reads stdin.
    std::process::exit(0)
}
