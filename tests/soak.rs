//! Runs `soak/soak.still` in every poll mode. `STILLPOINT_SOAK_SECONDS` gives the total time, which is short by default.

mod support;

use std::time::Duration;

const MODES: [&[&str]; 7] = [
    &["--poll", "page", "--heap-max", "32m"],
    &["--poll", "global-page", "--method-polls", "entry"],
    &["--poll", "flag", "--counted-loops", "poll", "--no-inline"],
    &["--suspend", "preemptive", "--counted-loops", "omit"],
    &["--gc-stress=3", "--verify-heap"],
    &["--opt", "0", "--poll", "global-page", "--gc-stress=4"],
    &["--tier", "interp"],
];
/// A longer soak is more runs, each of which starts and ends an engine under load.
const LONGEST_RUN: Duration = Duration::from_secs(20);
const THREADS: usize = 9;

#[test]
fn every_operation_under_load() {
    let total = Duration::from_secs(std::env::var("STILLPOINT_SOAK_SECONDS").map_or(7, |text| text.parse().unwrap()));
    let each = LONGEST_RUN.min(total / MODES.len() as u32);
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [0, 1].map(|version| {
        let path = folder.path().join(format!("v{version}.still"));
        let script = include_str!("soak/soak.still").replace("VERSION: int = 0", &format!("VERSION: int = {version}"));
        std::fs::write(&path, script).unwrap();
        path.display().to_string()
    });
    for mode in MODES.iter().cycle().take(total.div_duration_f64(each).round() as usize) {
        let ran = support::run([&["run"], *mode, &[&first, &each.as_millis().to_string(), &first, &second]].concat());
        assert_eq!((ran.status, &*ran.err, ran.out.lines().count()), (Some(0), "", THREADS), "{mode:?}");
        println!("{mode:?}, rounds: {}", ran.out.trim_end().replace('\n', ", "));
    }
}
