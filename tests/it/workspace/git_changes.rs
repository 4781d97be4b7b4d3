//! What a command that runs unasked can read from Git when the user changes the repository while it runs.

use itertools::Itertools;

use super::{
    projects::{approved, as_user, project, results, shell, with},
    *,
};
use crate::support::*;

const IN_A_COPY: &str = "agent_defaults: { isolation: copy }";
const FIRST_COMMIT: &str = "git init -q; echo one > a; git add a; git commit -qm first; echo two > a";
const READ_EVERYTHING: &str = "git show :.env HEAD:.env; git cat-file --batch-all-objects --batch; grep -rs K= .git";

/// The result of `line`, which begins before the user runs `change` and goes on afterwards.
fn result_after(project: &Project, settings: &str, change: &str, line: &str) -> String {
    let pause = Pause::new();
    let line = format!("{}; {line}", pause.command());
    let call = if settings == IN_A_COPY { shell(&line) } else { with("read_only", &line) };
    let run = project.spawn(&["run", &script([call]), "--on-ask", "deny"]);
    pause.meanwhile(|| _ = as_user(project, change));
    run.finish();
    project.model.last_asked_by("worker").results().remove(0)
}

#[test]
fn a_private_file_that_is_committed_meanwhile_cannot_be_read_and_git_still_works() {
    let changes = [
        "git add .env",
        "git add .env; GIT_EDITOR=true git commit -qvem second",
        "git add .env; git commit -qm second; git gc -q --prune=now",
        "git stash -qu; git stash apply -q",
        "mkdir .git/lfs; cp .env .git/lfs/content",
    ];
    for (settings, change) in ["", IN_A_COPY].into_iter().cartesian_product(changes) {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, &format!("{FIRST_COMMIT}; echo K=made-up > .env"));
        let line = format!("{READ_EVERYTHING}; git log --format=%s && git show HEAD:a && git status -s -uno");
        let told = result_after(&project, settings, change, &line);
        assert!(!told.contains("made-up") && told.contains("first\none\n M a\n"), "{settings} {change}: {told}");
    }
}

#[test]
fn a_repository_that_is_made_meanwhile_cannot_be_read() {
    let make = "git init -q; git add .env; git commit -qm first";
    let cases = [
        ("true", make.to_owned()),
        (FIRST_COMMIT, format!("rm -rf .git; {make}")),
        (FIRST_COMMIT, format!("mkdir app; cp .env app; cd app; {make}")),
    ];
    for (settings, (before, change)) in ["", IN_A_COPY].into_iter().cartesian_product(cases) {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, &format!("{before}; echo K=made-up > .env"));
        let told = result_after(&project, settings, &change, "git show HEAD:.env; git -C app show HEAD:.env; echo end");
        assert!(!told.contains("made-up") && told.contains("end\n"), "{settings} {change}: {told}");
    }
}

#[test]
fn a_token_or_a_diff_that_is_saved_meanwhile_cannot_be_read() {
    let Some((project, _home)) = project("") else { return };
    as_user(&project, &format!("{FIRST_COMMIT}; echo K=made-up > .env"));
    let change = "git remote add origin https://me:made-up-0123456789@example.invalid/a.git; \
                  git add .env; GIT_EDITOR=true git commit -qvem second";
    // The line does not name Git, so nothing is prepared for it.
    let told = result_after(&project, "", change, "cat .g*/HEAD .g*/config .g*/COMMIT_EDITMSG");
    assert!(!told.contains("made-up") && told.contains("ref: refs/heads/"), "{told}");
}

#[test]
fn a_file_that_a_rule_hides_cannot_be_read_if_it_is_saved_meanwhile() {
    let deny = "policy: [{ tool: workspace__read_file, args: { path: 'hr/**' }, action: deny }]";
    let Some((project, _home)) = project(deny) else { return };
    project.write("hr/old", "made-up");
    let change = "echo made-up > hr/new; cp hr/new hr/draft; mv hr/draft hr/old; echo open > a";
    let told = result_after(&project, deny, change, "cat hr/new hr/old a");
    assert!(!told.contains("made-up") && told.contains("open\n"), "{told}");
}

#[test]
fn a_command_can_use_a_repository_that_it_makes_in_its_copy() {
    let Some((project, _home)) = project(IN_A_COPY) else { return };
    as_user(&project, FIRST_COMMIT);
    let line = "mkdir new; cd new; git init -q; git commit -qm mine --allow-empty; git log --format=%s";
    let told = results(&project, [shell(line)]).remove(0);
    assert!(told.contains("mine\n"), "{told}");
}

#[test]
fn large_objects_and_packs_can_be_read() {
    for (settings, then) in ["", IN_A_COPY].into_iter().cartesian_product(["true", "git gc -q"]) {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, "git init -q; head -c 3000000 /dev/urandom > big; git add big; git commit -qm first");
        as_user(&project, then);
        let line = "git show HEAD:big | cmp - big";
        let call = if settings == IN_A_COPY { shell(line) } else { with("read_only", line) };
        assert_eq!(results(&project, [call]), ["[exit code 0]"], "{settings} {then}");
    }
}

#[test]
fn a_link_in_a_git_folder_opens_nothing() {
    let Some((project, home)) = project("") else { return };
    put(home.path(), "secrets/key", "made-up");
    as_user(&project, &format!("{FIRST_COMMIT}; git gc -q; echo made-up > .env; git clone -q --bare . old.git"));
    as_user(&project, "cd old.git; rm -r hooks; ln -s ~/secrets hooks; ln -s ../.env notes");
    as_user(&project, "for pack in old.git/objects/pack/*.pack; do ln -s ~/secrets/key ${pack%.pack}.promisor; done");
    let line = "cat old.git/hooks/key old.git/notes old.git/objects/pack/*.promisor; git -C old.git show HEAD:a";
    let told = results(&project, [with("read_only", line)]).remove(0);
    assert!(!told.contains("made-up") && told.contains("one\n"), "{told}");
}

/// A submodule `lib` that tracks a key.
const WITH_SUBMODULE: &str = "git init -q source; cd source; echo made-up-1 > server.key; echo one > b; git add .; \
    git commit -qm first; cd ..; mv source ~/source; git init -q; \
    git -c protocol.file.allow=always submodule add -q ~/source lib; git commit -qm first";

#[test]
fn a_setting_cannot_make_a_diff_show_a_submodules_private_file() {
    for settings in ["", IN_A_COPY] {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, &format!("{WITH_SUBMODULE}; git config diff.submodule diff"));
        as_user(&project, "cd lib; echo made-up-2 > server.key; git commit -qam second");
        let told = results(&project, [with("read_only", "git diff")]).remove(0);
        assert!(!told.contains("made-up") && told.contains("+Subproject commit"), "{settings}: {told}");
    }
}

#[test]
fn a_private_file_in_a_submodule_does_not_count_as_changed() {
    for settings in ["", IN_A_COPY] {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, &format!("{WITH_SUBMODULE}; touch -d 2020-01-01 lib/server.key"));
        assert_eq!(results(&project, [with("read_only", "git status -s -uno")]), ["[exit code 0]"], "{settings}");
    }
}

#[test]
fn a_token_that_a_pull_logs_cannot_be_read() {
    let change = "GIT_REFLOG_ACTION='pull https://me:made-up-0123456789@example.invalid/a.git' git commit -qam second";
    for line in ["git reflog; cat .git/logs/HEAD; echo end", "cat .g*/logs/HEAD; echo end"] {
        let Some((project, _home)) = project("") else { return };
        as_user(&project, FIRST_COMMIT);
        let told = result_after(&project, "", change, line);
        assert!(!told.contains("made-up") && told.contains("end\n"), "{line}: {told}");
        // Redacting the output would miss it in this form.
        let told = results(&project, [with("read_only", "cat .git/logs/HEAD .git/logs/refs/heads/* | tr a-z A-Z")]);
        assert!(!told[0].contains("MADE-UP") && told[0].matches("PULL HTTPS").count() == 2, "{told:?}");
    }
}

#[test]
fn a_copy_keeps_its_commit_when_the_user_commits_packs_or_changes_branches() {
    let changes = ["git commit -qam second", "git gc -q --prune=now", "git checkout -qb other; git commit -qam second"];
    for (before, change) in ["true", "git gc -q"].into_iter().cartesian_product(changes) {
        let Some((project, _home)) = project(IN_A_COPY) else { return };
        as_user(&project, &format!("{FIRST_COMMIT}; git branch -M main; {before}"));
        let (pause, line) = (Pause::new(), "git branch --show-current; git log --format=%s; git status -s -uno");
        let calls = [shell(line), shell(&pause.command()), shell(line), shell("git show HEAD:a")];
        let run = project.spawn(&["run", &script(calls), "--on-ask", "deny"]);
        pause.meanwhile(|| _ = as_user(&project, change));
        run.finish();
        let told = project.model.last_asked_by("worker").results();
        let expected = "main\nfirst\n M a\n[exit code 0]";
        assert_eq!([&told[0], &told[2], &told[3]], [expected, expected, "one\n[exit code 0]"], "{before} {change}");
    }
}

#[test]
fn a_repository_outside_the_copy_can_be_read_and_never_changed() {
    let workspaces = [("linked", "git worktree add -q ../linked"), ("main/app", "true")];
    for ((workspace, setup), flag) in workspaces.into_iter().cartesian_product(["git", "unlock"]) {
        let Some((project, _home)) = project(&format!("{IN_A_COPY}\nworkspace: {workspace}\n")) else { return };
        as_user(&project, "mkdir -p main/app; cd main; git init -q; echo a > app/a; git add .; git commit -qm first");
        as_user(&project, &format!("cd main; {setup}"));
        assert_eq!(results(&project, [shell("git log --format=%s")]), ["first\n[exit code 0]"], "{workspace}");
        let (_, told) = approved(&project, with(flag, "git commit -qm second --allow-empty; git branch new"));
        assert!(told.contains("outside your private copy"), "{workspace} {flag}: {told}");
        assert_eq!(as_user(&project, "git -C main log --all --format=%s; git -C main branch --list new"), "first\n");
    }
}

const PULL_WITH_TOKEN: &str =
    "GIT_REFLOG_ACTION='pull https://me:made-up-0123456789@example.invalid/a.git' git commit -qm second --allow-empty";

#[test]
fn a_token_that_only_a_branchs_log_has_cannot_be_read() {
    let Some((project, _home)) = project("") else { return };
    as_user(&project, &format!("{FIRST_COMMIT}; git worktree add -qb side ~/side; cd ~/side; {PULL_WITH_TOKEN}"));
    as_user(&project, "git worktree remove ~/side");
    let told = results(&project, [with("read_only", "git reflog side | tr a-z A-Z")]).remove(0);
    assert!(!told.contains("MADE-UP") && told.contains("PULL HTTPS"), "{told}");
    let told = results(&project, [call("workspace__read_file", json!({ "path": ".git/logs/refs/heads/side" }))]);
    assert!(!told[0].contains("made-up") && told[0].contains("pull https"), "{told:?}");
}

#[test]
fn a_token_in_a_reftable_cannot_be_read() {
    let Some((project, _home)) = project("") else { return };
    // Git has had reftables since 2.45.
    if as_user(&project, "git init -q --ref-format=reftable 2>/dev/null && echo made || true").is_empty() {
        return;
    }
    as_user(&project, FIRST_COMMIT);
    let read = || results(&project, [with("read_only", "git reflog | tr a-z A-Z")]).remove(0);
    assert!(read().contains("FIRST"));
    as_user(&project, PULL_WITH_TOKEN);
    let told = read();
    assert!(!told.contains("MADE-UP") && told.contains("git reflog expire"), "{told}");
    // Following the advice must not cost the user a stash.
    let advice = told.split('`').nth(1).unwrap().replace("BRANCH", "$(git branch --show-current)");
    as_user(&project, &format!("git stash -q; {advice}"));
    assert_eq!(results(&project, [with("read_only", "git log --format=%s")]), ["second\nfirst\n[exit code 0]"]);
    assert_eq!(as_user(&project, "git stash list").lines().count(), 1);
}

#[test]
fn a_copy_does_not_see_what_the_user_does_in_git_later() {
    let with_branch =
        format!("{FIRST_COMMIT}; git checkout -qb side; git commit -qam side; git checkout -q -; echo 3 > a");
    let cases = [
        ("git init -q; echo one > a", "git add a; git commit -qm first"),
        (FIRST_COMMIT, "git stash -q; git stash apply -q; git tag v1; git branch later; git pack-refs --all"),
        (&with_branch, "git commit -qam third; git merge -q side || true"),
        (&with_branch, "git commit -qam third; git rebase -q side || true"),
        (WITH_SUBMODULE, "cd lib; git commit -qm second --allow-empty"),
    ];
    for (before, change) in cases {
        let Some((project, _home)) = project(IN_A_COPY) else { return };
        as_user(&project, before);
        let (pause, line) = (Pause::new(), "git status -uno; git for-each-ref; git stash list; git reflog");
        let calls = [shell(line), shell(&pause.command()), shell(line)];
        let run = project.spawn(&["run", &script(calls), "--on-ask", "deny"]);
        pause.meanwhile(|| _ = as_user(&project, change));
        run.finish();
        let told = project.model.last_asked_by("worker").results();
        assert!(told[0].contains("On branch"), "{change}: {told:?}");
        assert_eq!(told[0], told[2], "{change}");
    }
}
