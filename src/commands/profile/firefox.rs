//! `--firefox`: every sample, with its thread and time, in the Firefox profiler's processed format.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, Frame, FrameFlags, FrameInfo, ProcessHandle, Profile, ThreadHandle, Timestamp,
};
use stillpoint::StackSample;

use super::tally::{activity_name, calls};
use crate::text::nanoseconds;

const COLOURS: [(&str, CategoryColor); 5] = [
    ("compiled", CategoryColor::Green),
    ("interpreted", CategoryColor::Yellow),
    ("native", CategoryColor::Blue),
    ("gc", CategoryColor::Orange),
    ("runtime", CategoryColor::Purple),
];

pub struct Firefox {
    profile: Profile,
    process: ProcessHandle,
    threads: HashMap<u64, ThreadHandle>,
    categories: HashMap<&'static str, CategoryHandle>,
    start: Instant,
    interval: Duration,
}

impl Firefox {
    pub fn new(script: &str, interval: Duration) -> Self {
        let mut profile = Profile::new("Stillpoint", SystemTime::now().into(), interval.into());
        profile.set_symbolicated(true);
        Self {
            process: profile.add_process(script, std::process::id(), Timestamp::from_nanos_since_reference(0)),
            categories: COLOURS.map(|(name, colour)| (name, profile.add_category(name, colour))).into(),
            threads: HashMap::new(),
            start: Instant::now(),
            profile,
            interval,
        }
    }

    pub fn add(&mut self, sample: &StackSample) {
        let (profile, time) =
            (&mut self.profile, Timestamp::from_nanos_since_reference(nanoseconds(sample.time - self.start)));
        let thread = *self.threads.entry(sample.thread_id).or_insert_with(|| {
            let thread = profile.add_thread(self.process, sample.thread_id as u32, time, sample.thread_id == 0);
            profile.set_thread_name(thread, &sample.thread);
            thread
        });
        // The viewer colours a sample by its innermost frame.
        let mut frames: Vec<_> = calls(sample)
            .map(|callee| FrameInfo {
                frame: Frame::Label(profile.intern_string(&callee.name)),
                category_pair: self.categories["compiled"].into(),
                flags: FrameFlags::empty(),
            })
            .collect();
        if let Some(innermost) = frames.last_mut() {
            innermost.category_pair = self.categories[activity_name(&sample.activity)].into();
        }
        let stack = profile.intern_stack_frames(thread, frames.into_iter());
        profile.add_sample(thread, time, stack, self.interval.into(), 1);
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, &self.profile)?)
    }
}
