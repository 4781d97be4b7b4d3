//! Runs work whose cost cannot be bounded in a subprocess of our own binary, with limits on time, stack and memory.
//!
//! A stack overflow or a failed allocation aborts a whole process, so only a process of its own can contain one.
//! A request and its reply are each one line of JSON.

use std::{
    cell::RefCell,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    process::{ExitCode, Stdio},
    sync::mpsc,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::Semaphore,
};

use super::{CompiledSchema, template};
use crate::protocol::summary_line;

/// As the only argument, it makes the binary [`serve_subprocess`].
pub const SUBPROCESS_ARGUMENT: &str = "--internal-evaluator";

const MAX_MEMORY: u64 = 512 << 20;
const MAX_STACK: usize = 8 << 20;
const MAX_TIME: Duration = Duration::from_secs(60);
/// Shorter, because the calling thread can do nothing else meanwhile.
const MAX_BLOCKING_TIME: Duration = Duration::from_secs(5);
/// Room for the largest result of a template, with escapes.
const MAX_REPLY: u64 = 128 << 20;
const MAX_ERROR: usize = 4000;
const MAX_IDLE: usize = 2;

static RUNNING: Semaphore = Semaphore::const_new(8);

thread_local! {
    /// A subprocess's pipes belong to the runtime of the thread that started it.
    static IDLE: RefCell<Vec<Subprocess>> = const { RefCell::new(Vec::new()) };
}

#[derive(Serialize, Deserialize)]
pub(super) enum SubprocessRequest {
    Templates(template::TemplateBatch),
    Variables(String),
    Validate { schema: Value, value: Value },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SubprocessError {
    /// The work's own error.
    #[error("{0}")]
    Failed(String),
    #[error("it needs more than {} MiB of memory, or nests too deeply", MAX_MEMORY >> 20)]
    Crashed,
    #[error("it takes more than {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("its result is too large")]
    TooLarge,
    #[error("the process that worked on it was told to stop")]
    Terminated,
    #[error("it could not be handed to a subprocess: {0}")]
    Io(#[from] io::Error),
    #[error("its data nests too deeply: {0}")]
    Json(#[from] serde_json::Error),
}

/// Dropping the future ends the subprocess. `request` is called on another thread, since it may copy a lot.
pub(super) async fn call<T: DeserializeOwned + Send + 'static>(
    request: impl FnOnce() -> Result<SubprocessRequest, String> + Send + 'static,
) -> Result<T, SubprocessError> {
    let _permit = RUNNING.acquire().await;
    let encode = move || Ok::<_, SubprocessError>(serde_json::to_vec(&request().map_err(SubprocessError::Failed)?)?);
    let request = tokio::task::spawn_blocking(encode).await.map_err(io::Error::from)??;
    let mut subprocess = match take_idle() {
        Some(idle) => idle,
        None => Subprocess::start()?,
    };
    let mut reply = subprocess.exchange(&request, MAX_TIME).await;
    // A service manager signals all our processes at once, and the engine then still finishes its work.
    if matches!(reply, Err(SubprocessError::Terminated)) {
        subprocess = Subprocess::start()?;
        reply = subprocess.exchange(&request, MAX_TIME).await;
    }
    let reply = reply?;
    IDLE.with_borrow_mut(|idle| {
        idle.push(subprocess);
        idle.truncate(MAX_IDLE);
    });
    tokio::task::spawn_blocking(move || decode(&reply)).await.map_err(io::Error::from)?
}

/// For callers that cannot wait asynchronously. It does not queue behind [`call`], whose callers it may be blocking.
pub(super) fn call_blocking<T: DeserializeOwned>(request: &SubprocessRequest) -> Result<T, SubprocessError> {
    let request = serde_json::to_vec(request)?;
    let exchange = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let mut subprocess = Subprocess::start()?;
            let reply = subprocess.exchange(&request, MAX_BLOCKING_TIME).await;
            let _ = subprocess.child.kill().await;
            reply
        })
    };
    let reply = std::thread::scope(|scope| scope.spawn(exchange).join());
    decode(&reply.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
}

fn decode<T: DeserializeOwned>(reply: &[u8]) -> Result<T, SubprocessError> {
    serde_json::from_slice::<Result<T, String>>(reply)?.map_err(SubprocessError::Failed)
}

fn take_idle() -> Option<Subprocess> {
    IDLE.with_borrow_mut(|idle| {
        idle.retain_mut(|subprocess| matches!(subprocess.child.try_wait(), Ok(None)));
        idle.pop()
    })
}

struct Subprocess {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Subprocess {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(crate::system::own_program()?);
        command.arg0("flightdeck").arg(SUBPROCESS_ARGUMENT).current_dir("/").env("RUST_BACKTRACE", "0");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // In a group of its own, it does not get the terminal's Ctrl-C, which would fail its task.
        let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, requests, replies: BufReader::new(replies) })
    }

    async fn exchange(&mut self, request: &[u8], limit: Duration) -> Result<Vec<u8>, SubprocessError> {
        let exchange = async {
            let mut reply = Vec::new();
            // A write fails only if the subprocess has ended, and its exit status tells why.
            if self.requests.write_all(request).await.is_ok() && self.requests.write_all(b"\n").await.is_ok() {
                (&mut self.replies).take(MAX_REPLY).read_until(b'\n', &mut reply).await?;
            }
            if reply.ends_with(b"\n") {
                Ok(reply)
            } else if reply.len() as u64 == MAX_REPLY {
                Err(SubprocessError::TooLarge)
            } else if self.child.wait().await?.signal() == Some(Signal::TERM.as_raw()) {
                Err(SubprocessError::Terminated)
            } else {
                Err(SubprocessError::Crashed)
            }
        };
        tokio::time::timeout(limit, exchange).await.map_err(|_| SubprocessError::TimedOut(limit))?
    }
}

/// The subprocess's main function. It ends when its input closes, even in mid-request, so it never outlives its parent.
pub fn serve_subprocess() -> ExitCode {
    for (resource, limit) in [(Resource::Data, MAX_MEMORY), (Resource::Core, 0)] {
        let limit = getrlimit(resource).current.map_or(limit, |current| current.min(limit));
        // Not every system has these limits. A template's fuel still bounds its memory there.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    // If a container runs short of memory, the system should end this process rather than the engine.
    crate::system::offer_to_oom_killer();
    std::panic::set_hook(Box::new(|_| std::process::abort()));

    let (requests, received) = mpsc::channel::<String>();
    let work = move || {
        let mut output = io::BufWriter::new(io::stdout());
        for line in received {
            let request = serde_json::from_str(&line).map_err(|error| SubprocessError::from(error).to_string());
            drop(line);
            let reply = request.and_then(handle_request).map_err(|error| match error.len() {
                ..=MAX_ERROR => error,
                _ => summary_line(&error, MAX_ERROR),
            });
            serde_json::to_writer(&mut output, &reply)?;
            output.write_all(b"\n")?;
            output.flush()?;
        }
        io::Result::Ok(())
    };
    if std::thread::Builder::new().stack_size(MAX_STACK).spawn(work).is_err() {
        return ExitCode::FAILURE;
    }
    for line in io::stdin().lines().map_while(Result::ok) {
        let _ = requests.send(line);
    }
    ExitCode::SUCCESS
}

fn handle_request(request: SubprocessRequest) -> Result<Value, String> {
    match request {
        SubprocessRequest::Templates(batch) => batch.run().map(Value::Array),
        SubprocessRequest::Variables(text) => template::compile_variables(&text).map(Value::from_iter),
        SubprocessRequest::Validate { schema, value } => {
            CompiledSchema::try_from(schema)?.validate(&value).map(|()| Value::Null)
        }
    }
}
