"""Runs real external agents under Flightdeck, against a scripted model.

    python3 -B scenario.py target/debug/flightdeck claude codex gemini opencode qwen claude-with-our-tools

`tests/interop/run` installs the first two. For the others, run
`npm install --prefix target/interop/acp-agents --ignore-scripts`.
Each runs in a network namespace of its own, with an empty home folder, a clean environment and a dummy key.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from scripted_model import Action, Json, ScriptedModel, offered_tools

PACKAGES = Path(__file__).resolve().parents[3] / "target/interop/acp-agents/node_modules"
INSIDE = "--inside"
SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41


class Project:
    def __init__(self, binary: str, agent: str, root: Path) -> None:
        self.binary, self.agent, self.model = binary, agent, ScriptedModel()
        self.home, self.folder = root / "home", root / "project"
        self.home.mkdir()
        self.folder.mkdir()
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"], "FLIGHTDECK_TRUST": "1"}
        self.script = self.model.actions["coder"]

    def configure(self, more: Json) -> None:
        url, acp = self.model.url, {"preset": self.agent, **more}
        if self.agent == "claude":
            self.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy-key"}
        elif self.agent == "codex":
            self.env |= {"OPENAI_API_KEY": "dummy-key"}
            (self.home / ".codex").mkdir()
            (self.home / ".codex/config.toml").write_text(
                'model = "gpt-5.5"\nmodel_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
                f'base_url = "{url}/v1"\nwire_api = "responses"\nenv_key = "OPENAI_API_KEY"\n'
            )
        elif self.agent == "gemini":
            self.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy-key"}
            self.env |= {"GEMINI_MODEL": "gemini-2.5-flash"}
        elif self.agent == "qwen":
            self.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy-key", "OPENAI_MODEL": "scripted"}
        else:
            options = {"baseURL": f"{url}/v1", "apiKey": "dummy-key"}
            provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
            self.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"model": "mock/scripted", "provider": {"mock": provider}})
            # Its install script, which we do not run, would link this.
            acp["command"] = str(min(PACKAGES.glob("opencode-linux-*/bin/opencode")))
        cluster = {
            "models": {"default": {"provider": "openai-compatible", "name": "scripted", "base_url": f"{url}/v1"}},
            "agents": {"coder": {"acp": acp, "subagents": ["helper"]}, "helper": {"description": "Helps."}},
        }
        (self.folder / "flightdeck.yaml").write_text(json.dumps({"agents": {"coder": {"acp": acp}}}))
        print(self.run("check"))
        (self.folder / "flightdeck.yaml").write_text(json.dumps(cluster))

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen([self.binary, *words], cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL)

    def run(self, *words: str, code: int = 0) -> str:
        command = [self.binary, *words]
        ran = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=180)
        assert ran.returncode == code, ran
        return ran.stdout

    def rows(self, what: str) -> list[Json]:
        text = self.run(what, "--json")
        return list(json.loads(text)) if text.startswith("[") else [json.loads(line) for line in text.splitlines()]

    def await_item(self, text: str) -> str:
        wait_until(text, lambda: text in json.dumps(self.rows("inbox")))
        return str(self.rows("inbox")[0]["id"])

    def has_agent_process(self) -> bool:
        """Whether any process but ours is in this network namespace."""
        own = Path("/proc/self/ns/net").readlink()
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "ns/net").readlink() == own and int(process.name) != os.getpid():
                    return True
            except OSError:
                continue
        return False

    def our_tool(self, name: str, arguments: Json) -> Action:
        if self.agent == "codex":
            return Action(tool=name, namespace="mcp__flightdeck", arguments=arguments)
        if self.agent == "qwen":
            return Action(tool="tool_call", arguments={"name": f"mcp__flightdeck__{name}", "arguments": arguments})
        prefix = {"claude": "mcp__flightdeck__", "gemini": "mcp_flightdeck_", "opencode": "flightdeck_"}[self.agent]
        return Action(tool=prefix + name, arguments=arguments)

    def write(self, name: str) -> Action:
        if self.agent == "codex":
            return Action(tool="apply_patch", arguments=f"*** Begin Patch\n*** Add File: {name}\n+new\n*** End Patch\n")
        tool = {"claude": "Write", "opencode": "write"}.get(self.agent, "write_file")
        key = "filePath" if self.agent == "opencode" else "file_path"
        return Action(tool=tool, arguments={key: str(self.folder / name), "content": "new\n"})

    def shell(self, command: str) -> Action:
        if self.agent == "codex":
            escalation = {"sandbox_permissions": "require_escalated", "justification": "It writes."}
            return Action(tool="exec_command", arguments={"cmd": command, **escalation})
        tool = {"claude": "Bash", "opencode": "bash"}.get(self.agent, "run_shell_command")
        return Action(tool=tool, arguments={"command": command, "description": "A command"})

    def read(self, name: str) -> Action:
        if self.agent == "codex":
            return Action(tool="exec_command", arguments={"cmd": f"cat {name}"})  # Its own sandbox cannot start.
        tool = {"claude": "Read", "opencode": "read"}.get(self.agent, "read_file")
        return Action(tool=tool, arguments={"filePath" if tool == "read" else "file_path": str(self.folder / name)})


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


def with_own_tools(project: Project) -> None:
    project.configure({})
    (project.folder / "notes.txt").write_text("A note to read.\n")
    project.model.actions["helper"].append(Action("The helper's answer."))
    project.script += [project.our_tool("task", {"agent": "helper", "description": "Help."}), project.read("notes.txt")]
    project.script += [project.write("a.txt"), project.shell("touch denied"), project.shell("touch approved")]
    project.script.append(project.shell("touch begun && tail -f notes.txt"))
    run = project.start("run", "Do the work.", "--on-ask", "wait")
    try:
        project.run("deny", project.await_item("touch denied"))
        project.run("approve", project.await_item("touch approved"))
        project.run("approve", project.await_item("touch begun"))
        wait_until("the command", lambda: any(project.home.rglob("begun")))
    finally:
        run.kill()
        run.wait()
    wait_until("the agent to end", lambda: not project.has_agent_process())

    project.run("resume", code=3)
    project.run("deny", project.await_item("unknown-outcome"))
    project.script.append(Action("All done."))
    project.run("resume", code=3)
    assert not (project.folder / "a.txt").exists()
    project.run("approve", project.await_item("apply_changes"))
    project.run("resume")
    print(project.run("calls"))

    task = project.rows("tasks")[0]
    assert task["result"] == "All done.", task
    assert [(project.folder / name).exists() for name in ("a.txt", "approved", "denied")] == [True, True, False]
    calls = [(call["tool"], call["state"], call["external"]) for call in project.rows("calls")]
    assert [call for call in calls if call[2] != "observed"] == [
        ("task", "ok", None),
        ("workspace__write_file", "ok", "gated"),
        ("workspace__shell", "denied", "gated"),
        ("workspace__shell", "ok", "gated"),
        ("workspace__shell", "denied", "gated"),
        ("apply_changes", "ok", None),
    ], calls
    last = json.dumps(project.model.requests["coder"][-1])
    assert "The helper's answer." in last and "Its outcome is unknown" in last
    assert "Work on this task so far" not in last, "its session was not loaded"
    wait_until("the agent to end", lambda: not project.has_agent_process())
    assert ("A note to read." in last) == (project.agent != "codex")
    print(f"{project.agent}: passed; usage: {task['usage']}")


def with_our_tools(project: Project) -> None:
    (project.home / ".claude.json").write_text("{}")
    (project.folder / "flightdeck.yaml").write_text("agents: { coder: { acp: claude } }")
    assert "it is not logged in" in project.run("check", code=1)
    project.configure({"tools": "flightdeck"})
    (project.folder / "old.txt").write_text("old\n")
    project.script += [
        project.our_tool("workspace__read_file", {"path": "old.txt"}),
        project.our_tool("workspace__write_file", {"path": "old.txt", "content": "new\n"}),
        project.our_tool("workspace__shell", {"command": "touch made"}),
        Action("All done."),
    ]
    project.run("run", "Do the work.", "--on-ask", "allow")
    offered = [tool["name"] for tool in offered_tools(project.model.requests["coder"][0])]
    assert all(name.startswith("mcp__flightdeck__") for name in offered), offered
    calls = [(call["state"], call["external"]) for call in project.rows("calls")]
    assert calls == [("ok", None)] * 4, calls
    assert (project.folder / "old.txt").read_text() == "new\n" and (project.folder / "made").exists()
    project.run("undo", "t1")
    project.run("resume")
    assert (project.folder / "old.txt").read_text() == "old\n" and not (project.folder / "made").exists()
    print("claude with our tools: passed")


def main() -> None:
    if sys.argv[1] != INSIDE:
        node = Path(shutil.which("node") or "/usr/bin/node").parent
        env = {"PATH": f"{node}:{PACKAGES.resolve() / '.bin'}:/usr/bin:/bin"}
        for agent in sys.argv[2:]:
            inside = [sys.executable, "-B", __file__, INSIDE, str(Path(sys.argv[1]).resolve()), agent]
            subprocess.run(["unshare", "--user", "--map-root-user", "--net", *inside], env=env, check=True)
        return
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "this must run without a network"
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", UP_AND_RUNNING))
    binary, (agent, _, variant) = sys.argv[2], sys.argv[3].partition("-")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        (with_our_tools if variant else with_own_tools)(Project(binary, agent, Path(root).resolve()))


if __name__ == "__main__":
    main()
