//! Installing skills.

use flightdeck::skills::{SkillPackage, SkillSource};

use super::*;

fn additions(site: &Site, source: &str) -> (Vec<SkillPackage>, Vec<String>) {
    SkillSource::fetch(site.top.join(source).to_str().unwrap(), &site.top).unwrap().packages()
}

#[test]
fn a_collection_is_copied_without_what_lies_outside_it() {
    let site = Site::new();
    site.skill("source/group/pdf", "../../pdf", "");
    site.write("source/group/pdf/fill.py", "print(1)");
    site.write("source/shared.md", "Shared");
    site.write("source/broken/SKILL.md", "");
    site.skill("elsewhere", "elsewhere", "");
    site.link("source/group/pdf/shared.md", "source/shared.md");
    site.link("source/group/pdf/stolen.md", "elsewhere/SKILL.md");
    site.link("source/linked", "elsewhere");
    let (additions, refused) = additions(&site, "source");
    assert_eq!((additions.len(), refused.len(), &additions[0].left_out[..]), (1, 2, &["stolen.md".into()][..]));
    assert_eq!(additions[0].scripts().map(|(name, _)| name.to_str().unwrap()).collect::<Vec<_>>(), ["fill.py"]);
    let folder = additions[0].install(&site.top.join("project/skills"), false).unwrap();
    assert_eq!((&folder, fs::read_dir(&folder).unwrap().count()), (&site.top.join("project/skills/pdf"), 3));
    assert_eq!(fs::read_to_string(folder.join("shared.md")).unwrap(), "Shared");
}

#[test]
fn an_installed_skill_is_replaced_only_by_force_and_another_version_goes_beside_it() {
    let (site, root) = (Site::new(), "project/skills");
    let install = |version: u32, replace| {
        site.skill("source", "pdf", &format!("version: {version}"));
        additions(&site, "source").0[0].install(&site.top.join(root), replace)
    };
    install(1, false).unwrap();
    let edited = site.write("project/skills/pdf/mine.md", "Mine");
    assert!(install(1, false).unwrap_err().contains("--force"));
    assert!(install(2, false).unwrap().ends_with("pdf@2") && edited.exists());
    assert!(install(1, true).unwrap().ends_with("pdf") && !edited.exists());
    assert_eq!(fs::read_dir(site.top.join(root)).unwrap().count(), 2);
}
