//! A folder with a cluster file, and the real binary run on it.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Asked, ScriptedModel, call, fleet::Backstage, wait_for};

pub const BINARY: &str = env!("CARGO_BIN_EXE_flightdeck");

/// A lead over two workers that can delegate too, with the bundled server and the test server.
pub const TEAM: &str = "
mcp_servers:
  test: { command: $SERVER }
agents:
  lead: { description: Splits the work., subagents: [worker, other] }
  worker: { description: Does the work., mcp_servers: [test, workspace], subagents: [worker, other] }
  other: { description: Also works., mcp_servers: [test, workspace] }
";

/// The real MCP server in `examples/`, which `cargo test` builds.
pub fn test_server() -> PathBuf {
    Path::new(BINARY).with_file_name("examples/test_server")
}

pub struct Project {
    pub model: ScriptedModel,
    /// Holds the cluster file, and is the workspace.
    pub dir: PathBuf,
    pub state: PathBuf,
    pub env: Vec<(String, String)>,
    backstage: Option<Backstage>,
    root: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background, which is killed if the test ends first.
pub struct Running {
    child: Child,
    output: [PathBuf; 2],
}

impl Project {
    /// Its agents follow the scripts in their prompts.
    pub fn new(cluster: &str) -> Self {
        Self::with_model(cluster, Asked::scripted)
    }

    pub fn with_model(cluster: &str, reply: impl Fn(&Asked) -> Value + Send + Sync + 'static) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [dir, state] = ["project", "state"].map(|name| root.path().canonicalize().unwrap().join(name));
        let (model, backstage) = (ScriptedModel::start(reply), Backstage::if_asked_for());
        let project = Self { model, dir, state, env: Vec::new(), backstage, root };
        project.configure(cluster);
        project
    }

    /// Writes the cluster file. `$MODEL` is the scripted model's URL and `$SERVER` the test server; `models` may be left out.
    pub fn configure(&self, cluster: &str) {
        let models = "\nmodels:\n  default: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\" }\n";
        let fleet = self.backstage.as_ref().map(|backstage| backstage.fleet(cluster)).unwrap_or_default();
        let whole = format!("{cluster}{fleet}{}", if cluster.contains("models:") { "" } else { models });
        self.write(
            "flightdeck.yaml",
            &whole.replace("$MODEL", &self.model.url).replace("$SERVER", &json!(test_server()).to_string()),
        );
    }

    pub fn path(&self, file: &str) -> String {
        self.dir.join(file).to_str().unwrap().into()
    }

    pub fn write(&self, file: &str, content: &str) {
        let path = self.dir.join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.dir.join(file)).ok()
    }

    /// A call of the test server's counting write.
    pub fn append(&self, line: &str) -> Value {
        call("test__append", json!({"path": self.path("log"), "line": line}))
    }

    /// What has been appended.
    pub fn lines(&self) -> Vec<String> {
        self.read("log").unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// The environment that keeps a command inside the project.
    pub fn variables(&self) -> Vec<(String, String)> {
        let home = self.root.path().join("home").to_str().unwrap().to_owned();
        let own = [
            ("HOME", home.as_str()),
            ("XDG_DATA_HOME", ""),
            ("XDG_CONFIG_HOME", ""),
            ("USER", "tester"),
            ("NO_PROXY", "127.0.0.1"),
            ("FLIGHTDECK_TRUST", "1"),
            // Each of these has a default address, where a real server may be listening.
            ("MODEL_URL", self.model.url.as_str()),
            ("OLLAMA_HOST", self.model.url.as_str()),
            ("LLAMA_SERVER_URL", self.model.url.as_str()),
            ("VLLM_URL", self.model.url.as_str()),
            ("LMSTUDIO_URL", self.model.url.as_str()),
        ];
        own.into_iter().map(|(name, value)| (name.into(), value.into())).chain(self.env.clone()).collect()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .current_dir(&self.dir)
            .envs(self.variables())
            .stdin(Stdio::null())
            .arg("--state-dir")
            .arg(&self.state)
            .args(args);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        self.spawn_command(self.command(args))
    }

    pub fn spawn_command(&self, command: Command) -> Running {
        self.backstage.iter().for_each(|backstage| backstage.prepare_for(&command, self));
        self.launch(command)
    }

    pub(super) fn launch(&self, mut command: Command) -> Running {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let output = ["out", "err"].map(|stream| self.root.path().join(format!("{number}.{stream}")));
        let [stdout, stderr] = output.each_ref().map(|path| File::create(path).unwrap());
        Running { child: command.stdout(stdout).stderr(stderr).spawn().unwrap(), output }
    }

    #[track_caller]
    pub fn exits(&self, code: i32, args: &[&str]) -> Ran {
        self.spawn(args).exits(code)
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Ran {
        self.exits(0, args)
    }

    /// A listing, such as `tasks`.
    #[track_caller]
    pub fn list(&self, what: &str) -> Vec<Value> {
        serde_json::from_str(&self.ok(&[what, "--json"]).stdout).unwrap()
    }

    /// One field of each row of a listing, as text.
    #[track_caller]
    pub fn column(&self, what: &str, field: &str) -> Vec<String> {
        self.list(what)
            .iter()
            .map(|row| row[field].as_str().map_or_else(|| row[field].to_string(), str::to_owned))
            .collect()
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> Value {
        self.list("tasks").into_iter().find(|task| task["id"] == id).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_task(&self, id: &str, field: &str, value: impl Into<Value>) {
        let value = value.into();
        super::wait_until(&format!("{field} of {id} to be {value}"), || self.task(id)[field] == value);
    }

    #[track_caller]
    pub fn await_inbox(&self, items: usize) -> Vec<Value> {
        wait_for(&format!("{items} item(s) in the inbox"), || {
            Some(self.list("inbox")).filter(|inbox| inbox.len() == items)
        })
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// On either stream.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected `{text}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

#[allow(dead_code, reason = "each test binary and benchmark uses a part")]
impl Running {
    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.child)
    }

    /// Waits for `serve` to say where it listens.
    #[track_caller]
    pub fn url(&mut self) -> String {
        wait_for("the listener's address", || {
            let ended = self.has_ended();
            let [stdout, stderr] = self.output.each_ref().map(|path| std::fs::read_to_string(path).unwrap());
            assert!(!ended, "it has ended:\n{stdout}\n{stderr}");
            Some(stdout.strip_prefix("Listening on ")?.split_once('\n')?.0.to_owned())
        })
    }

    /// Both streams, so far.
    pub fn output(&self) -> String {
        self.output.iter().map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned()).collect()
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        let _shown_on_failure = scopeguard::guard_on_unwind((), |()| eprintln!("{}", self.output()));
        super::wait_until(&format!("`{text}` in the output"), || self.output().contains(text));
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    /// Of its threads that are alive, on Linux.
    pub fn cpu(&self) -> std::time::Duration {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        let nanoseconds = |stat: String| stat.split(' ').next()?.parse::<u64>().ok();
        let each =
            threads.filter_map(|thread| nanoseconds(std::fs::read_to_string(thread.path().join("schedstat")).ok()?));
        std::time::Duration::from_nanos(each.sum())
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Ran {
        let began = std::time::Instant::now();
        while !self.has_ended() && began.elapsed().as_secs() < 120 {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let [stdout, stderr] =
            self.output.each_ref().map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned());
        Ran { code: self.child.try_wait().unwrap().and_then(|status| status.code()), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        let ran = self.finish();
        assert_eq!(ran.code, Some(code), "\n{}\n{}", ran.stdout, ran.stderr);
        ran
    }

    /// `kill -9`.
    pub fn kill(self) {
        drop(self);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
