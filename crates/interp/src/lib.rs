//! An interpreter for Still's MIR.
