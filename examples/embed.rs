//! A host that prices orders with a script: host functions and objects, typed calls from several threads, a handle,
//! a deadline and a reload.
//!
//! Run it with `cargo run --example embed`.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use stillpoint::{Config, Engine, Error, Handle, HostType, SourceFile};

const RULES: &str = "
const DISCOUNT: float = 0.0;

struct Till { orders: int }

fn open() -> Till { Till { orders: 0 } }

fn orders(till: Till) -> int { lock till { till.orders } }

fn total(till: Till, catalogue: Catalogue, items: [str]) -> float {
    var sum = 0.0;
    for item in items { sum += catalogue.price(item); }
    lock till { till.orders += 1; }
    sum * (1.0 - DISCOUNT)
}

fn haggle() { loop {} }
";

struct Catalogue(HashMap<&'static str, f64>);

impl HostType for Catalogue {
    const NAME: &str = "Catalogue";
}

fn main() -> Result<(), Error> {
    let mut config = Config::default();
    config.heap_max = Some(64 << 20);
    config.host.function("Catalogue::price", |catalogue: &Catalogue, item: &str| {
        catalogue.0.get(item).copied().ok_or_else(|| format!("we sell no {item}"))
    });
    let engine = Engine::load(SourceFile::new("rules.still", RULES), config)?;

    // Each type is checked here, once.
    let till = engine.function::<fn() -> Handle>("open")?.call(&engine)?;
    let total = engine.function::<fn(Handle, Arc<Catalogue>, Vec<String>) -> f64>("total")?;
    let catalogue = Arc::new(Catalogue(HashMap::from([("tea", 2.5), ("cake", 3.5)])));
    let order = |items: &[&str]| total.call(&engine, &till, &catalogue, items);

    thread::scope(|scope| {
        let clerks = [(); 4].map(|()| scope.spawn(|| (0..10_000).try_for_each(|_| order(&["tea"]).map(drop))));
        clerks.into_iter().try_for_each(|clerk| clerk.join().expect("a clerk does not panic"))
    })?;
    println!("orders taken: {}", engine.function::<fn(Handle) -> i64>("orders")?.call(&engine, &till)?);

    if let Err(Error::Script(error)) = order(&["tea", "caviar"]) {
        print!("{}", error.report());
    }

    let haggle = engine.function::<fn()>("haggle")?;
    if let Err(error) = engine.with_timeout(Duration::from_millis(10), || haggle.call(&engine)) {
        println!("haggling ended: {error}");
    }

    println!("tea and cake: {}", order(&["tea", "cake"])?);
    engine.reload(SourceFile::new("rules.still", RULES.replace("float = 0.0", "float = 0.25")))?;
    println!("tea and cake, in the sale: {}", order(&["tea", "cake"])?);

    for totals in engine.statistics().operations {
        println!("{}: {} stops, {:?} in all", totals.operation, totals.count, totals.stopped.total);
    }
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
