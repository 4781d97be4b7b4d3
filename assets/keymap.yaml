# The console's keys. A view names the scopes it listens to; the first scope that binds a key wins.
# `help` is the line in the help view and in the manual. A key with a `hint` is offered in the hint bar.
- scope: global
  title: Everywhere
  bindings:
    - { keys: [a], action: inbox, help: Open the inbox, hint: inbox }
    - { keys: ["n"], action: new-task, help: Start a new task, hint: new task }
    - { keys: [o], action: runs, help: Open another run, hint: runs }
    - { keys: [Ctrl-f], action: search, help: Search all runs }
    - { keys: [F], action: faults-only, help: "List only the tasks, messages, calls and runs that went wrong, or all" }
    - { keys: [W], action: follow, help: "Follow the work: select whichever task begins a step" }
    - { keys: ["Y"], action: copy, help: Copy the selected or open text }
    - { keys: [b], action: rules, help: List standing rules and breakpoints }
    - { keys: ["!"], action: notices, help: List notices }
    - { keys: [P], action: pause-cluster, help: Pause or continue the whole cluster }
    - { keys: [Ctrl-r], action: reload, help: Reload the cluster file }
    - { keys: [","], action: event-back, help: "In a replay, one event back" }
    - { keys: ["."], action: event-on, help: "In a replay, one event forward" }
    - { keys: ["<"], action: leap-back, help: "In a replay, jump back by 5%" }
    - { keys: [">"], action: leap-on, help: "In a replay, jump forward by 5%" }
    - { keys: [":"], action: command, help: Type a command, hint: command }
    - { keys: ["?"], action: help, help: Show keys and commands }
    - { keys: [Esc], action: back, help: "Go back; on the panes, drop the filter, zoom or selection", hint: back }
    - { keys: [q, Ctrl-c], action: quit, help: Quit, hint: quit }
- scope: views
  title: Views
  bindings:
    - { keys: ["1"], action: { pane: 0 }, help: Focus Agents }
    - { keys: ["2"], action: { pane: 1 }, help: Focus Messages }
    - { keys: ["3"], action: { pane: 2 }, help: Focus Calls }
    - { keys: ["4"], action: { pane: 3 }, help: Focus Artifacts }
    - { keys: ["5"], action: overview, help: "Show the run's charts and hints", hint: overview }
    - { keys: ["6"], action: timeline, help: "Show the run's timeline", hint: timeline }
    - { keys: ["7"], action: sequence, help: Show the messages as a sequence diagram, hint: sequence }
    - { keys: ["8"], action: tools, help: "Show each tool's statistics", hint: tools }
    - { keys: ["9"], action: servers, help: Show the MCP servers, hint: servers }
    - { keys: ["0"], action: skills, help: Show the skills, hint: skills }
    - { keys: [L], action: fleet, help: Show the workers, hint: fleet, yields: true }
    - { keys: ["N"], action: notes, help: "Show the run's notes", hint: notes }
- scope: move
  title: Lists and text
  bindings:
    - { keys: [j, Down], action: down, help: Down }
    - { keys: [k, Up], action: up, help: Up }
    - { keys: [PgDn, Ctrl-d], action: page-down, help: A page down }
    - { keys: [PgUp, Ctrl-u], action: page-up, help: A page up }
    - { keys: [g, Home], action: top, help: To the top }
    - { keys: [G, End], action: bottom, help: To the end }
- scope: panes
  title: Panes
  bindings:
    - { keys: [Enter], action: open, help: Open the selected row, hint: open }
    - { keys: [Tab], action: next, help: Focus the next pane }
    - { keys: [Shift-Tab], action: previous, help: Focus the previous pane }
    - { keys: [z], action: zoom, help: Zoom the focused pane, hint: zoom }
    - { keys: [/], action: filter, help: Filter the focused pane, hint: filter }
    - { keys: [S], action: sort, help: "Sort the calls by time, latency, wait, tool or agent", hint: sort }
    - { keys: [h, Left], action: left, help: "Fold the task's children, or go to its parent" }
    - { keys: [l, Right], action: right, help: "Unfold the task's children" }
- scope: task
  title: The selected task
  bindings:
    - { keys: [p], action: pause, help: Pause or continue it and all below it, hint: pause }
    - { keys: [s], action: step, help: Let it take one step, hint: step }
    - { keys: [R], action: retry, help: Retry it from its last successful step, hint: retry }
    - { keys: [r], action: reassign, help: Reassign it to another agent, hint: reassign }
    - { keys: [x], action: cancel, help: Cancel it and all below it, hint: cancel }
    - { keys: [i], action: task, help: "Show its plan, context and spending", hint: info }
    - { keys: [C], action: show-changes, help: "Show the files that it has changed; in the inspector, those of the step", hint: changes, yields: true }
    - { keys: [X], action: stop, help: Stop it and keep its partial result }
    - { keys: [m], action: steer, help: "Write to it: a message while it works, or a follow-up once it has ended" }
    - { keys: [u], action: undo, help: Undo its writes }
    - { keys: [D], action: graph, help: "Draw its flow's graph", hint: graph, yields: true }
    - { keys: [T], action: save-test, help: Save its run as a test, yields: true }
    - { keys: ["+"], action: sooner, help: Move it up its queue, hint: sooner, yields: true }
    - { keys: ["-"], action: later, help: Move it down its queue, yields: true }
    - { keys: ["["], action: previous-step, help: Inspect its previous step }
    - { keys: ["]"], action: next-step, help: Inspect its next step }
    - { keys: [f], action: next-failure, help: Inspect the next failure in the run, hint: failure }
- scope: inspector
  title: Step inspector
  bindings:
    - { keys: [Left, h], action: previous-step, help: Previous step }
    - { keys: [Right, l], action: next-step, help: Next step }
    - { keys: [v], action: whole-request, help: "Show the whole request, or only what the step added", hint: request }
    - { keys: [w], action: rewind, help: "Rewind: run the task again from after this step", hint: rewind }
    - { keys: [c], action: correct, help: "Correct a result of this step, and run the task again from here", hint: correct }
- scope: inbox
  title: Inbox
  bindings:
    - { keys: ["y"], action: approve, help: "Approve a call, run an interrupted one again, or retry a failed task", hint: approve }
    - { keys: [d], action: deny, help: "Deny, with an optional reason", hint: deny }
    - { keys: [e], action: edit, help: "Edit the arguments and approve; or answer, or supply the result", hint: edit }
    - { keys: [A], action: rule, help: Make a standing rule from the call, hint: rule }
    - { keys: [Space], action: mark, help: "Mark the item, to approve or deny several together", hint: mark }
    - { keys: [Enter], action: open, help: "Inspect the step that asked, or review its changes", hint: inspect }
- scope: review
  title: Reviewing changes
  bindings:
    - { keys: ["y"], action: approve, help: "Apply the marked hunks, or all if none is marked", hint: apply all, yields: true }
    - { keys: [Space], action: mark, help: Mark or unmark the hunk, hint: mark, yields: true }
    - { keys: [f], action: mark-file, help: Mark or unmark the whole file, yields: true }
    - { keys: [c], action: comment, help: Send the changes back with a comment on this line, hint: comment, yields: true }
    - { keys: [B], action: branch, help: Commit to a new branch instead, hint: branch, yields: true }
    - { keys: [d], action: deny, help: "Refuse the changes, with an optional reason", hint: deny, yields: true }
- scope: changes
  title: Changes
  bindings:
    - { keys: ["]", Right, l], action: next-hunk, help: Next hunk, hint: next hunk, yields: true }
    - { keys: ["[", Left, h], action: previous-hunk, help: Previous hunk, hint: previous, yields: true }
    - { keys: [Tab], action: next, help: Next file, hint: next file, yields: true }
    - { keys: [Shift-Tab], action: previous, help: Previous file, yields: true }
    - { keys: [v], action: check-output, help: "Show the check's output", yields: true }
- scope: artifact
  title: An artifact
  bindings:
    - { keys: ["["], action: older, help: The version before, hint: older }
    - { keys: ["]"], action: newer, help: The version after, hint: newer }
    - { keys: [d], action: changes, help: What changed since the version before, hint: changes }
    - { keys: [Left, h], action: left, help: The page before, hint: previous page }
    - { keys: [Right, l], action: right, help: The page after, hint: next page }
    - { keys: [v], action: source, help: "Its source, or rendered", hint: source }
    - { keys: [s], action: save, help: Save it as a new file, hint: save }
    - { keys: [e], action: open-in-editor, help: Open a read-only copy in your editor, hint: editor }
- scope: detail
  title: A list above a text
  bindings:
    - { keys: [J], action: scroll-down, help: Scroll the text down }
    - { keys: [K], action: scroll-up, help: Scroll the text up }
- scope: servers
  title: Servers
  bindings:
    - { keys: [Enter, c], action: call-tool, help: Call one of its tools by hand, hint: call a tool }
    - { keys: [R], action: restart, help: Restart it, hint: restart }
- scope: schedules
  title: Schedules
  bindings:
    - { keys: [p], action: pause, help: "Pause the schedule, or let it fire again", hint: pause, yields: true }
    - { keys: [Enter], action: run-now, help: Start its run now, hint: run now, yields: true }
- scope: pick
  title: Runs, agents and other choices
  bindings:
    - { keys: [Enter], action: open, help: Choose the selected row, hint: choose }
- scope: rules
  title: Rules and breakpoints
  bindings:
    - { keys: [d, Delete], action: remove, help: Remove the selected one, hint: remove }
- scope: conversation
  title: A conversation
  bindings:
    - { keys: [Enter], action: open, help: "Unfold the selected call, or open its sub-agent; otherwise write a message", yields: true }
    - { keys: [Space], action: fold, help: Fold or unfold the selected call or reasoning, yields: true }
    - { keys: [m, Tab], action: steer, help: Write a message, hint: message, yields: true }
    - { keys: [v], action: inspect, help: Inspect the step in view, hint: steps, yields: true }
- scope: composer
  title: Writing a message
  bindings:
    - { keys: [Up], action: older, help: The line or suggestion above; on the first line an earlier message, hint: history, yields: true }
    - { keys: [Down], action: newer, help: The line or suggestion below; on the last line a later message, yields: true }
    - { keys: [Ctrl-g], action: open-in-editor, help: Write the message in your editor, hint: editor, yields: true }
- scope: confirm
  title: Confirmations
  bindings:
    - { keys: ["y", Enter], action: submit, help: "Yes", hint: "yes" }
    - { keys: ["n", Esc], action: back, help: "No", hint: "no" }
    - { keys: [q, Ctrl-c], action: quit, help: "Yes to quitting; no to anything else" }
- scope: quit
  title: Quitting
  bindings:
    - { keys: [b], action: background, help: "Quit, and carry on in the background", hint: background }
- scope: dialog
  title: Dialogs
  bindings:
    - { keys: [Enter], action: submit, help: Submit, hint: submit }
    - { keys: [Tab], action: next, help: Next field or agent; complete a command, hint: next field }
    - { keys: [Shift-Tab], action: previous, help: Previous field or agent }
    - { keys: [PgDn], action: page-down, help: A page down }
    - { keys: [PgUp], action: page-up, help: A page up }
    - { keys: [Esc, Ctrl-c], action: back, help: Close, hint: close }
- scope: choice
  title: A field with choices
  bindings:
    - { keys: [Right, l, Space], action: right, help: Next choice, hint: change }
    - { keys: [Left, h], action: left, help: Previous choice }
    - { keys: [Down, j], action: next, help: Next field }
    - { keys: [Up, k], action: previous, help: Previous field }
- scope: editor
  title: Editors
  bindings:
    - { keys: [Alt-Enter, Ctrl-j], action: newline, help: Add a line, hint: new line }
    - { keys: [Ctrl-u], action: clear, help: Clear the text }
    - { keys: [Ctrl-z], action: revert, help: Undo the last edit }
