# Each of the first three workers answers with a line of summary, a blank line, and its section of the report.
nodes:
  files: { agent: files, description: Count the files by kind. }
  todos: { agent: todos, description: List the open TODOs. }
  credentials: { agent: credentials, description: Find lines that look like credentials. }
  layout:
    agent: layout
    description: Count the top files. layout fails on purpose; layout-fixed works.
    allow_failure: true

  publish:
    needs: [files, todos, credentials, layout]
    tool: publish_artifact
    arguments:
      name: flightdeck-report.md
      summary: The whole survey
      content: &report |
        # Folder survey

        - {{ nodes.files.text | lines | first }}
        - {{ nodes.todos.text | lines | first }}
        - {{ nodes.credentials.text | lines | first }}

        ## Files by kind

        {{ (nodes.files.text | lines)[2:] | join('\n') | trim }}

        ## Top of the folder

        {{ nodes.layout.text | trim if nodes.layout.ok else 'Not counted: the layout task failed.' }}

        ## Open TODOs

        {{ (nodes.todos.text | lines)[2:] | join('\n') | trim }}

        ## Lines that look like credentials

        {{ (nodes.credentials.text | lines)[2:] | join('\n') | trim }}

        ---

        Written by `flightdeck demo`. Flows computed every figure from the folder; no model took part.

  write:
    needs: [publish]
    tool: workspace__write_file
    arguments: { path: flightdeck-report.md, content: *report }
    allow_failure: true

result: |-
  {% if nodes.write.ok %}
  Wrote flightdeck-report.md.
  {% else %}
  flightdeck-report.md was not written, and is kept as an artifact. {{ nodes.write.text | trim }}
  {% endif %}
  {% if not nodes.layout.ok %}
  The layout task failed, so one section is missing.
  In the console, press `f` to see why, then `r`, and choose `layout-fixed`.
  {% endif %}
  {{ nodes.files.text | lines | first }}
  {{ nodes.todos.text | lines | first }}
  {{ nodes.credentials.text | lines | first }}
