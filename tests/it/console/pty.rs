//! A program in a pseudo-terminal, and the screen that it draws.

use std::{
    io::{Read, Write},
    num::NonZeroU16,
    process::Command,
    sync::mpsc::{Receiver, RecvTimeoutError, channel},
    time::{Duration, Instant},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Pty {
    pub parser: vt100::Parser,
    /// All that the program has written.
    pub output: Vec<u8>,
    child: Box<dyn Child + Send + Sync>,
    /// `None` once hung up.
    line: Option<Line>,
    modes_before: String,
}

struct Line {
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    chunks: Receiver<Vec<u8>>,
}

impl Pty {
    pub fn spawn(command: &Command, size: (u16, u16)) -> Self {
        Self::start(command, size, true)
    }

    /// Without a controlling terminal, the program gets no signal when the terminal goes away.
    pub fn start(command: &Command, (cols, rows): (u16, u16), controlling: bool) -> Self {
        let pair = native_pty_system().openpty(pty_size(cols, rows)).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        ["NO_COLOR", "TERM_PROGRAM", "TMUX", "STY", "ZELLIJ"].into_iter().for_each(|name| builder.env_remove(name));
        builder.env("TERM", "xterm-256color");
        builder.set_controlling_tty(controlling);
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => builder.env(name, value),
                None => builder.env_remove(name),
            }
        }
        let modes_before = modes(pair.master.as_ref());
        let child = pair.slave.spawn_command(builder).unwrap();
        let (mut reader, (sender, chunks)) = (pair.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(read @ 1..) = reader.read(&mut buffer)
                && sender.send(buffer[..read].to_vec()).is_ok()
            {}
        });
        let line = Line { keys: pair.master.take_writer().unwrap(), master: pair.master, chunks };
        let parser = vt100::Parser::new(NonZeroU16::new(rows).unwrap(), NonZeroU16::new(cols).unwrap(), 0);
        Self { parser, output: Vec::new(), child, line: Some(line), modes_before }
    }

    /// The screen is blank until the program draws it anew.
    pub fn resize(&mut self, (cols, rows): (u16, u16)) -> &mut Self {
        self.parser.process(b"\x1b[2J");
        self.parser.screen_mut().set_size(NonZeroU16::new(rows).unwrap(), NonZeroU16::new(cols).unwrap());
        self.line.as_ref().unwrap().master.resize(pty_size(cols, rows)).unwrap();
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.line.as_mut().unwrap().keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn screen(&self) -> String {
        self.parser.screen().contents()
    }

    /// Takes in the next piece of output.
    pub fn read(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let wait = deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout)?;
        let chunk = self.line.as_ref().unwrap().chunks.recv_timeout(wait)?;
        self.parser.process(&chunk);
        self.output.extend(chunk);
        Ok(())
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> &mut Self {
        let deadline = Instant::now() + PATIENCE;
        while !holds(&self.screen()) {
            if let Err(why) = self.read(deadline) {
                panic!("waited for {what}, but {why}:\n{}", self.screen());
            }
        }
        self
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.until(text, |screen| screen.contains(text))
    }

    /// Waits for something that is not text on the screen.
    #[track_caller]
    pub fn receives(&mut self, code: &str) -> &mut Self {
        let deadline = Instant::now() + PATIENCE;
        while !String::from_utf8_lossy(&self.output).contains(code) {
            assert!(self.read(deadline).is_ok(), "waited for {code:?}:\n{}", self.screen());
        }
        self
    }

    pub fn id(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
        self
    }

    /// Closes the terminal under the program.
    pub fn close(&mut self) {
        let Line { mut keys, chunks, master } = self.line.take().unwrap();
        // The reading thread lets go of the terminal when it next has something to pass on.
        drop(chunks);
        keys.write_all(b"?").unwrap();
        drop((keys, master));
    }

    /// Closes the terminal if it is open, and returns the program's exit code.
    pub fn hang_up(&mut self) -> u32 {
        if self.line.is_some() {
            self.close();
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.child.try_wait().unwrap() {
                Some(status) => return status.exit_code(),
                None => assert!(Instant::now() < deadline, "the program outlived its terminal"),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits for the program to end, checks that it gave the terminal back, and returns its exit code.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        let deadline = Instant::now() + PATIENCE;
        while self.read(deadline).is_ok() {}
        assert!(Instant::now() < deadline, "the program did not end:\n{}", self.screen());
        let screen = self.parser.screen();
        assert_eq!([screen.alternate_screen(), screen.hide_cursor(), screen.bracketed_paste()], [false; 3]);
        assert_eq!(modes(self.line.as_ref().unwrap().master.as_ref()), self.modes_before);
        self.child.wait().unwrap().exit_code()
    }
}

fn pty_size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, pixel_width: 10 * cols, pixel_height: 20 * rows }
}

fn modes(master: &dyn MasterPty) -> String {
    let termios = master.get_termios().unwrap();
    format!("{:?}", (termios.input_flags, termios.output_flags, termios.local_flags))
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
