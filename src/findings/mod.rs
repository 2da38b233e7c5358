//! What went wrong, what it cost, the line and the remedy. It does no I/O.
