//! Roto cannot interrupt a script, so it has no such row.

use roto::{FileTree, List, RotoString, Runtime, library};

use crate::Bench;

const ADD: &str = "fn add(a: i64, b: i64) -> i64 { a + b }";
const REST: &str = "
    fn count(n: i64) -> i64 { let sum = 0; while sum < n { sum = host_add(sum, 1); } sum }
    fn length(text: String) -> u64 { text.bytes().len() }
    fn last(numbers: List[i64]) -> i64? { numbers.get(numbers.len() - 1) }";

pub fn run(bench: &Bench) {
    let host = library! {
        fn host_add(a: i64, b: i64) -> i64 { a + b }
    };
    let runtime = Runtime::from_lib(host).unwrap();
    let mut script = FileTree::test_file("bench.roto", &[ADD, REST].concat(), 0).compile(&runtime).unwrap();

    let add = script.get_function::<fn(i64, i64) -> i64>("add").unwrap();
    bench.call_in(|a, b| add.call(a, b));
    let count = script.get_function::<fn(i64) -> i64>("count").unwrap();
    bench.call_out("call out", |n| count.call(n));
    let length = script.get_function::<fn(RotoString) -> u64>("length").unwrap();
    bench.string(|text| length.call(text.into()) as i64);
    let last = script.get_function::<fn(List<i64>) -> Option<i64>>("last").unwrap();
    bench.array(|numbers| last.call(numbers.into()).unwrap());
    bench.create(|| {
        let mut script = FileTree::test_file("add.roto", ADD, 0).compile(&Runtime::new()).unwrap();
        script.get_function::<fn(i64, i64) -> i64>("add").unwrap().call(40, 2)
    });
}
