//! Runs one program in both tiers, in this process.

use std::fmt;

use fastrand::Rng;
use stillpoint::{
    Capture, Config, CountedLoops, Engine, Error, MethodPolls, PlantedFault, Poll, PollStress, Sink, SourceFile,
    Stress, Tier,
};

/// A bug to put in the compiler, to show that it would be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    Miscompile,
    MissingRoot,
}

/// How a program fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Agreed,
    /// It does not compile. For a program that has not been shrunk, that is a bug in the generator or the checker.
    Rejected,
    Differed,
    /// The process panicked, faulted or ran out of time.
    Crashed,
}

/// The options that a seed's program runs under.
#[derive(Clone)]
pub struct Trial {
    compiled: Config,
    interpreted: Config,
}

impl Trial {
    pub fn new(seed: u64, fault: Option<Fault>) -> Self {
        // Not the stream that made the program.
        let mut rng = Rng::with_seed(!seed);
        let mut interpreted = Config::trusted();
        interpreted.tier = Tier::Interp;
        interpreted.verify_heap = true;
        // Only young collections can show a missing write barrier.
        interpreted.gc_stress = if rng.bool() { Stress::Always } else { Stress::Random { seed } };
        interpreted.heap_max = Some(64 << 20);
        interpreted.stack_size = 1 << 20;

        let mut compiled = interpreted.clone();
        compiled.tier = Tier::Jit;
        compiled.optimize = rng.u8(..8) > 0;
        compiled.inline = rng.u8(..5) > 0;
        compiled.poll = [Poll::Page, Poll::Page, Poll::GlobalPage, Poll::Flag][rng.usize(..4)];
        compiled.counted_loops = match rng.u8(..6) {
            0 => CountedLoops::Omit,
            1 => CountedLoops::Poll,
            _ => CountedLoops::Strip,
        };
        compiled.method_polls = if rng.u8(..4) == 0 { MethodPolls::Entry } else { MethodPolls::Exit };
        let polls = if rng.u8(..32) == 0 { 5000 } else { 150 };
        let deoptimize_at = (rng.u8(..3) == 0).then(|| rng.u32(..40) >> rng.u32(..3));
        compiled.poll_stress = Some(PollStress { polls, deoptimize_at });
        let fault = fault.map(|fault| match fault {
            Fault::Miscompile => PlantedFault::Miscompile,
            Fault::MissingRoot => PlantedFault::MissingRoot,
        });
        // SAFETY: a trial runs in a worker process, whose crash is a verdict.
        unsafe { compiled.plant_fault(fault) };
        Self { compiled, interpreted }
    }

    /// The verdict, and what explains it.
    pub fn run(&self, source: &str) -> (Verdict, String) {
        let expected = match transcript(source, &self.interpreted) {
            Ok(expected) => expected,
            Err(error) => return (Verdict::Rejected, error.to_string()),
        };
        let found = transcript(source, &self.compiled).unwrap_or_else(|error| error.to_string());
        if found == expected {
            return (Verdict::Agreed, String::new());
        }
        let same = expected.lines().zip(found.lines()).take_while(|(a, b)| a == b).count();
        let [expected, found] = [&expected, &found].map(|text| text.lines().nth(same).unwrap_or("(nothing)"));
        (Verdict::Differed, format!("line {} of the output\ninterpreted: {expected}\ncompiled:    {found}", same + 1))
    }
}

/// All that the program prints, and the error that ends it.
fn transcript(source: &str, config: &Config) -> Result<String, Error> {
    let output = Capture::default();
    let mut config = config.clone();
    config.stdout = Sink::new(output.clone());
    let ending = match Engine::new(SourceFile::new("generated.still", source), config)?.run_main() {
        Ok(()) => String::new(),
        Err(Error::Script(error)) => error.report(),
        Err(error) => return Err(error),
    };
    Ok(output.take() + &ending)
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { optimize, inline, poll, counted_loops, method_polls, gc_stress, poll_stress, .. } = &self.compiled;
        write!(f, "optimize: {optimize}, inline: {inline}, poll: {poll:?}, counted loops: {counted_loops:?}, ")?;
        write!(f, "method polls: {method_polls:?}, stress: {gc_stress:?}, {poll_stress:?}")
    }
}
