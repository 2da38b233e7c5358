//! Reads and rewrites GPU module images. It calls no driver, so it is tested without a GPU.
