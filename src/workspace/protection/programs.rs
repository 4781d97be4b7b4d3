//! The code in the workspace that Flightdeck runs outside the sandbox: that of servers, and of the operator's editor.
//!
//! It is found from the command line, and from the imports that scripts spell out.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use crate::{
    config::{Cluster, ServerConfig, UNAPPROVED},
    sandbox::{join_path, passes_through, path_folders},
    workspace::{
        Workspace,
        files::{
            children,
            root::{fold_case, real_path, resolve_links},
        },
    },
};

const MAX_SCANNED_FILES: usize = 2000;
const MAX_SCANNED_BYTES: u64 = 1 << 20;
const JAVASCRIPT: &[&str] = &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];
const OTHER_CODE: &[&str] = &["py", "pyz", "sh", "bash", "zsh", "rb", "pl", "php", "lua", "r", "exs", "jar", "dll"];
const NODE_TOOLS: &[&str] = &["npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno"];
const NODE_FILES: &[&str] =
    &["node_modules", "package.json", "tsconfig.json", "deno.json", "bunfig.toml", ".yarnrc.yml", ".yarn", ".pnp.cjs"];
const PYTHON_TOOLS: &[&str] = &["uv", "poetry", "pdm", "pipenv", "hatch"];
const PYTHON_FILES: &[&str] =
    &[".venv", "pyproject.toml", "setup.py", "uv.toml", "uv.lock", "poetry.lock", "Pipfile", ".python-version"];
/// These build and run whatever their folder holds.
const BUILD_TOOLS: &[&str] = &["cargo", "go", "make", "just", "dotnet", "mvn", "gradle", "mix"];
const INTERPRETERS: &[&str] = &["python", "node", "tsx", "ts-node", "sh", "bash", "zsh", "ruby", "perl", "php"];
const FOLDER_OPTIONS: &[&str] = &["--directory", "--project", "--prefix", "--cwd", "-C"];
const CODE_OPTIONS: &[&str] = &["--config", "--env-file", "--require", "--import", "--from", "--with-editable", "-cp"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProgramPaths {
    /// Files and whole folders. They need not exist.
    pub paths: BTreeSet<PathBuf>,
    /// Folders that Python imports from. Any module there can take the place of one from its standard library.
    pub module_folders: BTreeSet<PathBuf>,
}

impl ProgramPaths {
    pub fn from_cluster(cluster: &Cluster) -> Self {
        let mut search = ProgramSearch::new(&cluster.workspace);
        for server in cluster.servers.values().filter(|server| !server.command.is_empty()) {
            search.server(server);
        }
        // The console leaves the workspace out of the editor's `PATH`, so only paths matter.
        search.path.clear();
        let here = std::env::current_dir().unwrap_or_default();
        for editor in ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok()) {
            search.command_line(&shlex::split(&editor).unwrap_or_default(), &here);
        }
        // The console starts this program again to carry on in the background.
        if let Ok(own) = std::env::current_exe() {
            search.protect(&own);
        }
        search.found
    }

    /// Whether Python could load the entry from one of the module folders.
    pub fn is_module(&self, entry: &Path, is_link: bool) -> bool {
        if self.module_folders.is_empty() {
            return false;
        }
        let name = fold_case(entry.file_name().unwrap_or_default());
        let is_code = [".py", ".pyc", ".so"].iter().any(|ending| name.ends_with(ending));
        let is_under = |levels| entry.ancestors().nth(levels).is_some_and(|it| self.module_folders.contains(it));
        let is_linked_package = || is_link && !name.contains('.') && entry.join("__init__.py").exists();
        (is_under(1) && (is_code || name == "__pycache__" || is_linked_package()))
            || (is_under(2) && is_code && name.starts_with("__init__."))
    }

    /// The files and folders that are there now.
    fn existing(&self) -> Vec<PathBuf> {
        let mut all: Vec<_> = self.paths.iter().cloned().collect();
        for entry in self.module_folders.iter().flat_map(|folder| children(folder)) {
            all.extend(children(&entry).filter(|inner| self.is_module(inner, false)));
            all.extend(self.is_module(&entry, entry.is_symlink()).then_some(entry));
        }
        all.retain(|path| path.symlink_metadata().is_ok());
        all
    }
}

impl Workspace {
    /// The variables that a server must start with. An error says why it must not start now.
    pub fn check_server(&self, server: &ServerConfig) -> Result<Vec<(&'static str, OsString)>, String> {
        let mut search = ProgramSearch::new(&self.root.path);
        search.server(server);
        let ProgramSearch { root, mut path, used_path, found: programs, .. } = search;
        // A folder of the workspace stays on `PATH` only if the server's program is in it, and then it is protected.
        path.retain(|folder| !passes_through(folder, root) || used_path.contains(folder));
        if let Some(file) = self.unapproved(programs.existing().iter().map(PathBuf::as_path)) {
            return Err(format!("{} is not run: {UNAPPROVED}", file.display()));
        }
        let mut variables = vec![("PATH", join_path(path))];
        if !programs.module_folders.is_empty() {
            // A cache that the server made while a command runs would look like the command's.
            variables.push(("PYTHONDONTWRITEBYTECODE", "1".into()));
        }
        Ok(variables)
    }
}

struct ProgramSearch<'a> {
    root: &'a Path,
    path: Vec<PathBuf>,
    /// The folders of `path` in which a program was found.
    used_path: Vec<PathBuf>,
    /// Where Python looks for the modules that are imported.
    import_folders: Vec<PathBuf>,
    scanned: BTreeSet<PathBuf>,
    found: ProgramPaths,
}

impl<'a> ProgramSearch<'a> {
    fn new(root: &'a Path) -> Self {
        let (scanned, found) = Default::default();
        Self { root, path: Vec::new(), used_path: Vec::new(), import_folders: Vec::new(), scanned, found }
    }

    fn server(&mut self, server: &ServerConfig) {
        let cwd = std::path::absolute(Path::new(".").join(&server.cwd)).unwrap_or_default();
        let listed = |name: &str| Vec::from_iter(server.env.get(name).into_iter().flat_map(std::env::split_paths));
        let path = if server.env.contains_key("PATH") { listed("PATH") } else { path_folders() };
        self.path = path.iter().map(|folder| cwd.join(folder)).collect();
        self.import_folders.clear();
        self.scanned.clear();
        for folder in listed("PYTHONPATH") {
            self.python_folder(&cwd.join(folder));
        }
        for folder in listed("NODE_PATH") {
            self.protect(&cwd.join(folder));
        }
        let words: Vec<_> = [&server.command].into_iter().chain(&server.args).cloned().collect();
        self.command_line(&words, &cwd);
    }

    fn command_line(&mut self, words: &[String], cwd: &Path) {
        let mut cwd = cwd.to_owned();
        let words = Vec::from_iter(words.iter().flat_map(|word| match word.split_once('=') {
            Some((option, value)) if option.starts_with("--") => vec![option, value],
            _ => vec![word.as_str()],
        }));
        let (mut expects_program, mut expects_script) = (true, false);
        for (index, word) in words.iter().copied().enumerate() {
            let before = if index == 0 { "" } else { words[index - 1] };
            if FOLDER_OPTIONS.contains(&before) || before == "cd" {
                cwd = cwd.join(word);
                self.project(&words[..index], &cwd);
                expects_program = before == "cd";
            } else if before == "-m" {
                self.python_folder(&cwd);
                self.python_module(word);
                expects_script = false;
            } else if expects_script && ["-c", "-lc", "-ec", "-e"].contains(&before) {
                if words[..index].iter().any(|word| tool_name(word) == "python") {
                    self.python_folder(&cwd);
                    self.python_imports(word);
                } else {
                    self.javascript_imports(word, &cwd);
                    self.shell_text(word, &cwd);
                }
                expects_script = false;
            } else if CODE_OPTIONS.contains(&before) {
                if word.contains(['.', '/']) {
                    self.protect(&cwd.join(word));
                }
            } else if word.starts_with('-') || word.contains('=') {
                continue;
            } else if expects_program && !is_code(Path::new(word)) {
                self.program(word, &cwd);
                if !words.iter().any(|word| FOLDER_OPTIONS.contains(word)) {
                    self.project(&[word], &cwd);
                }
                let tool = tool_name(word);
                expects_program = ["env", "exec", "nohup", "uv", "poetry", "pdm", "npx", "run"].contains(&tool);
                expects_script = INTERPRETERS.contains(&tool);
            } else if expects_script || is_code(Path::new(word)) {
                self.script(&cwd.join(word));
                expects_program = false;
                expects_script = false;
            }
        }
    }

    /// Keeps `cd` in effect for the commands after it.
    fn shell_text(&mut self, text: &str, cwd: &Path) {
        let mut cwd = cwd.to_owned();
        for command in text.split(['\n', ';', '&', '|']) {
            let mut words = shlex::split(command).unwrap_or_default();
            words.retain(|word| !word.contains('$'));
            match words.as_slice() {
                [cd, folder] if cd == "cd" => cwd = cwd.join(folder),
                [source, file] if source == "." || source == "source" => self.script(&cwd.join(file)),
                _ => self.command_line(&words, &cwd),
            }
        }
    }

    /// What the package managers and build tools among `words` load from `folder`.
    fn project(&mut self, words: &[&str], folder: &Path) {
        for tool in words.iter().map(|word| tool_name(word)) {
            if BUILD_TOOLS.contains(&tool) {
                self.protect(folder);
            } else if NODE_TOOLS.contains(&tool) {
                self.in_each_folder_above(folder, NODE_FILES);
                let manifest = self.read_once(&folder.join("package.json")).unwrap_or_default();
                let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap_or_default();
                let scripts = manifest["scripts"].as_object().filter(|_| !tool.ends_with('x'));
                for script in scripts.into_iter().flat_map(|scripts| scripts.values()) {
                    self.shell_text(script.as_str().unwrap_or_default(), folder);
                }
            } else if PYTHON_TOOLS.contains(&tool) {
                self.in_each_folder_above(folder, PYTHON_FILES);
                // An entry point, such as `serve = "pkg.main:run"`, names a module of the project.
                static ENTRY_POINT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"=\s*["']([\w.]+):[\w.]+["']"#));
                let manifest = self.read_once(&folder.join("pyproject.toml")).unwrap_or_default();
                self.import_folders.extend([folder.to_owned(), folder.join("src")]);
                for entry_point in ENTRY_POINT.captures_iter(&manifest) {
                    self.python_module(&entry_point[1]);
                }
            }
        }
    }

    fn program(&mut self, name: &str, cwd: &Path) {
        if name.contains('/') {
            return self.executable(&cwd.join(name));
        }
        for folder in self.path.clone() {
            let file = folder.join(name);
            if file.is_file() {
                if passes_through(&folder, self.root) {
                    self.protect(&folder);
                    self.used_path.push(folder);
                }
                return self.executable(&file);
            }
            // A program that is put here later would be found first.
            self.protect(&file);
        }
    }

    fn executable(&mut self, file: &Path) {
        self.protect(file);
        // A virtual environment's Python runs code from its packages at every start.
        if let Some(environment) = file.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").exists()) {
            self.protect(environment);
        } else if self.inside(file).is_some() {
            self.script(file);
        }
    }

    /// A script may load anything beside it, so its folder is protected with it, unless that is the whole workspace.
    fn script(&mut self, file: &Path) {
        self.protect(file);
        let Some(file) = self.inside(file) else { return };
        let folder = file.parent().unwrap_or(&file).to_owned();
        if file.is_dir() {
            return self.in_each_folder_above(&file, NODE_FILES);
        }
        if folder != self.root {
            self.protect(&folder);
        }
        let text = self.read_once(&file).unwrap_or_default();
        let interpreter = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
        let extension = extension(&file);
        if extension == "py" || interpreter.contains("python") {
            self.python_folder(&folder);
            self.python_imports(&text);
        } else if JAVASCRIPT.contains(&extension.as_str()) || interpreter.contains("node") {
            self.in_each_folder_above(&folder, NODE_FILES);
            self.javascript_imports(&text, &folder);
        } else if extension.ends_with("sh") || interpreter.contains("sh") {
            self.shell_text(&text, self.root);
        }
        if let Some(line) = interpreter.strip_prefix("#!") {
            self.shell_text(line, self.root);
        }
    }

    fn python_folder(&mut self, folder: &Path) {
        if let Some(folder) = self.inside(folder).filter(|folder| !self.import_folders.contains(folder)) {
            self.import_folders.push(folder);
        }
        self.found.module_folders.extend(self.inside(folder));
    }

    fn python_imports(&mut self, text: &str) {
        static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+import|import[ \t]+([\w., \t]+))")
        });
        for import in IMPORT.captures_iter(text) {
            for module in import.iter().skip(1).flatten().flat_map(|names| names.as_str().split(',')) {
                self.python_module(module.split_whitespace().next().unwrap_or_default());
            }
        }
    }

    fn python_module(&mut self, module: &str) {
        let Some(name) = module.split('.').next().filter(|name| !name.is_empty()) else { return };
        for folder in self.import_folders.clone() {
            for path in [folder.join(name), folder.join(format!("{name}.py"))] {
                if !self.protect(&path) || !path.exists() || !self.scanned.insert(path.join("*")) {
                    continue;
                }
                let files = ignore::WalkBuilder::new(&path).standard_filters(false).build().flatten();
                for file in files.filter(|file| extension(file.path()) == "py") {
                    let text = self.read_once(file.path()).unwrap_or_default();
                    self.python_imports(&text);
                }
            }
        }
    }

    fn javascript_imports(&mut self, text: &str, folder: &Path) {
        static IMPORT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"\b(?:from|import|require)\s*\(?\s*["'`](\.\.?/[^"'`\n]*)["'`]"#));
        for import in IMPORT.captures_iter(text) {
            // The extension may be left out, and TypeScript's own files are imported as `.js`.
            let path = folder.join(&import[1]);
            let stem = if JAVASCRIPT.contains(&extension(&path).as_str()) { path.with_extension("") } else { path };
            let mut files = vec![stem.clone()];
            for ending in JAVASCRIPT.iter().chain(&["json", "node"]) {
                files.extend([stem.with_added_extension(ending), stem.join("index").with_extension(ending)]);
            }
            for file in files {
                if file.is_file() {
                    self.script(&file);
                } else if folder == self.root && self.inside(&file).is_some_and(|file| file != self.root) {
                    self.protect(&file);
                }
            }
        }
    }

    fn in_each_folder_above(&mut self, folder: &Path, names: &[&str]) {
        let Some(folder) = self.inside(folder) else { return };
        for above in folder.ancestors() {
            for name in names {
                self.protect(&above.join(name));
            }
        }
    }

    /// Where `path` really leads, if that is in the workspace.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        real_path(path).ok().filter(|real| real.starts_with(self.root))
    }

    /// Protects `path` and the links on the way to it. False if none of that is in the workspace.
    fn protect(&mut self, path: &Path) -> bool {
        let mut spellings = Vec::new();
        let target = resolve_links(path, true, &mut spellings);
        spellings.extend(target);
        spellings.retain(|path| path.starts_with(self.root));
        let is_inside = !spellings.is_empty();
        self.found.paths.extend(spellings);
        is_inside
    }

    /// The text of a file in the workspace, the first time that it is asked for.
    fn read_once(&mut self, file: &Path) -> Option<String> {
        let file = self.inside(file)?;
        let is_small = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_SCANNED_BYTES);
        if !is_small || self.scanned.len() >= MAX_SCANNED_FILES || !self.scanned.insert(file.clone()) {
            return None;
        }
        Some(String::from_utf8_lossy(&fs::read(file).ok()?).trim_start_matches('\u{feff}').into())
    }
}

#[allow(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

fn extension(path: &Path) -> String {
    fold_case(path.extension().unwrap_or_default())
}

fn is_code(path: &Path) -> bool {
    JAVASCRIPT.iter().chain(OTHER_CODE).any(|ending| *ending == extension(path))
}

/// `python` for `/usr/bin/python3.12`.
fn tool_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}
