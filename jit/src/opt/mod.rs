//! Optimisation passes over MIR.
