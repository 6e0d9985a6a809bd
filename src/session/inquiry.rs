//! Both ends of `attach`: a line with a question, and a line of JSON with the answer.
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
use stillpoint::{Engine, Error, LockedObject, ThreadDump, ThreadInfo};

use super::{Session, background};
use crate::os;
use crate::statistics::{operations_json, operations_table};
use crate::text::{bytes, counted, nanoseconds, table, time};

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

pub struct Answer {
    pub text: String,
    pub json: Value,
}

fn address(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("stillpoint/{pid}"))
}

/// Gives the answer, or what to tell the user.
pub fn ask(pid: u32, question: Question, patience: Duration) -> Result<Answer, String> {
    let stream = address(pid).and_then(|address| UnixStream::connect_addr(&address)).ok();
    let is_that_process = |stream: &UnixStream| os::peer(stream).is_ok_and(|peer| peer.pid as u32 == pid);
    let Some(stream) = stream.filter(is_that_process) else {
        let exists = Path::new(&format!("/proc/{pid}")).exists();
        return Err(match exists {
            true => format!("process {pid} is not running a Stillpoint script"),
            false => format!("there is no process {pid}"),
        });
    };
    let word = question.to_possible_value().expect("no question is hidden");
    // A process that refuses us hangs up without reading this, but still says why.
    _ = writeln!(&stream, "{}", word.get_name());
    let mut line = String::new();
    let read = stream.set_read_timeout(Some(patience)).and_then(|()| BufReader::new(&stream).read_line(&mut line));
    if read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        return Err(format!("process {pid} has not answered within {}", humantime::format_duration(patience)));
    }
    let mut reply: Value = serde_json::from_str(&line).unwrap_or_default();
    match (reply["text"].as_str(), reply["error"].as_str()) {
        (Some(text), _) => Ok(Answer { text: text.into(), json: reply["json"].take() }),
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
    reply(stream, Question::from_str(line.trim_end(), false).and_then(|question| answer(session, question)))
}

fn reply(mut stream: &UnixStream, answer: Result<Answer, String>) -> io::Result<()> {
    let reply = match answer {
        Ok(Answer { text, json }) => json!({ "text": text, "json": json }),
        Err(error) => json!({ "error": error }),
    };
    stream.write_all(format!("{reply}\n").as_bytes())
}

fn answer(session: &Session, question: Question) -> Result<Answer, String> {
    let engine = session.engine();
    Ok(match question {
        Question::Threads => threads(&engine.glance_at_threads()),
        Question::Deadlocks => deadlocks(engine.glance_at_threads()),
        Question::Gc => collect(engine),
        Question::Heap => census(engine),
        Question::Stats => statistics(engine, session.start.elapsed()),
        Question::Reload => {
            let refusal = |error: Error| format!("the old code keeps running:\n{}", error.to_string().trim_end());
            Answer { text: session.reload().map_err(refusal)?, json: json!({ "reloaded": true }) }
        }
    })
}

fn threads(dump: &ThreadDump) -> Answer {
    let object = |object: &LockedObject| json!({ "type": *object.type_name, "address": object.address });
    let thread = |thread: &ThreadInfo| {
        let frames = thread.trace.frames.iter();
        let frames = frames.map(|at| json!({ "function": *at.function, "file": *at.file, "line": at.line }));
        json!({
            "name": *thread.name,
            "state": thread.state.to_string(),
            "frames": frames.collect::<Value>(),
            "frames_left_out": thread.trace.gap.map_or(0, |(count, _)| count),
            "holds": thread.holds.iter().map(object).collect::<Value>(),
        })
    };
    let cycles = dump.deadlocks.iter().map(|cycle| cycle.iter().map(|name| &**name).collect::<Value>());
    let json = json!({ "threads": dump.threads.iter().map(thread).collect::<Value>(), "deadlocks": cycles.collect::<Value>() });
    Answer { text: dump.to_string(), json }
}

/// The part of a dump that is about its cycles.
fn deadlocks(mut dump: ThreadDump) -> Answer {
    let names: std::collections::HashSet<_> = dump.deadlocks.iter().flatten().collect();
    dump.threads.retain(|thread| names.contains(&thread.name));
    let answer = threads(&dump);
    if dump.deadlocks.is_empty() { Answer { text: "no deadlocks\n".into(), ..answer } } else { answer }
}

fn collect(engine: &Engine) -> Answer {
    let before = engine.heap_used();
    engine.collect_garbage();
    let after = engine.heap_used();
    Answer {
        text: format!("collected: {} -> {}\n", bytes(before), bytes(after)),
        json: json!({ "before_bytes": before, "after_bytes": after }),
    }
}

fn census(engine: &Engine) -> Answer {
    let census = engine.heap_census();
    let row = |objects: usize, size: usize, name: &str| [objects.to_string(), size.to_string(), name.into()];
    let total = row(census.iter().map(|it| it.objects).sum(), census.iter().map(|it| it.bytes).sum(), "(all)");
    let rows = census.iter().map(|it| row(it.objects, it.bytes, &it.type_name));
    let types = census.iter().map(|it| json!({ "type": *it.type_name, "objects": it.objects, "bytes": it.bytes }));
    Answer {
        text: table([">objects", ">bytes", "type"], rows.chain([total])),
        json: json!({ "types": types.collect::<Value>() }),
    }
}

fn statistics(engine: &Engine, uptime: Duration) -> Answer {
    let figures = engine.statistics();
    let text = format!(
        "uptime   {}\nthreads  {}\nheap     {} of at most {}\ncode     {} in {}\n\n{}",
        time(uptime),
        figures.threads,
        bytes(figures.heap_used_bytes),
        bytes(figures.heap_max_bytes),
        bytes(figures.code_bytes),
        counted(figures.compiled_functions, "function"),
        operations_table(&figures.operations),
    );
    let json = json!({
        "uptime_ns": nanoseconds(uptime),
        "threads": figures.threads,
        "heap_used_bytes": figures.heap_used_bytes,
        "heap_max_bytes": figures.heap_max_bytes,
        "compiled_functions": figures.compiled_functions,
        "code_bytes": figures.code_bytes,
        "operations": operations_json(&figures.operations),
    });
    Answer { text, json }
}
