nodes:
  append:
    tool: workspace__shell
    arguments: { command: "echo once >> log; sleep 20" }
result: appended
