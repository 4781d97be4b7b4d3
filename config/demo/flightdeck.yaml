# A lead and four workers survey a folder and ask to write a report on it.
# Flows drive them all, so this needs no model, key or network. In with-model.yaml, a model drives the survey.
# The flow of `layout` has a real mistake, so that there is a failure to repair: reassign its task to `layout-fixed`.
name: demo
workspace: .
entry: lead

agent_defaults:
  mcp_servers: [workspace]

agents:
  lead:
    description: Hands out the survey and asks to write the report. A flow drives it.
    flow: flows/lead.yaml
    subagents: [files, todos, credentials, layout, layout-fixed]
    tools: [workspace__write_file]
  files:
    description: Counts the files by kind. A flow drives it.
    flow: flows/files.yaml
    tools: [workspace__glob]
  todos:
    description: Lists the open TODOs. A flow drives it.
    flow: flows/todos.yaml
    tools: [workspace__grep]
  credentials:
    description: Finds lines that look like credentials, and gives only their place. A flow drives it.
    flow: flows/find-credentials.yaml
    tools: [workspace__grep]
  layout:
    description: Counts the files at the top of the folder. Its flow has a mistake, so that you can try a repair.
    flow: flows/layout.yaml
    tools: [workspace__glob, workspace__read_file]
  layout-fixed:
    description: Does the work of layout without its mistake. Choose this one to repair the demo.
    flow: flows/layout-fixed.yaml
    tools: [workspace__glob]
