//! `SKILL.md` as people really write, save and link it.

use super::*;

#[test]
fn a_skill_reads_the_same_however_it_was_saved() {
    let clean = "---\nname: pdf\ndescription: \"Use when: asked\"\nversion: 1.10\n---\nBody\n";
    let unquoted = clean.replace('"', "");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.into(),
        format!("\u{feff}{clean}"),
        format!("\n\n{}", clean.replace("---", "--- ")),
        clean.replace('\n', "\r\n"),
        unquoted.replace('\n', "\r\n"),
        unquoted.replace("name:", "Name:").replace("version:", "metadata:\n  version:"),
        unquoted.replace("Use when: ", ">\n  Use when:\n  "),
        unquoted.replace("when: ", "when:\n  ").replace("---\nBody", "allowed-tools: Read, Bash(git:*)\n---\nBody"),
        unquoted.replace("name: pdf\n", "# A comment\n"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let site = Site::new();
        site.write("project/skills/pdf/skill.md", &bytes);
        let (info, offer) = (site.infos("pdf").remove(0), site.offer("skills: [pdf]"));
        let read = (&*info.description, info.version.as_deref(), body(&offer, "pdf"));
        assert_eq!(read, ("Use when: asked", Some("1.10"), "Body".into()), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_linked_file_folder_or_root_loads_once_and_its_target_is_protected() {
    let site = Site::new();
    for name in ["file", "folder", "root"] {
        site.skill(&format!("away/{name}/{name}"), name, "");
    }
    site.write("away/file/file/notes.md", "Notes");
    site.link("project/skills/file/SKILL.md", "away/file/file/SKILL.md");
    site.link("project/skills/folder", "away/folder/folder");
    site.link("project/skills/loop", "project/skills");
    site.link("project/.agents/skills", "away/root");
    site.link("project/.claude/skills", "away/root");
    let offer = site.offer("skills: ['*']");
    for name in ["file", "folder", "root"] {
        assert_eq!((body(&offer, name), site.infos(name).len()), (format!("away/{name}/{name}"), 1));
    }
    assert_eq!(read(&offer, "read_skill_file", json!({"name": "file", "path": "notes.md"})).unwrap(), "Notes");
    let expected = ["away/file/file", "away/folder/folder", "away/root", "cache", "project/skills", "user"];
    assert_eq!(site.library("agents: { a: {} }").0.protected_paths(), expected.map(|path| site.top.join(path)));
}

#[test]
fn a_skill_that_cannot_be_used_is_listed_with_the_reason_and_spoils_no_other() {
    let site = Site::new();
    site.skill("project/skills/good", "good", "");
    site.write("project/skills/bare/SKILL.md", "# Just Markdown");
    site.write("project/skills/open/SKILL.md", "---\nname: open\n");
    site.write("project/skills/mute/SKILL.md", "---\nname: mute\n---\n");
    site.write("project/skills/binary/SKILL.md", b"---\n\xff\xfe\xfd");
    site.link("project/skills/gone", "nowhere");
    let reasons = [
        ("bare", "no front matter"),
        ("open", "never closed"),
        ("mute", "no `description`"),
        ("binary", "UTF-8"),
        ("gone", "link"),
    ];
    for (name, reason) in reasons {
        let info = site.infos(name).remove(0);
        assert!(info.skipped.as_ref().unwrap().contains(reason) && info.warnings.len() == 1, "{info:?}");
    }
    let offer = site.offer("skills: [good, mute, godo]");
    assert_eq!(offer.skills().count(), 1);
    assert!(
        offer.missing[0].contains("no `description`") && offer.missing[1].contains("did you mean `good`"),
        "{:?}",
        offer.missing
    );
}

#[test]
fn a_name_unlike_the_folder_is_a_warning_and_either_names_it() {
    let site = Site::new();
    site.skill("project/skills/group/career", "Career Profile", "");
    assert_eq!(site.infos("Career Profile")[0].warnings.len(), 2);
    for listed in ["career", "career profile"] {
        assert_eq!(body(&site.offer(&format!("skills: [{listed}]")), "Career Profile"), "project/skills/group/career");
    }
}

#[test]
fn every_change_to_the_skills_makes_a_scan_stale() {
    let site = Site::new();
    site.skill("project/skills/one", "one", "");
    site.write("project/skills/empty/notes.txt", "");
    let changes: [&dyn Fn(); 4] = [
        &|| site.skill("project/skills/one", "one", "priority: 1"),
        &|| site.skill("user/two", "two", ""),
        &|| site.skill("project/skills/empty", "empty", ""),
        &|| fs::remove_dir_all(site.top.join("project/skills/one")).unwrap(),
    ];
    for change in changes {
        let (library, _) = site.library("agents: { a: {} }");
        assert!(!library.is_stale());
        change();
        assert!(library.is_stale());
    }
}

#[test]
fn the_check_names_what_is_missing_and_passes_the_bundled_skills() {
    let site = Site::new();
    assert_eq!(site.library("agents: { a: { skills: [code-review, report-writing] } }").0.check(), []);

    site.write("project/skills/vague/SKILL.md", "---\nname: vague\ndescription: Helps.\n---\n");
    site.write("project/skills/long/SKILL.md", format!("---\nname: long\ndescription: {}\n---\n", "word ".repeat(300)));
    site.skill("project/skills/needy", "needy", "env: [NEEDY_TOKEN]\nnetwork: true\nprograms: [no-such-program]");
    site.write("project/skills/needy/scripts/run.sh", "#!/bin/sh\n");
    site.write("project/skills/needy/requirements.txt", "requests\n");
    site.skill("user/needy", "needy", "");
    let findings = site.library("skill_grants: { nedy: {} }\nagents: { a: { skills: [absent] } }").0.check();
    let expected = [
        (true, "`absent`"),
        (false, "did you mean `needy`"),
        (false, "longer than 1024"),
        (true, "`no-such-program`"),
        (true, "skills setup needy"),
        (false, "env: [NEEDY_TOKEN]"),
        (false, "network: true"),
        (false, "run bit"),
        (false, "shadowed"),
        (false, "vague"),
    ];
    assert_eq!(findings.len(), expected.len(), "{findings:#?}");
    for (finding, (broken, words)) in findings.iter().zip(expected) {
        assert!(finding.broken == broken && finding.text.contains(words), "{finding:?}");
    }
}
