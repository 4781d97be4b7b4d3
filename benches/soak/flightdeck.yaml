models:
  default:
    provider: openai-compatible
    name: scripted
    base_url: ${STAND_IN}/v1
    stall_seconds: 2
    retry_policy: { max_retries: 2, backoff_base: 0.05 }
mcp_servers:
  test: { command: "${SERVER}", pool_size: 2 }
  own: { command: "${SERVER}", per_task: true }
  new: { url: "${STATELESS}", trusted: true, timeout_seconds: 1 }
  old: { url: "${SESSIONS}", trusted: true, timeout_seconds: 1, per_task: true }
  sse: { url: "${EVENTS}", type: sse, trusted: true, timeout_seconds: 1 }
  ws: { url: "${SOCKET}", trusted: true, timeout_seconds: 1 }
shell: { timeout_seconds: 1, allow_unconfined: true }
agent_defaults:
  max_iterations: 8
  tool_retry_policy: { max_retries: 1, backoff_base: 0.05 }
  mcp_servers: [test, new, sse, ws, workspace]
  subagents: [plain, held, undone, loner, fixed, partner]
agents:
  plain: {}
  held: { on_failure: hold }
  undone: { on_failure: rollback }
  loner: { mcp_servers: [own, old] }
  fixed: { flow: flow.yaml }
  timer:
    on: [{ every_seconds: 2, prompt: Tick. }]
  partner:
    a2a: { url: "http://${ADDRESS}/agents/plain", headers: { Authorization: "Bearer ${FLIGHTDECK_TOKEN}" } }
policy:
  - { tool: test__append, agent: undone, action: allow }
undo:
  test__append: { tool: test__remove_line, arguments: { path: "{{ arguments.path }}", line: "{{ arguments.line }}" } }
serve:
  agents: [plain, fixed]
  a2a: { allow_private: true }
  limits: { session_idle_seconds: 1 }
retention: { max_size_mb: 5, min_age_seconds: 20 }
monitoring:
  webhooks: [{ url: "${STAND_IN}/hook", on: [alert, inbox, run-end] }]
  traces: { endpoint: "${STAND_IN}" }
