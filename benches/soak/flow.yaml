nodes:
  write:
    tool: test__append
    arguments: { path: log, line: flow }
    compensate: { tool: test__remove_line, arguments: { path: log, line: flow } }
  reads: { tool: new__session, for_each: [1, 2, 3], allow_failure: true }
  child: { agent: held, description: "{{ input }}" }
  last: { needs: [child, reads], tool: test__echo, arguments: { text: end }, retry: 1 }
