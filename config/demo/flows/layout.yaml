nodes:
  scan:
    tool: workspace__glob
    arguments: { pattern: "/*", exclude: /flightdeck-report.md, limit: 0 }

  # This is the demo's deliberate mistake. `.` is a folder, and read_file reads only files, so the task fails here.
  read:
    needs: [scan]
    tool: workspace__read_file
    arguments: { path: "." }

result: |
  {{ nodes.scan.json.total | counted('file') }} outside any subfolder, {{ nodes.scan.json.bytes | counted('byte') }} in all.
