//! Which skill a name stands for.

use super::*;

#[test]
fn the_agents_own_beats_the_projects_the_users_and_the_bundled() {
    let site = Site::new();
    let keys = "skills: [code-review], skill_dirs: [own]";
    assert_eq!(body(&site.offer(keys), "code-review"), "# Reviewing code");
    for (folder, version) in [("user", 9), ("project/.claude/skills", 2), ("project/skills", 3), ("project/own", 1)] {
        site.skill(&format!("{folder}/code-review"), "code-review", &format!("version: {version}"));
        assert_eq!(body(&site.offer(keys), "code-review"), format!("{folder}/code-review"));
    }
    let infos = site.infos("code-review");
    assert_eq!((&infos[0].agents[..], &infos[0].skipped, infos.len()), (&["a".to_owned()][..], &None, 4));
    assert!(
        infos[1..].iter().all(|info| info.skipped.as_ref().unwrap().contains("project/skills/code-review")),
        "{infos:#?}"
    );
}

#[test]
fn a_name_stands_for_the_latest_version_unless_it_is_pinned() {
    let site = Site::new();
    for version in ["1.9", "1.10", "10.0.0", "10.0.0-beta"] {
        site.skill(&format!("project/skills/{version}"), "pdf", &format!("version: {version}"));
    }
    site.skill("project/skills/pdf@2", "pdf", "");
    for (listed, folder) in
        [("pdf", "10.0.0"), ("pdf@1", "1.10"), ("pdf@1.9.0", "1.9"), ("pdf@2", "pdf@2"), ("'*', pdf@1", "1.10")]
    {
        assert_eq!(
            body(&site.offer(&format!("skills: [{listed}]")), "pdf"),
            format!("project/skills/{folder}"),
            "{listed}"
        );
    }
    assert_eq!(body(&site.offer("skills: [pdf]"), "pdf@2"), "project/skills/pdf@2");
    assert!(read(&site.offer("skills: [pdf@1]"), "load_skill", json!({"name": "pdf@2"})).is_err());
    assert!(site.offer("skills: [pdf@3]").missing[0].contains("only pdf@10.0.0"));
}

#[test]
fn the_lower_priority_wins_a_name_and_leads_the_catalogue() {
    let site = Site::new();
    site.skill("project/skills/a", "zip", "version: 2");
    site.skill("project/skills/b", "zip", "version: 1\npriority: 5");
    let offer = site.offer("skills: ['*']");
    assert_eq!(body(&offer, "zip"), "project/skills/b");
    assert_eq!(offer.skills().map(|skill| &*skill.name).collect::<Vec<_>>(), ["zip", "code-review", "report-writing"]);
}

#[test]
fn an_agent_sees_only_what_it_lists() {
    let site = Site::new();
    site.skill("project/skills/pdf-read", "pdf-read", "");
    site.skill("project/skills/pdf-burn", "pdf-burn", "disable-model-invocation: true");
    site.skill("project/own/mine", "mine", "");
    let agents = "agents: { all: {}, none: { skills: [] }, some: { skills: [pdf-*], skill_dirs: [own] }, one: { skills: [pdf-burn] } }";
    let (library, cluster) = site.library(&format!("agent_defaults: {{ skills: ['*'] }}\n{agents}"));
    let offer = |agent: &str| library.for_agent(&cluster.agents[agent]);
    let names = |agent| offer(agent).skills().map(|skill| skill.name.clone()).collect::<Vec<_>>().join(" ");
    assert_eq!(
        ["all", "none", "some", "one"].map(names),
        ["code-review pdf-read report-writing", "", "mine pdf-read", "pdf-burn"]
    );
    assert!(offer("none").catalogue.is_empty() && offer("none").tools().is_empty());
    assert!(read(&offer("one"), "load_skill", json!({"name": "pdf-read"})).unwrap_err().contains("no skill"));
}

#[test]
fn different_skills_of_one_name_can_all_be_reached_and_a_copy_is_shadowed() {
    let site = Site::new();
    for team in ["api", "ops", "web"] {
        site.skill(&format!("project/skills/{team}/deploy"), "deploy", "");
    }
    let first = fs::read(site.top.join("project/skills/api/deploy/SKILL.md")).unwrap();
    site.write("project/.claude/skills/deploy/SKILL.md", first);
    let offer = site.offer("skills: ['*deploy']");
    assert_eq!(offer.skills().map(|skill| &*skill.name).collect::<Vec<_>>(), ["deploy", "ops:deploy", "web:deploy"]);
    assert_eq!(body(&offer, "deploy"), "project/skills/api/deploy");
    assert_eq!(body(&site.offer("skills: ['web:deploy']"), "web:deploy"), "project/skills/web/deploy");
}
