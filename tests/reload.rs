//! Hot swap and deoptimisation, through scripts that reload other versions of themselves.

mod support;

const MODES: [&[&str]; 4] = [&[], &["--tier", "interp"], &["--opt", "0"], &["--gc-stress", "--verify-heap"]];

/// Runs `script` with each `$V` as the first of `versions`. Its arguments are the paths of every version.
fn check_in(modes: &[&[&str]], script: &str, versions: &[&str], expected: &str) {
    let folder = tempfile::tempdir().unwrap();
    let write = |(index, version): (usize, &&str)| {
        let path = folder.path().join(format!("v{index}.still"));
        std::fs::write(&path, script.replace("$V", version)).unwrap();
        path.display().to_string()
    };
    let paths: Vec<String> = versions.iter().enumerate().map(write).collect();
    for mode in modes {
        let ran = support::run(
            ["run"].iter().chain(*mode).copied().chain([&paths[0]].into_iter().chain(&paths).map(String::as_str)),
        );
        assert_eq!((ran.status, &*ran.out, &*ran.err), (Some(0), expected, ""), "{mode:?}");
    }
}

fn check(script: &str, versions: &[&str], expected: &str) {
    check_in(&MODES, script, versions, expected);
}

#[test]
fn a_running_loop_sees_a_callee_that_it_had_inlined() {
    let script = r#"
        struct Tally { total: int, name: str }
        @inline fn step() -> int { $V }
        fn main() {
            let tally = Tally { total: 0, name: "t" + "ally" };
            var halves = 0.0;
            for i in 0..6000 {
                if i == 1000 { vm::reload(args()[1]); }
                if i == 4000 { vm::reload(args()[2]); }
                tally.total += step();
                halves += 0.5;
            }
            println("{tally.name} {tally.total} {halves}");
        }"#;
    check(script, &["1", "10", "1000"], "tally 2031000 3000.0\n");
}

#[test]
fn a_call_under_way_finishes_as_it_began() {
    let script = r#"
        @inline fn inner(path: str?) -> int? { if let path = path { vm::reload(path); } $V }
        @noinline fn outer(path: str?) -> float { inner(path)! as float + $V.5 }
        fn main() { println([outer(args()[1]), outer(nil)]); }"#;
    check(script, &["1", "2"], "[2.5, 4.5]\n");
}

#[test]
fn a_bad_version_changes_nothing() {
    let script = r#"
        $V
        fn main() {
            for i in 1..args().len() { try { vm::reload(args()[i]); } catch e { println(e.message.starts_with("cannot reload")); } }
            try { vm::reload("missing.still"); } catch e { println(f(S { n: 1 })); }
        }"#;
    let versions = [
        "struct S { n: int } fn f(s: S) -> int { 1 }",
        "struct S { n: int } fn f(s: S) -> int { 2",
        "struct S { n: int } fn f(s: S) -> float { 2.0 }",
    ];
    check(script, &versions, "true\ntrue\n1\n");
}

#[test]
fn closures_live_on_and_call_the_new_bodies() {
    let script = r#"
        fn base() -> int { $V }
        @noinline fn make(n: int) -> fn() -> int { || base() + n }
        fn main() {
            let kept = [make(10), base];
            vm::reload(args()[1]);
            vm::flush_code();
            vm::gc();
            println([kept[0](), kept[1](), make(20)()]);
        }"#;
    check(script, &["1", "2"], "[12, 2, 22]\n");
}

#[test]
fn errors_and_locks_pass_through_deoptimised_frames() {
    let script = r#"
        struct Cell { n: int }
        @noinline fn down(depth: int, cell: Cell) -> int {
            if depth == 0 { vm::reload(args()[1]); throw "bottom $V"; }
            let own = Cell { n: depth };
            if depth % 7 != 0 { return lock cell { down(depth - 1, cell) + own.n }; }
            try { down(depth - 1, cell) + own.n } catch e { if depth < 20 { throw e; } println(e.message); own.n }
        }
        fn main() {
            let cell = Cell { n: 0 };
            println(down(30, cell));
            println(spawn(|| lock cell { "free" }).join());
        }"#;
    check(script, &["1", "2"], "bottom 1\n255\nfree\n");
}

/// The workers spend much of their time in allocations and string natives, where there is no frame state.
#[test]
fn no_thread_runs_an_old_body_once_the_reload_has_returned() {
    let script = r#"
        struct Link { next: Link?, text: str }
        @inline fn version() -> int { $V }
        fn work(epoch: Atomic, stop: Atomic) -> int {
            var stale = 0;
            var link: Link? = nil;
            while stop.load() == 0 {
                link = Link { next: nil, text: "ab".repeat(300).to_upper() };
                let before = epoch.load();
                let seen = version();
                if before % 2 == 0 && epoch.load() == before && seen != before / 2 % 2 { stale += 1; }
            }
            stale
        }
        fn main() {
            let epoch = Atomic::new(0);
            let stop = Atomic::new(0);
            let workers = [spawn(|| work(epoch, stop)); 3];
            for round in 1..=30 {
                epoch.add(1);
                vm::reload(args()[round % 2]);
                epoch.add(1);
                sleep(round % 4 * 3);
            }
            stop.store(1);
            for worker in workers { println(worker.join()); }
        }"#;
    check_in(&[&[], &["--gc-stress=7", "--verify-heap"]], script, &["0", "1"], "0\n0\n0\n");
}

/// Each round enters a compiled loop from the interpreter and leaves it again. If that nested, the stack would run out.
#[test]
fn going_back_and_forth_does_not_deepen_the_stack() {
    let script = r#"
        @noinline fn work() -> int {
            var sum = 0;
            for round in 0..300 { for i in 0..2100 { if i == 2050 { vm::deoptimize(); } sum += i & $V; } }
            sum
        }
        fn main() { println(work()); }"#;
    check_in(&[&["--stack-size", "64k"]], script, &["1"], "315000\n");
}

#[test]
fn a_nest_of_loops_gets_back_into_compiled_code_for_good() {
    let script = "fn main() {
        var sum = 0;
        vm::deoptimize();
        for a in 0..20 { for b in 0..20 { for c in 0..1777 { sum += black_box(1); } } }
        println(sum);
    }";
    let ran = support::run_script(&["run", "--log", "deopt"], script);
    // Once on request, and once on the way out of each of the two inner loops.
    assert_eq!((&*ran.out, ran.err.lines().count()), ("710800\n", 3), "{}", ran.err);
}
