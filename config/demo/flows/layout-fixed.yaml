# layout.yaml without the step that fails.
nodes:
  scan:
    tool: workspace__glob
    arguments: { pattern: "/*", exclude: /flightdeck-report.md, limit: 0 }

result: |
  {{ nodes.scan.json.total | counted('file') }} outside any subfolder, {{ nodes.scan.json.bytes | counted('byte') }} in all.
