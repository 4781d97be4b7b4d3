nodes:
  write:
    tool: workspace__write_file
    arguments: { path: "{{ input }}", content: "written\n" }
result: "wrote {{ input }}"
