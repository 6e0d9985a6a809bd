//! The Still language: source text to typed SSA.

pub mod mir;
