//! `stillpoint ttsp`.

use crate::live::Live;
use crate::support::run_script;
use crate::{Scratch, assert_mentions, items, json, number};

/// Its loop is on line 4, and spends its time on lines 1 and 5.
fn cruncher(trips: &str) -> String {
    format!(
        "@inline fn mix(x: int) -> int {{ x * x * x + 1 }}
        @noinline fn crunch(trips: int) -> int {{
            var state = 1;
            for i in 0..trips {{
                state = mix(state) ^ i;
            }}
            state
        }}
        fn main() {{ eprintln(\"ready\"); println(\"chatter\"); loop {{ black_box(crunch(black_box({trips}))); }} }}"
    )
}

#[test]
fn it_ends_the_script_after_its_samples_and_prints_only_json() {
    let ran = run_script(&["ttsp", "--samples", "50", "--interval", "100us", "--format", "json"], &cruncher("1000"));
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let report = json(&ran.out);
    assert_eq!(report["samples"], 50);
    let [ttsp, stopped] = ["ttsp_ns", "stopped_ns"].map(|key| ["p50", "p99", "max"].map(|it| number(&report[key][it])));
    assert!(ttsp.is_sorted() && ttsp.iter().zip(stopped).all(|(&part, whole)| part <= whole), "{report}");
    assert!(items(&report["late"]).all(|late| late["thread"] == "main" && number(&late["max_ns"]) <= ttsp[2]));
    let blamed: u64 = items(&report["late"]).map(|late| number(&late["count"])).sum();
    assert_eq!(blamed + number(&report["idle_samples"]), 50);
}

#[test]
fn it_names_the_line_of_a_loop_that_has_no_poll() {
    let args = ["ttsp", "--samples", "12", "--counted-loops", "omit", "--format", "json"];
    let report = json(&run_script(&args, &cruncher("20_000_000")).out);
    let worst = &report["late"][0];
    assert_eq!((&worst["function"], &worst["line"]), (&"crunch".into(), &4.into()), "{report}");
    assert_eq!(worst["source"], "for i in 0..trips {");
}

#[test]
fn it_names_that_loop_also_if_the_stop_never_comes() {
    let scratch = Scratch::new();
    let script = scratch.write("a.still", &cruncher("1 << 60"));
    let mut live =
        Live::start(&["ttsp", "--samples=1000000", "--counted-loops=omit", "--safepoint-timeout=1s", &script]);
    live.err.until(".still:");
    live.signal(libc::SIGINT);
    assert_eq!(live.wait(), Err(libc::SIGINT));
    assert_mentions(&live.out.rest(), &["still waiting", "  a.still:4  for i in 0..trips {"]);
}

#[test]
fn names_stay_text_in_the_page_and_in_the_terminal() {
    let scratch = Scratch::new();
    let script = "fn main() { spawn_named(\"<script>\\u{1b}&\", || { loop {} }).join(); } // </td>";
    let args = ["ttsp", "--samples", "200", "--html", &scratch.path("page"), &scratch.write("<b>.still", script)];
    let ran = crate::support::run(args);
    assert_mentions(&ran.out, &["200 stops", "p99", "█", r"<script>\u{1b}&"]);
    let page = scratch.read("page");
    assert_mentions(&page, &[r"&lt;script&gt;\u{1b}&amp;", "&lt;b&gt;.still", "// &lt;/td&gt;", "<rect", "<circle"]);
    assert!(["<script", "<b>", "http:", "https:", "NaN"].iter().all(|text| !page.contains(text)), "{page}");
}

#[test]
fn a_script_that_ends_first_gives_no_figures() {
    let ran = run_script(&["ttsp", "--interval", "1h"], "fn main() {}");
    assert_eq!((ran.status, &*ran.out), (Some(1), ""));
    assert_mentions(&ran.err, &["ended before the first stop"]);
}
