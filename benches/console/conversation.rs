//! Scrolls a conversation of 2,000 steps while its next reply streams. The model is scripted.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::{sleep, spawn},
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{measure::*, pty::Pty, support::*};

const STEPS: usize = 2000;
const CLUSTER: &str = "
models:
  default: { provider: openai-compatible, name: scripted, base_url: \"URL\", context_window: 100000000 }
limits: { max_tokens: 1000000000000 }
agents:
  lead: { mcp_servers: [workspace], max_iterations: 3000, memory_window: 10, timeout_seconds: 3600 }
";

fn paragraph(number: usize) -> String {
    format!(
        "Step **{number}** reads a file. 华东 leads.\n\n- one `point`\n- another\n\n```rust\nlet x = {number};\n```\n\n"
    )
}

/// Answers one request: with a call for the first `STEPS`, and then with a reply that streams 200 times a second for ever.
fn answer(stream: TcpStream, steps: &AtomicUsize) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    let length =
        head.to_lowercase().split("content-length:").nth(1).and_then(|it| it.lines().next()?.trim().parse().ok());
    let Some(length) = length else { return Ok(()) };
    reader.read_exact(&mut vec![0; length])?;
    let mut stream = reader.into_inner();
    stream.set_nodelay(true)?;
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
    let step = steps.fetch_add(1, Ordering::Relaxed) + 1;
    if step <= STEPS {
        let read = call("workspace__read_file", json!({"path": format!("{}.txt", step % 200)}));
        return stream.write_all(stream_of(&json!({"text": paragraph(step), "calls": [read]}), length).as_bytes());
    }
    for number in step.. {
        for word in paragraph(number).split_inclusive(' ') {
            write!(stream, "data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": word}}]}))?;
            sleep(Duration::from_millis(5));
        }
    }
    Ok(())
}

/// The conversation's rows, without the top line and its clock.
fn body(screen: &str) -> String {
    screen.lines().skip(1).collect()
}

pub fn scroll_while_streaming() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(&CLUSTER.replace("URL", &format!("http://{}/v1", listener.local_addr().unwrap())));
    let steps = Arc::new(AtomicUsize::new(0));
    let counter = steps.clone();
    spawn(move || {
        for stream in listener.incoming().flatten() {
            // The last reply ends when the console does.
            let _ = answer(stream, &counter);
        }
    });
    for number in 0..200 {
        project.write(&format!("{number}.txt"), "text\n");
    }
    let mut console = Pty::spawn(&project.command(&[]), SIZE);
    console.sees("? help").press(":run Go\r").sees("1 working").press("\r");
    let deadline = Instant::now() + Duration::from_secs(600);
    while steps.load(Ordering::Relaxed) <= STEPS {
        assert!(Instant::now() < deadline, "the task never reached its last step:\n{}", console.screen());
        watch(&mut console, Duration::from_millis(100));
    }
    watch(&mut console, Duration::from_secs(10));

    let mut times = Vec::new();
    for _ in 0..10 {
        // Away from the end, only a key changes the rows. At the end, the note about more rows goes away.
        times.push(timed(|| _ = console.press("g").sees("more below")));
        for key in [["\x1b[6~"; 40], ["j"; 40], ["k"; 40], ["\x1b[5~"; 40]].concat().into_iter().take(150) {
            watch(&mut console, Duration::from_millis(fastrand::u64(15..25)));
            let before = body(&console.screen());
            times.push(timed(|| _ = console.press(key).until("the rows to move", |screen| body(screen) != before)));
        }
        for _ in 0..10 {
            times.push(timed(|| _ = console.press("G").until("the end", |screen| !screen.contains("more below"))));
            watch(&mut console, Duration::from_millis(fastrand::u64(30..90)));
            times.push(timed(|| _ = console.press("\x1b[5~").sees("more below")));
        }
        console.press("G").until("the end", |screen| !screen.contains("more below"));
    }
    assert_eq!(steps.load(Ordering::Relaxed), STEPS + 1, "the reply stopped streaming");
    report("key to frame, in 2,000 steps while a reply streams", times);
}
