//! Embed Still: fast scripts that you can stop, limit and call from many threads.
