# One coding agent writes, and a different one reviews. Both work in private copies of this folder, and you review one diff.
# Install each agent and log in to it first. `flightdeck check` starts them; `flightdeck` opens the console.

workspace: .

entry: writer
agent_defaults:
  timeout_seconds: 1800
# `acp` takes claude, codex, gemini, opencode or qwen.
agents:
  writer:
    description: Makes a change to the code, and runs its tests.
    acp: claude
    instructions: You work in a private copy of the project, and your changes are collected when you answer. Do not commit.
    reviewer:
      agent: reviewer
      criteria: The change does what the task asks and no more, and has tests that pass.
    # Your tests. They run before you see the diff, and a failure goes back to the writer.
    # check: pytest -q
  reviewer:
    description: Reads the changes, and reports faults with their file and line.
    acp: codex
    instructions: Start with `git status` and `git diff`. Change no file.

# Their commands have the network, so those that they ask about wait for you unless a rule allows them.
policy:
  - { tool: workspace__shell, args: { command: "git push *" }, action: deny }
