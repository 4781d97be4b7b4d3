//! A skill from a real Git repository, with a real Python requirement.
#![cfg(target_os = "linux")]

use std::{process::Command, sync::Arc};

use flightdeck::{
    config::Cluster,
    secrets::Secrets,
    skills::{SkillAction, SkillDirs, SkillLibrary},
    workspace::{CallGrant, ProtectedPaths, Workspace},
};
use serde_json::json;

use crate::support::Project;

/// Makes the package a wheel within the skill, so that no registry is needed.
const PUBLISH: &str = "cd wheel && python3 -m zipfile -c ../source/skills/count/tiny-1-py3-none-any.whl * && cd ../source \
    && git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm Add";

#[tokio::test]
async fn a_skill_is_added_from_git_and_its_script_finds_its_requirement_after_setup() {
    let mut project = Project::new("agents: { a: { skills: [count] } }");
    project.env.push(("XDG_CACHE_HOME".into(), project.path("../cache")));
    let files = [
        ("wheel/tiny.py", "ANSWER = 42\n"),
        ("wheel/tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"),
        ("wheel/tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("wheel/tiny-1.dist-info/RECORD", ""),
        (
            "source/skills/count/SKILL.md",
            "---\nname: count\ndescription: Counts things when it is asked to count.\n---\n",
        ),
        ("source/skills/count/count.py", "import tiny\nprint(tiny.ANSWER)\n"),
    ];
    files.iter().for_each(|(name, text)| project.write(name, text));
    assert!(Command::new("sh").args(["-c", PUBLISH]).current_dir(&project.dir).status().unwrap().success());
    project.ok(&["skills", "add", &format!("file://{}#skills/count", project.path("source")), "--yes"]);
    project.exits(1, &["skills", "check"]).says("not installed: tiny");

    project.write("skills/count/requirements.txt", "--no-index\n--find-links .\ntiny\n");
    project.exits(1, &["skills", "check"]).says("skills setup count");
    project.ok(&["skills", "setup"]).says("count is ready");
    project.ok(&["skills", "check"]);

    let cluster = Arc::new(Cluster::load(&project.dir.join("flightdeck.yaml"), &Secrets::default()).unwrap());
    let places = SkillDirs { user: Vec::new(), requirements: project.path("../cache/flightdeck/requirements").into() };
    let library = SkillLibrary::scan(cluster.clone(), places);
    let action = library
        .for_agent(&cluster.agents["a"])
        .resolve("run_skill_script", &json!({"name": "count", "path": "count.py"}));
    let Ok(SkillAction::Script(script)) = action else { panic!("no script") };
    std::fs::create_dir_all(&project.state).unwrap();
    let fence = ProtectedPaths {
        state_dir: project.state.clone(),
        protected: library.protected_paths(),
        ..ProtectedPaths::default()
    };
    let workspace = Workspace::open(&project.dir, fence, Secrets::default()).unwrap();
    let result = workspace.run_script(script, CallGrant { by_person: true, ..CallGrant::default() }).await;
    assert_eq!(result.unwrap().structured_content.unwrap()["output"], "42\n");
}
