//! How fast `check` is: at start-up, and in lines a second as a program grows.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use stillpoint_lang::{NoImports, Options, SourceFile, check};

/// Ten lines that use generics, closures, optionals, patterns and strings.
fn statements(i: usize) -> String {
    format!(
        "    let xs{i} = List::new();
    for k in 0..n {{ xs{i}.push(Point {{ x: k * {i} + 1, y: k as float / 2.0 }}); }}
    xs{i}.sort_by(|a, b| a.x < b.x);
    var total{i} = 0;
    if let last = xs{i}.pop() {{ total{i} += last.x; }} else {{ total{i} -= 1; }}
    let shape{i} = if total{i} > n {{ Shape::Line(total{i}, n) }} else {{ nil }};
    match shape{i} {{
        Shape::Line(a, 0) | Shape::Line(_, a) => println(\"line {{a}} of {{total{i}}}\"),
        Shape::Dot | nil => {{}}
    }}
"
    )
}

fn program(lines: usize, one_function: bool) -> SourceFile {
    let mut text = String::from("struct Point { x: int, y: float }\nenum Shape { Dot, Line(int, int) }\n");
    text += "fn main() {\n    let n = 3;\n";
    for i in 0..lines / 10 {
        if !one_function {
            text += &format!("}} fn part{i}(n: int) {{");
        }
        text += &statements(i);
    }
    SourceFile::new("bench.still", text + "}\n")
}

fn run(file: &SourceFile) {
    check(file.clone(), &mut NoImports, Options::default()).unwrap();
}

fn benchmarks(criterion: &mut Criterion) {
    let hello = SourceFile::new("hello.still", "fn main() { println(\"hello\"); }");
    criterion.bench_function("check/one-line", |bencher| bencher.iter(|| run(&hello)));

    let mut group = criterion.benchmark_group("check");
    group.sample_size(10);
    for (shape, one_function) in [("many-functions", false), ("one-function", true)] {
        for lines in [2_000, 20_000, 200_000] {
            let file = program(lines, one_function);
            group.throughput(Throughput::Elements(lines as u64));
            group.bench_function(BenchmarkId::new(shape, lines), |bencher| bencher.iter(|| run(&file)));
        }
    }
}

criterion_group!(benches, benchmarks);
criterion_main!(benches);
