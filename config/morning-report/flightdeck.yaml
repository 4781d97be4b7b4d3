# Each weekday morning an agent reads notes/, writes a report, and asks you before it posts it. README.md says how to run it.
models:
  default: { provider: openai-compatible, name: "${MODEL_NAME:-qwen3}", base_url: "${MODEL_URL:-http://127.0.0.1:11434/v1}" }

agents:
  reporter:
    description: Writes the morning report from the team's notes, and posts it.
    instructions: |
      Read every file in notes/. Write a short report with three headings: Done, Blocked and Today.
      Use only what the notes say. Publish it as the artifact morning-report.md.
      Then post it, by writing it to posted/morning-report.md. If that is denied, do not try again.
    on:
      # At 07:00 from Monday to Friday, in this machine's time zone. For another, add `timezone: Europe/Paris`.
      - { name: morning-report, cron: "0 7 * * 1-5", prompt: Write the morning report. }
    # To post to a chat or a wiki, add its MCP server and name its tool here and in the instructions.
    mcp_servers: [workspace]
    tools: [list_dir, read_file, write_file]
    # A post that nobody approves within four hours is denied, so it never holds up the next morning's report.
    inbox_deadline_seconds: 14400

# To approve from a phone, set both variables and remove the `#` from these lines.
# serve: { public_url: "${PUBLIC_URL}" }
# monitoring:
#   webhooks:
#     - { url: "${NTFY_URL}", format: ntfy, on: [inbox], approval_links: true }
