//! The `coding` example on real Python, Node and Rust projects, with a scripted model and the real tests.

mod workers;

use std::process::Command;

use serde_json::json;

use crate::support::*;

/// `one` and `two` are files with a bug each: 0 in place of 1 and of 2. `test` passes only if both are fixed.
fn fix_two_bugs(files: &[(&str, &str)], setup: &str, [one, two]: [&str; 2], test: &str) {
    let run_with = |mechanism: &str| {
        let mut project = Project::new("agents: { lead: {} }");
        project.env.push(("FLIGHTDECK_COPY".into(), mechanism.into()));
        let rustup =
            std::env::var("RUSTUP_HOME").unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap()));
        project.env.push(("RUSTUP_HOME".into(), rustup));
        std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
        project.ok(&["init", "coding", "--model", "openai-compatible/scripted", "--base-url", &project.model.url]);
        let cluster = project.read("flightdeck.yaml").unwrap();
        project.write("flightdeck.yaml", &cluster.replace("# check: pytest -q", &format!("check: {}", json!(test))));
        for (name, content) in files {
            project.write(name, content);
        }
        let succeeds = |line: &str| {
            let mut bash = Command::new("bash");
            bash.current_dir(&project.dir)
                .envs(project.variables())
                .args(["-ec", line])
                .output()
                .unwrap()
                .status
                .success()
        };
        assert!(succeeds(&format!(
            "{setup}; git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm start"
        )));
        assert!(!succeeds(test));

        let run_tests = call("workspace__shell", json!({"command": format!("({test}) && echo ALL PASS")}));
        let coder = |path: &str, value: &str| {
            let edit = call("workspace__edit_file", json!({"path": path, "old_string": "0", "new_string": value}));
            delegate("coder", [edit, run_tests.clone(), "Fixed.".into()])
        };
        let steps =
            [json!([coder(one, "1"), coder(two, "2")]), delegate("reviewer", [run_tests.clone()]), "Done.".into()];
        project.exits(3, &["run", &script(steps)]);
        // Each coder has only its own fix, the reviewer has both, and the real workspace has neither.
        assert!(project.model.asked_by("coder").iter().all(|asked| !asked.results().concat().contains("ALL PASS")));
        let reviewed = project.model.last_asked_by("reviewer").results().concat();
        assert!(reviewed.contains("ALL PASS"), "{mechanism}: {reviewed}");
        assert!(!succeeds(test));

        let inbox = project.list("inbox");
        assert!(inbox.len() == 1 && inbox[0].to_string().contains("` passed"), "{inbox:?}");
        project.ok(&["approve", inbox[0]["id"].as_str().unwrap()]);
        project.ok(&["resume"]);
        assert!(succeeds(test));
    };
    run_with("overlay");
    run_with("portable");
    without_user_namespaces(|| run_with(""));
}

#[test]
fn python_with_an_editable_install() {
    let test = "import unittest\nfrom calc import one, two\n\nclass Values(unittest.TestCase):\n    def test(self):\n        self.assertEqual((one.VALUE, two.VALUE), (1, 2))\n";
    let files = [
        (".gitignore", ".venv/\n*.egg-info/\n"),
        (
            "pyproject.toml",
            "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\
             [project]\nname = 'calc'\nversion = '1'\nscripts = { calc-test = 'calc:main' }\n",
        ),
        ("src/calc/__init__.py", "import unittest\n\ndef main():\n    unittest.main('test_values')\n"),
        ("src/calc/one.py", "VALUE = 0\n"),
        ("src/calc/two.py", "VALUE = 0\n"),
        ("test_values.py", test),
    ];
    let wheels = concat!(env!("CARGO_MANIFEST_DIR"), "/target/interop/wheels");
    let setup = format!("python3 -m venv .venv; .venv/bin/pip install -q --no-index --find-links '{wheels}' -e .");
    // The installed script names its Python by an absolute path, as the install names the code.
    let test = "PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=. .venv/bin/calc-test -q";
    fix_two_bugs(&files, &setup, ["src/calc/one.py", "src/calc/two.py"], test);
}

#[test]
fn node_with_a_linked_package() {
    let files = [
        (".gitignore", "node_modules/\n"),
        ("calc/one.js", "module.exports = 0;\n"),
        ("calc/two.js", "module.exports = 0;\n"),
        ("values.test.js", "require('node:assert').deepEqual([require('calc/one'), require('calc/two')], [1, 2]);\n"),
    ];
    let setup = "mkdir node_modules; ln -s $PWD/calc node_modules/calc";
    fix_two_bugs(&files, setup, ["calc/one.js", "calc/two.js"], "node --test");
}

#[test]
fn rust_with_a_build_cache() {
    let files = [
        (".gitignore", "target/\n"),
        ("Cargo.toml", "[package]\nname = \"calc\"\nedition = \"2021\"\n[lib]\ndoctest = false\n"),
        ("src/one.rs", "pub const VALUE: u8 = 0;\n"),
        ("src/two.rs", "pub const VALUE: u8 = 0;\n"),
        (
            "src/lib.rs",
            "pub mod one;\npub mod two;\n#[test]\nfn values() { assert_eq!((one::VALUE, two::VALUE), (1, 2)); }\n",
        ),
    ];
    fix_two_bugs(&files, "cargo generate-lockfile --offline", ["src/one.rs", "src/two.rs"], "cargo test --offline -q");
}
