//! Commands and engines of different versions. The other side is a mock that sends the first release's frames.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
};

use serde_json::{Value, json};

use super::*;

fn address(project: &Project) -> Value {
    serde_json::from_slice(&std::fs::read(project.state.join("control.json")).unwrap()).unwrap()
}

#[test]
fn a_command_that_meets_an_engine_of_another_version_says_what_to_do() {
    let released = json!({"welcome": {"read_only": false}});
    let later = json!({"welcome": {"read_only": false, "version": "9.9.9+1", "unknown": 1}});
    for (welcome, named) in [(released, "is an older version of Flightdeck"), (later, "is version 9.9.9+1 of")] {
        // A real engine holds the folder's lock, and the mock takes the place of its socket.
        let project = project(TEAM);
        let (_running, _) = serve(&project, &[]);
        let socket = address(&project)["socket"].as_str().unwrap().to_owned();
        std::fs::remove_file(&socket).unwrap();
        let listener = UnixListener::bind(socket).unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).read_line(&mut String::new()).unwrap();
                writeln!(stream, "{welcome}").unwrap();
            }
        });
        for command in [&["tasks"][..], &["run", "hello"], &["reload"], &["attach"]] {
            project.exits(1, command).says(named).says("stop the engine with Ctrl-C or SIGTERM");
        }
    }
}

#[test]
fn a_command_of_the_first_release_is_refused_with_the_reason() {
    let project = project(TEAM);
    let (_running, _) = serve(&project, &[]);
    let address = address(&project);
    let mut stream = UnixStream::connect(address["socket"].as_str().unwrap()).unwrap();
    writeln!(stream, "{}\n{}", address["token"], json!({"request": [7, {"query": "overview"}]})).unwrap();
    let answer: Value = serde_json::from_str(&BufReader::new(stream).lines().nth(1).unwrap().unwrap()).unwrap();
    assert_eq!(answer["answer"][0], 7);
    assert!(answer["answer"][1]["Err"]["refused"].as_str().unwrap().contains("this command is an older version"));
}
