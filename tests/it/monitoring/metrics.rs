use super::*;
use crate::serve::{TOKEN, http, project, serve};

async fn scrape(url: &str, token: &str) -> (u16, String) {
    let response = http().get(format!("{url}/metrics")).bearer_auth(token).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_scrape_counts_what_has_happened_and_shows_what_waits() {
    let project = project(TEAM);
    project.ok(&["run", "before the engine that is scraped"]);
    let (_running, url) = serve(&project, &[]);
    let work = [calls(2, "test__echo"), calls(1, "test__fail"), calls(1, "made\"up"), json!("done")];
    project.ok(&["run", &script([delegate("worker", work), json!("done")])]);
    project.exits(3, &["run", "--agent", "other", &script([project.append("x")])]);

    let (_, page) = scrape(&url, TOKEN).await;
    for line in [
        r#"runs_total{agent="lead",state="completed"} 1"#,
        r#"tasks_total{agent="worker",state="completed"} 1"#,
        r#"tokens_total{agent="worker",model="default",kind="output"} 40"#,
        r#"model_duration_seconds_count{model="default"} 7"#,
        r#"mcp_calls_total{server="test",state="ok"} 2"#,
        r#"mcp_calls_total{server="test",state="error"} 1"#,
        r#"mcp_call_duration_seconds_count{server="test",tool="test__echo"} 2"#,
        r#"calls_total{tool="_other",state="error"} 1"#,
        r#"live_tasks{agent="other",waiting_on="operator"} 1"#,
        r#"inbox_items{kind="approval"} 1"#,
        r#"mcp_server_state{server="test",state="ready"} 1"#,
        "open_runs 1",
        r#"runs_total{agent="lead",state="failed"} 0"#,
        r#"mcp_calls_total{server="workspace",state="error"} 0"#,
        r#"retries_total{kind="model"} 0"#,
    ] {
        assert!(page.contains(&format!("\nflightdeck_{line}\n")), "no {line} in:\n{page}");
    }
    let value = |name: &str| page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok()).unwrap();
    if cfg!(target_os = "linux") {
        assert!(value("flightdeck_process_resident_memory_bytes") > 1e6);
        assert!((0.0..600.0).contains(&value("flightdeck_process_cpu_seconds_total")));
    }
}

#[tokio::test]
async fn a_named_token_reads_metrics_only_if_it_is_granted_them() {
    let tokens =
        "serve: { tokens: { partner: { token_env: A }, scraper: { token_env: B, agents: [], metrics: true } } }";
    let mut project = project(&format!("{TEAM}{tokens}"));
    let [partner, scraper] = ["partners-token-0123456789", "scrapers-token-0123456789"];
    project.env.extend([("A".into(), partner.into()), ("B".into(), scraper.into())]);
    let (_running, url) = serve(&project, &[]);
    for (token, status) in [("wrong", 401), (partner, 403), (scraper, 200)] {
        assert_eq!(scrape(&url, token).await.0, status);
    }
}
