//! What crosses the boundary, and the checks that guard it.

use std::fmt::Debug;

use stillpoint::{Config, Error, Handle, Param, Value};

use crate::{load, stressed, thrown};

/// The script prints what it sees, so a mistake in one direction cannot cancel the same mistake in the other.
fn crosses<T>(ty: &str, cases: &[(T, &str)])
where
    T: Value + Debug + PartialEq + for<'a> Param<Lent<'a> = T>,
{
    for mut config in stressed() {
        config.host.function("echo", |_: &str, value: T, _: String| value);
        let text = format!(
            r#"fn show(before: str, value: {ty}, after: str) -> str {{ "{{before}}{{value}}{{after}}" }}
               fn relay(value: {ty}) -> {ty} {{ echo("a".repeat(2), value, "b".repeat(2)) }}"#
        );
        let engine = load(&text, config);
        let show = engine.function::<fn(String, T, String) -> String>("show").unwrap();
        let relay = engine.function::<fn(T) -> T>("relay").unwrap();
        for (value, shown) in cases {
            assert_eq!(show.call(&engine, "<<", value, ">>").unwrap(), format!("<<{shown}>>"));
            assert_eq!(relay.call(&engine, value).unwrap(), *value);
        }
    }
}

#[test]
fn scalars_and_strings_cross() {
    crosses("int", &[(i64::MIN, "-9223372036854775808"), (7, "7")]);
    crosses("float", &[(-2.5, "-2.5")]);
    crosses("bool", &[(true, "true"), (false, "false")]);
    crosses("()", &[((), "()")]);
    let long = "é".repeat(40_000);
    crosses("str", &[(String::new(), ""), ("a\0ü".into(), "a\0ü"), (long.clone(), &long)]);
}

#[test]
fn optionals_cross() {
    crosses("float?", &[(None, "nil"), (Some(0.0), "0.0")]);
    crosses("()?", &[(None, "nil"), (Some(()), "()")]);
    crosses("str?", &[(None, "nil"), (Some("ab".to_owned()), "ab")]);
    crosses("bool??", &[(None, "nil"), (Some(None), "nil"), (Some(Some(false)), "false")]);
    crosses("str??", &[(None, "nil"), (Some(None), "nil"), (Some(Some("ab".to_owned())), "ab")]);
}

#[test]
fn arrays_cross() {
    crosses("[int]", &[(vec![], "[]"), (vec![1, -2], "[1, -2]")]);
    crosses("[[bool]]", &[(vec![vec![true, false], vec![]], "[[true, false], []]")]);
    crosses("[float?]", &[(vec![Some(1.5), None], "[1.5, nil]")]);
    crosses("[()?]", &[(vec![None, Some(())], "[nil, ()]")]);
    crosses("[str??]", &[(vec![Some(Some("ab".to_owned())), Some(None), None], r#"["ab", nil, nil]"#)]);
}

#[test]
fn a_result_survives_a_collection_at_the_exit_poll() {
    for config in stressed() {
        let engine = load(r#"fn tag(n: int) -> [str] { ["n={n}"] }"#, config);
        assert_eq!(engine.function::<fn(i64) -> Vec<String>>("tag").unwrap().call(&engine, 7).unwrap(), ["n=7"]);
    }
}

#[test]
fn large_arrays_cross() {
    let engine = load(
        "fn turn(xs: [float], ys: [str]) -> [float] { xs.reverse(); xs[0] = ys[9999].to_float()!; xs }",
        Config::default(),
    );
    let turn = engine.function::<fn(Vec<f64>, Vec<String>) -> Vec<f64>>("turn").unwrap();
    let numbers: Vec<f64> = (0..10_000).map(f64::from).collect();
    let texts: Vec<String> = numbers.iter().map(f64::to_string).collect();
    assert!(turn.call(&engine, &numbers, texts).unwrap().iter().eq(numbers.iter().rev()));
}

#[test]
fn eight_arguments_arrive_in_order() {
    let text = r#"fn f(a: int?, b: float, c: (), d: str, e: bool, f: [int], g: float?, h: int) -> str {
        "{a} {b} {d} {e} {f} {g} {h}"
    }"#;
    for config in stressed() {
        let engine = load(text, config);
        let f = engine.function::<fn(Option<i64>, f64, (), String, bool, Vec<i64>, Option<f64>, i64) -> String>("f");
        let shown = f.unwrap().call(&engine, Some(1), 2.0, (), "three", true, [4, 5], None::<f64>, 6);
        assert_eq!(shown.unwrap(), "1 2.0 three true [4, 5] nil 6");
    }
}

#[test]
fn a_function_is_found_by_name_and_type() {
    let engine =
        load("struct P {} impl P { fn get(self) -> [int]? { nil } } fn go() {} fn any<T>(x: T) {}", Config::default());
    let mut exports: Vec<_> =
        engine.exports().iter().map(|it| format!("{}: {} {}", it.name, it.signature, it.is_runnable)).collect();
    exports.sort();
    assert_eq!(exports, ["P::get: fn(P) -> [int]? false", "go: fn() true"]);
    assert!(engine.function::<fn(Handle) -> Option<Vec<i64>>>("P::get").is_ok());
    assert_eq!(
        engine.function::<fn(Handle) -> Vec<i64>>("P::get").unwrap_err().to_string(),
        "`P::get` has the type `fn(P) -> [int]?`, but `fn(_) -> [int]` was expected"
    );
    assert!(matches!(engine.function::<fn(i64)>("go"), Err(Error::WrongType { .. })));
    assert!(matches!(engine.run("P::get"), Err(Error::WrongType { .. })));
    assert!(matches!(engine.function::<fn(i64)>("any"), Err(Error::NoSuchFunction(_))));
}

const BOXES: &str = "
    struct A { n: int }
    struct B { s: str }
    fn a(n: int) -> A { A { n } }
    fn read(a: A) -> int { a.n }
    fn b(b: B) -> str { b.s }
    fn adder(n: int) -> fn(int) -> int { |m| m + n }
    fn first(xs: [str]) -> str { xs[0] }";

#[test]
fn handles_follow_objects_that_move() {
    for config in stressed() {
        let engine = load(BOXES, config);
        let (make, read) = (engine.function::<fn(i64) -> Handle>("a"), engine.function::<fn(Handle) -> i64>("read"));
        let handles: Vec<_> = (0..20).map(|n| make.as_ref().unwrap().call(&engine, n).unwrap()).collect();
        let add = engine.function::<fn(i64) -> Handle<fn(i64) -> i64>>("adder").unwrap().call(&engine, 40).unwrap();
        let words = engine.handle(["one", "two"]).unwrap();
        words.set(&engine, 0, "new").unwrap();
        engine.collect_garbage();

        assert!(handles.iter().map(|handle| read.as_ref().unwrap().call(&engine, handle).unwrap()).eq(0..20));
        assert_eq!(add.call(&engine, 2).unwrap(), 42);
        let first = engine.function::<fn(Handle<Vec<String>>) -> String>("first").unwrap();
        assert_eq!(first.call(&engine, &words).unwrap(), "new");
        assert_eq!((words.len(&engine).unwrap(), &*words.at(&engine, 1).unwrap()), (2, "two"));
        assert_eq!(words.get(&engine).unwrap(), ["new", "two"]);
        assert!(thrown(words.at(&engine, 2)).starts_with("index out of bounds"));

        drop(handles);
        assert!(engine.heap_census().iter().all(|it| &*it.type_name != "A"));
    }
}

#[test]
fn a_handle_of_another_type_or_engine_is_refused() {
    let [ours, theirs] = [(); 2].map(|()| load(BOXES, Config::default()));
    let make = ours.function::<fn(i64) -> Handle>("a").unwrap();
    let (a, text) = (make.call(&ours, 1).unwrap(), ours.handle("text").unwrap());
    let add = ours.function::<fn(i64) -> Handle>("adder").unwrap().call(&ours, 1).unwrap();
    let add = add.cast::<fn(i64) -> i64>().unwrap();

    let wrong = ours.function::<fn(Handle) -> String>("b").unwrap().call(&ours, &a);
    assert_eq!(wrong.unwrap_err().to_string(), "the object has the type `A`, but `B` was expected");
    assert!(matches!(a.cast::<String>(), Err(Error::WrongType { .. })));
    assert!(matches!(ours.handle([true]), Err(Error::Host(_))));

    drop(ours);
    let read = theirs.function::<fn(Handle) -> i64>("read").unwrap();
    assert!(matches!(read.call(&theirs, &a), Err(Error::WrongEngine)));
    assert!(matches!(make.call(&theirs, 1), Err(Error::WrongEngine)));
    assert!(matches!(add.call(&theirs, 1), Err(Error::WrongEngine)));
    assert!(matches!(text.get(&theirs), Err(Error::WrongEngine)));
}

#[test]
fn a_later_type_of_the_same_name_is_another_type() {
    let engine = load("fn make() -> List<int> { List::new() }", Config::default());
    let list = engine.function::<fn() -> Handle>("make").unwrap().call(&engine).unwrap();
    engine.reload(crate::source("struct List<T> { n: T } fn read(list: List<int>) -> int { list.n }")).unwrap();
    let read = engine.function::<fn(Handle) -> i64>("read").unwrap();
    assert!(matches!(read.call(&engine, list), Err(Error::WrongType { .. })));
}

#[test]
fn a_small_heap_cannot_make_a_huge_copy() {
    let mut config = Config::default();
    config.heap_max = Some(8 << 20);
    let engine = load(r#"fn bomb() -> [str] { let s = "x".repeat(100000); [s; 100000] }"#, config);
    let bomb = engine.function::<fn() -> Vec<String>>("bomb").unwrap();
    assert!(thrown(bomb.call(&engine).map(drop)).contains("the host's copy"));
}
