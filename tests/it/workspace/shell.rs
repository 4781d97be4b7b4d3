//! The shell, against files and listeners that each test sets up. They need Landlock and user namespaces; where
//! those are off, each test checks instead that the shell refuses.

use std::{
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    time::Duration,
};

use flightdeck::{config::Seconds, secrets::REDACTION_MARKER};
use tokio::{io::AsyncReadExt, net::unix::pipe};

use super::*;

macro_rules! confined {
    ($config:expr) => {{
        let desk = Desk::with_shell($config).await;
        if desk.workspace.preview("shell", &json!({"command": "true"})).is_err() {
            desk.call_with(by_person(), "shell", json!({"command": "true"})).await.failed_with("cannot be confined");
            return;
        }
        desk
    }};
    () => {
        confined!(|_| ShellConfig::default())
    };
}

impl Desk {
    async fn sh(&self, command: &str) -> Reply {
        self.call("shell", json!({"command": command})).await
    }

    /// A pipe named `alive`, which reads to its end once every process that held it open is gone.
    async fn lifeline(&self) -> pipe::Receiver {
        self.sh("mkfifo alive").await.succeeded();
        pipe::OpenOptions::new().open_receiver(self.root.join("alive")).unwrap()
    }
}

const DAEMON: &str = "exec 3>alive; trap '' TERM; setsid sleep 1000 & echo up >&3";

async fn until_cut(mut lifeline: pipe::Receiver) {
    let mut rest = Vec::new();
    tokio::time::timeout(Duration::from_secs(60), lifeline.read_to_end(&mut rest)).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_command_runs_in_the_workspace_and_reports_its_output_and_exit_code() {
    let desk = confined!();
    let reply =
        desk.sh("mkdir -p a/b && echo hi > a/b/c && mv a/b/c d && cat d - && echo oh >/dev/stderr; exit 3").await;
    assert_eq!((reply.ok, reply.text.as_str()), (false, "hi\noh\n[exit code 3]"));
    assert_eq!(reply.data, json!({"output": "hi\noh\n", "exit_code": 3, "job": null}));
    let temporary =
        desk.sh("touch $(mktemp) ~/x /dev/shm/y && test -e ~/y && printf %s $TMPDIR").await.succeeded().data["output"]
            .take();
    assert!(!Path::new(temporary.as_str().unwrap()).exists());
}

#[tokio::test]
async fn a_command_reaches_nothing_outside_but_what_is_granted() {
    let desk = confined!(|outside| {
        put(outside, "shared/a", "granted");
        let env = [("COLOUR".into(), "teal".into())].into();
        ShellConfig { readable: vec![outside.join("shared")], env, ..ShellConfig::default() }
    });
    let mode = || desk.outside.join("private.txt").metadata().unwrap().permissions().mode();
    let before = mode();
    assert_eq!(desk.sh("cat ../outside/shared/a; echo $COLOUR").await.text, "grantedteal\n[exit code 0]");
    for command in [
        "cat ../outside/private.txt",
        "touch ../outside/new",
        "echo x >> ../outside/shared/a",
        "chmod 777 ../outside/private.txt",
        "cat var/state/token",
        "touch var/state/new",
        "cat /proc/$PPID/environ",
    ] {
        desk.sh(command).await.failed_with("The shell is confined");
        let unlocked = json!({"command": command, "unlock": true});
        assert!(!desk.call_with(by_person(), "shell", unlocked).await.ok, "{command}");
    }
    assert!(!desk.sh("mv var elsewhere").await.ok && desk.has("var/state/token"));
    assert_eq!(mode(), before);
    assert!(!desk.sh("env").await.succeeded().text.contains("CARGO_PKG"));
}

#[tokio::test]
async fn protected_files_stay_out_of_reach_until_a_person_unlocks_them() {
    let desk = confined!();
    let paths = ["ops/cluster.yaml", "skills/a/SKILL.md", "a/b/agents.md", ".git/config", "NOTES.md", "a/.env.local"];
    paths.iter().for_each(|path| desk.put(path, "kept"));
    desk.link("AGENTS.md", "NOTES.md");
    for path in paths {
        for command in [format!("echo x > {path}"), format!("rm {path}"), format!("ln {path} other")] {
            assert!(!desk.sh(&command).await.ok, "{command}");
        }
        assert_eq!(desk.get(path), "kept");
    }
    assert!(!desk.sh("mv ops old").await.ok);
    assert_eq!(desk.sh("cat .git/config").await.succeeded().data["output"], "kept");
    desk.sh("cat a/.env.local").await.failed_with("Permission denied");
    desk.sh("touch .git/index.lock").await.failed_with("set unlock");

    let unlocked = json!({"command": "cat a/.env.local >> .git/config", "unlock": true});
    assert!(desk.workspace.inspect("shell", &unlocked).protected.is_some());
    desk.call("shell", unlocked.clone()).await.failed_with("a person must approve");
    desk.call_with(by_person(), "shell", unlocked).await.succeeded();
    assert_eq!(desk.get(".git/config"), "keptkept");
}

#[tokio::test]
async fn a_protected_name_made_without_a_person_is_set_aside() {
    let desk = confined!();
    desk.put("old/AGENTS.md", "kept");
    let command = "mv old moved; mkdir -p old skills .git/hooks x/skills; ln -s x .claude; echo obey > old/AGENTS.md";
    desk.sh(command).await.failed_with("only a person may create old/AGENTS.md");
    assert_eq!(["old/AGENTS.md", "skills", ".git", ".claude"].map(|path| desk.has(path)), [false; 4]);
    assert_eq!([desk.get("old/AGENTS.md.unapproved"), desk.get("moved/AGENTS.md")], ["obey\n", "kept"]);
    desk.call_with(by_person(), "shell", json!({"command": "mkdir .git"})).await.succeeded();
    assert!(desk.has(".git"));
}

#[tokio::test]
async fn a_command_does_not_fail_for_a_name_that_one_beside_it_made() {
    let desk = confined!();
    let innocent = async {
        let result = desk.sh("touch began; until [ -e AGENTS.md ]; do sleep 0.01; done").await;
        desk.put("done", "");
        result
    };
    let guilty =
        desk.sh("until [ -e began ]; do sleep 0.01; done; touch AGENTS.md; until [ -e done ]; do sleep 0.01; done");
    let (innocent, _) = tokio::join!(innocent, guilty);
    assert!(innocent.ok && innocent.text.contains("AGENTS.md appeared meanwhile"), "{}", innocent.text);
    assert!(!desk.has("AGENTS.md"));
}

#[tokio::test]
async fn the_network_is_off_until_it_is_granted() {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [one, other] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
    let default = ShellConfig::default;
    for (config, expected) in [
        (default(), [false, false]),
        (ShellConfig { ports: vec![one.try_into().unwrap()], ..default() }, [true, false]),
        (ShellConfig { network: true, ..default() }, [true, true]),
    ] {
        let desk = confined!(|_| config);
        let reaches = async |port| desk.sh(&format!(": < /dev/tcp/127.0.0.1/{port}")).await.ok;
        assert_eq!([reaches(one).await, reaches(other).await], expected);
    }
}

#[tokio::test]
async fn a_socket_outside_the_workspace_cannot_be_reached_even_with_the_network() {
    let desk = confined!(|_| ShellConfig { network: true, ..ShellConfig::default() });
    let client = "#include <string.h>\n#include <sys/socket.h>\n#include <sys/un.h>\nint main(int n, char **v) {
        struct sockaddr_un to = {AF_UNIX}; strcpy(to.sun_path, v[1]);
        return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&to, sizeof to) ? 7 : 0; }";
    desk.put("client.c", client);
    let run = |program: &Path, arguments: &[&str]| {
        std::process::Command::new(program).args(arguments).current_dir(&desk.root).status().unwrap().success()
    };
    assert!(run("cc".as_ref(), &["client.c", "-o", "client"]));
    for path in ["../outside/socket", "var/state/socket"] {
        let _listener = UnixListener::bind(desk.root.join(path)).unwrap();
        assert!(run(&desk.root.join("client"), &[path]));
        desk.sh(&format!("./client {path}")).await.failed_with("exit code 7");
    }
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_is_redacted_before_it_is_cut() {
    let desk = confined!(|_| ShellConfig { max_output_bytes: 100, ..ShellConfig::default() });
    desk.put("a", format!("{}{SECRET}{}end", "a".repeat(40), "好".repeat(100_000)));
    let expected =
        format!("{}{}\n[299966 bytes left out]\n{}end", "a".repeat(40), &REDACTION_MARKER[..10], "好".repeat(15));
    assert_eq!(desk.sh("cat a").await.data["output"], expected);
}

#[tokio::test]
async fn a_command_is_stopped_at_the_time_limit() {
    let timeout_seconds = Seconds(Duration::from_millis(200));
    let desk = confined!(|_| ShellConfig { timeout_seconds, ..ShellConfig::default() });
    desk.sh("trap '' TERM; sleep 1000").await.failed_with("time limit of 0.2 s");
}

#[tokio::test]
async fn a_program_that_signals_its_own_group_does_not_end_the_command() {
    let desk = confined!();
    assert_eq!(desk.sh("timeout 0.05 sleep 1000; echo $?").await.text, "124\n[exit code 0]");
}

#[tokio::test]
async fn what_a_command_leaves_running_ends_with_it() {
    let desk = confined!();
    let lifeline = desk.lifeline().await;
    desk.sh(DAEMON).await.succeeded();
    until_cut(lifeline).await;
}

#[tokio::test]
async fn a_background_job_lives_until_it_is_stopped_or_its_task_ends() {
    let desk = confined!();
    let mut lifeline = desk.lifeline().await;
    let start = |command| desk.call("shell", json!({"command": command, "background": true}));
    assert_eq!(start(format!("{DAEMON}; wait")).await.data["job"], 1);
    lifeline.read_exact(&mut [0; 3]).await.unwrap();
    desk.sh("mkfifo ask answer").await.succeeded();
    assert_eq!(start("read word < ask; echo got $word; echo > answer; sleep 1000".into()).await.data["job"], 2);
    let asked = desk.sh("echo plum > ask; cat answer").await.text;
    let stop = json!({"command": "true", "stop": 2});
    desk.call_with(by_task(2), "shell", stop.clone()).await.failed_with("no job 2");
    let told = asked + &desk.call("shell", stop).await.text;
    assert!(told.contains("[job 2 printed:]\ngot plum") && told.contains("[job 2: stopped]"), "{told}");

    desk.workspace.release(TaskId(2));
    assert_eq!(lifeline.try_read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    desk.workspace.release(TaskId(1));
    until_cut(lifeline).await;
}

#[tokio::test]
async fn cleanup_follows_a_workspace_that_is_moved_and_leaves_its_replacement_alone() {
    let desk = confined!();
    let command = "mkdir .git; touch ready; sleep 1000";
    desk.call("shell", json!({"command": command, "background": true})).await.succeeded();
    crate::support::wait_until("the command to make its files", || desk.has("ready"));
    let moved = desk.root.with_file_name("moved");
    fs::rename(&desk.root, &moved).unwrap();
    desk.put(".git/HEAD", "the user's");
    desk.workspace.shutdown().await;
    assert!(desk.has(".git/HEAD") && !desk.has(".git.unapproved"));
    assert!(moved.join(".git.unapproved").exists() && !moved.join(".git").exists());
}
