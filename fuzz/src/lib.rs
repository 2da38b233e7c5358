//! The targets lie with the tests, which keep them working.

#[path = "../../tests/cli/fuzzed/targets.rs"]
pub mod targets;
#[path = "../../tests/cli/fuzzed/unsealed.rs"]
pub mod unsealed;
