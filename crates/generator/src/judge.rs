//! Runs trials in a worker process, so that a crash or a hang is one more verdict, and can be shrunk like any other.
//!
//! One worker serves until it dies. It reads a seed and a program, each ended by a zero byte, and writes its
//! explanation, a zero byte and its verdict. Its panics go down the same pipe.

use std::fmt;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use clap::ValueEnum;

use crate::{Fault, Program, Trial, Verdict, generate};

/// A trial takes milliseconds. This leaves room for an emulator on a busy machine.
const TRIAL_SECONDS: u32 = 60;

const VERDICTS: [Verdict; 3] = [Verdict::Agreed, Verdict::Rejected, Verdict::Differed];

/// The worker's side.
pub fn serve(fault: Option<Fault>) -> io::Result<()> {
    // The engine may be left in any state, and its other threads would wait for this one for ever.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    let mut fields = io::stdin().lock().split(0).map(|field| String::from_utf8(field?).map_err(io::Error::other));
    while let (Some(seed), Some(source)) = (fields.next(), fields.next()) {
        let trial = Trial::new(seed?.parse().map_err(io::Error::other)?, fault);
        // SAFETY: it takes no pointer. The signal's default action ends the process.
        unsafe { libc::alarm(TRIAL_SECONDS) };
        let (verdict, explanation) = trial.run(&source?);
        let mut output = io::stdout().lock();
        output.write_all(&[explanation.as_bytes(), &[0, verdict as u8]].concat())?;
        output.flush()?;
    }
    Ok(())
}

struct Worker {
    child: Child,
    answers: BufReader<PipeReader>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.child.wait();
    }
}

/// A program on which the tiers do not agree.
pub struct Failure {
    pub seed: u64,
    pub verdict: Verdict,
    pub explanation: String,
    pub program: Program,
}

/// A script that can be run as it is.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.program.source())?;
        writeln!(f, "// seed {}: {:?}\n// {}", self.seed, self.verdict, Trial::new(self.seed, None))?;
        self.explanation.lines().try_for_each(|line| writeln!(f, "// {line}"))
    }
}

pub struct Judge {
    binary: PathBuf,
    fault: Option<Fault>,
    worker: Option<Worker>,
}

impl Judge {
    /// `binary` is this crate's.
    pub fn new(binary: impl Into<PathBuf>, fault: Option<Fault>) -> Self {
        Self { binary: binary.into(), fault, worker: None }
    }

    /// Tries the program of one seed.
    pub fn try_seed(&mut self, seed: u64) -> io::Result<Option<Failure>> {
        let program = generate(seed);
        let (verdict, explanation) = self.ask(seed, &program)?;
        Ok((verdict != Verdict::Agreed).then_some(Failure { seed, verdict, explanation, program }))
    }

    /// The smallest program that can be found to get the same verdict.
    pub fn shrink(&mut self, failure: Failure) -> Failure {
        let Failure { seed, verdict, mut explanation, program } = failure;
        // Nearly any deletion gets a program rejected, for some other reason.
        if verdict == Verdict::Rejected {
            return Failure { seed, verdict, explanation, program };
        }
        let program = program.shrink(|candidate| match self.ask(seed, candidate) {
            Ok(answer) if answer.0 == verdict => {
                explanation = answer.1;
                true
            }
            _ => false,
        });
        Failure { seed, verdict, explanation, program }
    }

    fn start_worker(&self) -> io::Result<Worker> {
        // Cargo's variable names the emulator that this process is under, if any.
        let variable = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", std::env::consts::ARCH.to_uppercase());
        let runner = std::env::var(variable).unwrap_or_default();
        let words: Vec<_> = runner.split_whitespace().map(AsRef::as_ref).chain([self.binary.as_os_str()]).collect();
        let fault = self.fault.and_then(|fault| fault.to_possible_value());
        let (answers, writer) = io::pipe()?;
        let child = Command::new(words[0])
            .args(&words[1..])
            .arg("--worker")
            .args(fault.map(|fault| format!("--plant={}", fault.get_name())))
            // Shrinking a panic repeats it hundreds of times, and a backtrace is slow.
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        Ok(Worker { child, answers: BufReader::new(answers) })
    }

    fn ask(&mut self, seed: u64, program: &Program) -> io::Result<(Verdict, String)> {
        let mut worker = self.worker.take().map_or_else(|| self.start_worker(), Ok)?;
        let question = format!("{seed}\0{}\0", program.source());
        worker.child.stdin.as_mut().expect("it is piped").write_all(question.as_bytes())?;
        let (mut explanation, mut verdict) = (Vec::new(), [0]);
        worker.answers.read_until(0, &mut explanation)?;
        let explanation = String::from_utf8_lossy(&explanation).trim_end_matches('\0').to_owned();
        if worker.answers.read(&mut verdict)? == 0 {
            return Ok((Verdict::Crashed, format!("{explanation}{}", worker.child.wait()?)));
        }
        self.worker = Some(worker);
        Ok((VERDICTS[usize::from(verdict[0])], explanation))
    }
}
