//! Optimises Still's MIR and compiles it with Cranelift.

pub mod opt;
