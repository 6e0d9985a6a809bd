//! Tests of the heap through its public interface, against a mock embedder.

mod checking;
mod limits;
#[path = "../mock/mod.rs"]
mod mock;
mod model;
mod policy;
mod shapes;
mod threads;
