# A lead that plans, a researcher that reads this folder, and a writer whose every write waits for you.
# `flightdeck check` tries each setting; `flightdeck` opens the console.

models:
  # A key comes from the provider's usual variable. For another, add `api_key_env: NAME_OF_THE_VARIABLE`.
  # To see costs for a model that `flightdeck models` does not list, add `price: { input: 3, output: 15 }`, for a million tokens.
  default: { provider: openai-compatible, name: "${MODEL_NAME:-qwen3}", base_url: "${MODEL_URL:-http://127.0.0.1:11434/v1}" }

# The root of the bundled `workspace` server, which reaches nothing outside it.
workspace: .

# More tools. An agent gets a server by listing it.
# mcp_servers:
#   git: { command: uvx, args: [mcp-server-git] }

entry: lead
agents:
  lead:
    description: Plans the work and checks the results.
    instructions: Have the researcher find the facts first, then give them to the writer.
    subagents: [researcher, writer]
  researcher:
    description: Reads and searches the folder, and reports facts with the files they come from.
    mcp_servers: [workspace]
    tools: [list_dir, read_file, glob, grep]
  writer:
    description: Writes and edits files in the folder.
    instructions: Read a file before you change it, and change no more than the task needs.
    mcp_servers: [workspace]

# With no rule, a read-only tool runs and any other asks. A matching `deny` always wins.
# policy:
#   - { tool: workspace__write_file, agent: writer, args: { path: "drafts/**" }, action: allow }
