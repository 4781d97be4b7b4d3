//! Scripts and typed skills, in the real sandbox.
#![cfg(target_os = "linux")]

use flightdeck::workspace::{CallGrant, ProtectedPaths, Workspace};

use super::*;

const TYPED: &str = "script: run.sh\ninput_schema: { type: object }\noutput_schema: { type: object, required: [text] }";

async fn run(site: &Site, more: &str, tool: &str, arguments: Value) -> Result<(String, Value), String> {
    let (library, cluster) = site.library(&format!("agents: {{ a: {{ skills: [job] }} }}\n{more}"));
    let SkillAction::Script(script) = library.for_agent(&cluster.agents["a"]).resolve(tool, &arguments)? else {
        panic!("no script")
    };
    fs::create_dir_all(site.top.join("state")).unwrap();
    let fence = ProtectedPaths {
        state_dir: site.top.join("state"),
        protected: library.protected_paths(),
        ..ProtectedPaths::default()
    };
    let workspace = Workspace::open(&cluster.workspace, fence, Secrets::default()).unwrap();
    let grant = CallGrant { by_person: true, ..CallGrant::default() };
    let result = workspace.run_script(script, grant).await?;
    Ok((result.content[0].as_text().unwrap().text.clone(), result.structured_content.unwrap_or_default()))
}

#[tokio::test]
async fn a_script_runs_in_the_workspace_with_its_arguments_as_text_and_reaches_nothing_else() {
    let site = Site::new();
    site.skill("user/job", "job", "allowed-tools: Bash");
    site.write("user/job/data.txt", "data");
    site.write("private.txt", "private");
    let script = "#!/bin/sh\nprintf '%s|' \"$@\" >out.txt; cat \"$SKILL_DIR/data.txt\" ../private.txt >>out.txt; echo x >\"$0.new\"; true";
    site.write("user/job/it's a script", script);
    let arguments =
        json!({"name": "job", "path": "it's a script", "args": ["a b", "$(touch made)", "'; touch made #", "*", ""]});
    run(&site, "", "run_skill_script", arguments).await.unwrap();
    assert_eq!(
        fs::read_to_string(site.top.join("project/out.txt")).unwrap(),
        "a b|$(touch made)|'; touch made #|*||data"
    );
    assert!(!site.top.join("project/made").exists() && !site.top.join("user/job/it's a script.new").exists());
}

#[tokio::test]
async fn a_skill_gets_only_what_the_operator_grants_it() {
    let site = Site::new();
    site.skill("project/skills/job", "job", "env: [CARGO_PKG_NAME]\nnetwork: true");
    site.write(
        "project/skills/job/run.sh",
        "#!/bin/sh\necho \"[$CARGO_PKG_NAME$OF_THE_SHELL]\"; test -n \"$CARGO_PKG_NAME\"",
    );
    let arguments = json!({"name": "job", "path": "run.sh"});
    let (shell, grant) = (
        "shell: { network: true, env: { OF_THE_SHELL: x } }",
        "skill_grants: { job: { env: [CARGO_PKG_NAME], network: true } }",
    );
    let refusal = run(&site, shell, "run_skill_script", arguments.clone()).await.unwrap_err();
    assert!(refusal.starts_with("[]") && refusal.contains("env: [CARGO_PKG_NAME]"), "{refusal}");
    assert!(run(&site, grant, "run_skill_script", arguments.clone()).await.unwrap().0.starts_with("[flightdeck]"));

    for (more, network) in [(shell, false), (grant, true)] {
        let (library, cluster) = site.library(&format!("agents: {{ a: {{ skills: [job] }} }}\n{more}"));
        let action = library.for_agent(&cluster.agents["a"]).resolve("run_skill_script", &arguments);
        assert!(matches!(action, Ok(SkillAction::Script(script)) if script.shell.network == network));
    }
}

#[tokio::test]
async fn a_typed_skill_takes_json_and_its_output_is_checked() {
    let site = Site::new();
    site.skill("project/skills/job", "job", TYPED);
    site.write("project/skills/job/run.sh", "#!/bin/sh\necho working >&2; cat");
    assert_eq!(tool_names(&site.offer("skills: [job]")).last().unwrap(), "skill__job");
    let input = json!({"text": "it's 100% \"$HOME\"\n\\n 你好"});
    assert_eq!(run(&site, "", "skill__job", input.clone()).await.unwrap(), (input.to_string(), input));
    assert!(run(&site, "", "skill__job", json!({})).await.unwrap_err().contains("does not match `output_schema`"));

    site.write("project/skills/job/run.sh", "#!/bin/sh\necho no rows >&2; exit 3");
    assert_eq!(run(&site, "", "skill__job", json!({})).await.unwrap_err(), "no rows\n[exit code 3]");
}

#[test]
fn a_typed_skill_can_be_a_flow_and_a_faulty_one_is_still_instructions() {
    let site = Site::new();
    site.skill("project/skills/job", "job", "flow: flow.yaml\ninput_schema: { type: object }");
    site.write("project/skills/job/flow.yaml", "nodes: { list: { tool: workspace__list_dir } }");
    assert!(matches!(site.offer("skills: [job]").resolve("skill__job", &json!({})), Ok(SkillAction::Flow { .. })));

    for (keys, words) in
        [(TYPED, "no file `run.sh`"), ("flow: flow.yaml\ninput_schema: { type: 3 }", "not a valid JSON Schema")]
    {
        site.skill("project/skills/job", "job", keys);
        assert!(site.infos("job")[0].warnings[0].contains(words));
        let offer = site.offer("skills: [job]");
        assert_eq!(
            (body(&offer, "job"), tool_names(&offer).contains(&"skill__job".into())),
            ("project/skills/job".into(), false)
        );
    }
}
