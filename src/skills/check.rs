//! Finds what would keep a skill from being chosen or from working. It runs none of a skill's code.

use std::{collections::BTreeSet, ffi::OsStr, path::PathBuf, process::Command};

use regex::Regex;
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::{
    Skill, SkillLibrary,
    discover::SkippedSkill,
    script::{interpreter, is_executable, shebang},
    setup::{Requirements, RequirementsKind},
};
use crate::config::{read_text, suggest};

const MIN_DESCRIPTION_WORDS: usize = 7;
const FIND_MODULES: &str = "import sys, importlib.util as u; print(*(m for m in sys.argv[1:] if not u.find_spec(m)))";

#[derive(Debug, PartialEq, Serialize)]
pub struct SkillFinding {
    /// The skill's `SKILL.md`, or the cluster file.
    pub path: PathBuf,
    /// True for an error, and false for advice.
    pub broken: bool,
    pub text: String,
}

impl SkillLibrary {
    /// What is wrong with the cluster's own lists of skills. This is quick, unlike [`Self::check`].
    pub fn check_cluster(&self) -> Vec<SkillFinding> {
        let finding = |broken, text| SkillFinding { path: self.cluster.file.clone(), broken, text };
        let missing = self.cluster.agents.values().flat_map(|agent| self.for_agent(agent).missing);
        let names = || self.skills().map(|skill| &skill.name);
        let idle =
            self.cluster.skill_grants.keys().filter(|name| !names().any(|known| known.eq_ignore_ascii_case(name)));
        let idle =
            idle.map(|name| format!("`skill_grants` names `{name}`, which was not found; {}", suggest(name, names())));
        missing.map(|text| finding(true, text)).chain(idle.map(|text| finding(false, text))).collect()
    }

    pub fn check(&self) -> Vec<SkillFinding> {
        let imports =
            Regex::new(r"(?m)^(?:import\s+(\w+)|from\s+(\w+)[\w.]*\s+import\b)").expect("it is a valid pattern");
        let mut findings = self.check_cluster();
        for SkippedSkill { path, reason, .. } in &self.discovery.skipped {
            findings.push(SkillFinding { path: path.clone(), broken: true, text: format!("skipped: {reason}") });
        }
        for skill in self.skills() {
            let mut advice: Vec<String> = self.collision(skill).into_iter().chain(skill.warnings.clone()).collect();
            if skill.summary().unicode_words().count() < MIN_DESCRIPTION_WORDS {
                advice.push("its description is vague; say what it does and when to use it".into());
            }
            advice.extend(skill.ungranted(&skill.grant(&self.cluster)));
            let errors = self.check_scripts(skill, &imports, &mut advice);
            let finding = |broken, text| SkillFinding { path: skill.path.clone(), broken, text };
            findings.extend(errors.into_iter().map(|text| finding(true, text)));
            findings.extend(advice.into_iter().map(|text| finding(false, text)));
        }
        findings
    }

    fn check_scripts(&self, skill: &Skill, imports: &Regex, advice: &mut Vec<String>) -> Vec<String> {
        let names = skill.files.list();
        let (mut programs, mut modules) = (BTreeSet::from_iter(skill.needs.programs.clone()), BTreeSet::new());
        for (name, file) in names.iter().filter_map(|name| Some((name, skill.files.locate(name).ok()?))) {
            let Some(program) = interpreter(&file).and_then(|words| words.into_iter().next()) else { continue };
            if shebang(&file).is_some() && !is_executable(&file) {
                advice.push(format!("{name} has a `#!` line but no run bit; `chmod +x` it"));
            }
            let text = read_text(&file).unwrap_or_default();
            if program == "python3" {
                modules.extend(imports.captures_iter(&text).map(|found| found.extract::<1>().1[0].to_owned()));
            } else if program.ends_with("sh") && text.contains("\r\n") {
                advice.push(format!("{name} has Windows line endings, which a shell misreads"));
            }
            programs.insert(program);
        }
        let path = crate::sandbox::path_outside(&self.cluster.workspace);
        let mut errors = Vec::new();
        for program in programs.iter().filter(|program| !is_on(&path, program)) {
            // A script's sandbox does have the workspace's folders on `PATH`.
            if is_on(&std::env::var_os("PATH").unwrap_or_default(), program) {
                advice.push(format!(
                    "it needs the program `{program}`, which is only in the workspace, where agents can change it"
                ));
            } else {
                errors.push(format!("it needs the program `{program}`, which is not on PATH"));
            }
        }

        let requirements = Requirements::for_skill(skill, &self.dirs.requirements);
        for list in requirements.iter().filter(|list| list.installed_folder().is_none()) {
            errors.push(list.not_installed_message(skill));
        }
        modules.retain(|module| {
            !names.iter().flat_map(|name| name.split('/')).any(|part| part.trim_end_matches(".py") == module)
        });
        // An installed environment is not asked: starting its Python would run packages' code unconfined.
        if !modules.is_empty() && !requirements.iter().any(|list| list.kind == RequirementsKind::Python) {
            let output =
                Command::new("python3").env("PATH", path).args(["-I", "-c", FIND_MODULES]).args(&modules).output();
            let missing = output
                .map(|output| String::from_utf8_lossy(&output.stdout).trim().replace(' ', ", "))
                .unwrap_or_default();
            if !missing.is_empty() {
                errors.push(format!(
                    "its scripts import what is not installed: {missing}; list the packages in requirements.txt"
                ));
            }
        }
        errors
    }
}

fn is_on(search_path: &OsStr, program: &str) -> bool {
    // Joining an absolute path gives that path.
    std::env::split_paths(search_path).any(|folder| is_executable(&folder.join(program)))
}
