# A lead, coders and a reviewer who work in private copies of this folder. You review one diff for a whole run.
# `flightdeck check` tries each setting; `flightdeck` opens the console.

models:
  # A key comes from the provider's usual variable. For another, add `api_key_env: NAME_OF_THE_VARIABLE`.
  default: { provider: openai-compatible, name: "${MODEL_NAME:-qwen3}", base_url: "${MODEL_URL:-http://127.0.0.1:11434/v1}" }

workspace: .

entry: lead
agent_defaults:
  mcp_servers: [workspace]
  timeout_seconds: 1800
agents:
  lead:
    description: Splits a coding task, has the result reviewed, and reports what changed.
    instructions: |
      Give each independent change to a coder of its own, and name the files and the tests that matter.
      Their work is merged into your files as each one finishes. Then have the reviewer check the whole.
      Give what it finds to a coder. End with a short account of the change and of how it was tested.
    subagents: [coder, reviewer]
    tools: [list_dir, read_file, glob, grep]
    isolation: copy
    # Your tests. They run on the merged result before you see it, and a failure goes back to the lead.
    # check: pytest -q
  coder:
    description: Makes one change to the code, and runs its tests.
    instructions: |
      You work in a private copy of the project, and your changes are collected when you answer. Do not commit.
      Read a file before you change it, change no more than the task needs, and run the tests.
    isolation: copy
    max_iterations: 100
  # With no `isolation` of its own, it works in the lead's copy and sees what the coders did.
  reviewer:
    description: Reads the changes, runs the tests, and reports faults with their file and line.
    instructions: Start with `git status` and `git diff`. Change no file.
    tools: [list_dir, read_file, glob, grep, shell]

# In a private copy, edits and commands without the network run unasked. A matching `deny` always wins.
policy:
  - { tool: workspace__shell, args: { command: "git push *" }, action: deny }
