//! Both ends of `attach`: a line with a question and a format, and a line of JSON with the answer.
//!
//! The socket is in Linux's abstract namespace, so it is no file and no port, and goes when the process does, however it
//! ends. Such a socket has no permissions, so each end asks the kernel who the other is.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use serde_json::{Value, json};
use stillpoint::Error;

use super::{Session, answers, background};
use crate::options::Format;
use crate::os;

/// No question is longer, or takes longer to say.
const LONGEST_QUESTION: u64 = 64;
const QUESTION_TIME: Duration = Duration::from_secs(10);
/// The wait after running out of descriptors, while the caller stays in the queue.
const RETRY_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, ValueEnum)]
pub enum Question {
    /// Each thread's state, calls and locks
    Threads,
    /// The cycles of threads that wait for one another
    Deadlocks,
    /// Run a full collection
    Gc,
    /// The live objects by type, after a full collection
    Heap,
    /// Threads, heap, code, and what each kind of stop has cost
    Stats,
    /// Read the script's files again, and swap in their functions
    Reload,
}

fn address(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("stillpoint/{pid}"))
}

/// Gives the answer, or what to tell the user.
pub fn ask(pid: u32, question: Question, format: Format, patience: Duration) -> Result<String, String> {
    let stream = address(pid).and_then(|address| UnixStream::connect_addr(&address)).ok();
    let is_that_process = |stream: &UnixStream| os::peer(stream).is_ok_and(|peer| peer.pid as u32 == pid);
    let Some(stream) = stream.filter(is_that_process) else {
        let exists = Path::new(&format!("/proc/{pid}")).exists();
        return Err(match exists {
            true => format!("process {pid} is not running a Stillpoint script"),
            false => format!("there is no process {pid}"),
        });
    };
    let words = [question.to_possible_value(), format.to_possible_value()].map(|word| word.expect("none is hidden"));
    // A process that refuses us hangs up without reading this, but still says why.
    _ = writeln!(&stream, "{} {}", words[0].get_name(), words[1].get_name());
    let mut line = String::new();
    let read = stream.set_read_timeout(Some(patience)).and_then(|()| BufReader::new(&stream).read_line(&mut line));
    if read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        return Err(format!("process {pid} has not answered within {}", humantime::format_duration(patience)));
    }
    let reply: Value = serde_json::from_str(&line).unwrap_or_default();
    match (reply["text"].as_str(), reply["error"].as_str()) {
        (Some(text), _) => Ok(text.into()),
        (None, Some(error)) => Err(error.into()),
        (None, None) => Err(format!("process {pid} hung up before it answered")),
    }
}

pub(super) fn listen() -> io::Result<UnixListener> {
    UnixListener::bind_addr(&address(std::process::id())?)
}

/// Answers on a thread of its own, as a stop may take any time. If that cannot be, the caller sees us hang up.
pub(super) fn accept(session: &'static Session, listener: &UnixListener) {
    let Ok((stream, _)) = listener.accept() else { return std::thread::sleep(RETRY_TIME) };
    if os::peer(&stream).is_ok_and(|peer| peer.uid == os::user()) {
        _ = background("attach", move || _ = converse(session, &stream));
    } else {
        _ = reply(&stream, Err(format!("process {} belongs to another user", std::process::id())));
    }
}

fn converse(session: &Session, stream: &UnixStream) -> io::Result<()> {
    let mut line = String::new();
    stream.set_read_timeout(Some(QUESTION_TIME))?;
    BufReader::new(stream.take(LONGEST_QUESTION)).read_line(&mut line)?;
    reply(stream, answer(session, line.trim_end()))
}

fn reply(mut stream: &UnixStream, answer: Result<String, String>) -> io::Result<()> {
    let reply = match answer {
        Ok(text) => json!({ "text": text }),
        Err(error) => json!({ "error": error }),
    };
    stream.write_all(format!("{reply}\n").as_bytes())
}

fn answer(session: &Session, line: &str) -> Result<String, String> {
    let (question, format) = line.split_once(' ').unwrap_or((line, ""));
    let (question, format) = (Question::from_str(question, false)?, Format::from_str(format, false)?);
    let engine = session.engine();
    Ok(match question {
        Question::Threads => answers::threads(&engine.glance_at_threads(), format),
        Question::Deadlocks => answers::deadlocks(engine.glance_at_threads(), format),
        Question::Gc => answers::collect(engine, format),
        Question::Heap => answers::census(engine, format),
        Question::Stats => answers::statistics(engine, session.start.elapsed(), format),
        Question::Reload => {
            let refusal = |error: Error| format!("the old code keeps running:\n{}", error.to_string().trim_end());
            let message = session.reload().map_err(refusal)?;
            format.choose(|| message, || json!({ "reloaded": true }))
        }
    })
}
