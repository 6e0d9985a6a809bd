//! Tests of the heap through its public interface, against a mock embedder.

#[path = "../mock/mod.rs"]
mod mock;
mod model;
