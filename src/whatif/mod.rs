//! Replays a heap's requests through other allocators. It does no I/O.
