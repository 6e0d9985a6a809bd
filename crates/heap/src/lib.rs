//! A precise, moving, generational heap with thread-local allocation.
