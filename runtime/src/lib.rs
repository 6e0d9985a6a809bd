//! Stops threads that run Cranelift code: trap handler, safepoints, handshakes and safe regions.
