//! What went wrong in a history, what it cost, where, and the remedy. `docs/findings.md` has the
//! rules. Each kind is a small type that follows the events and then speaks; [`Detector`] runs them.

mod aside;
mod bad_free;
mod budget;
mod cache_misses;
mod churn;
mod detector;
mod finding;
mod kernel_heap;
mod leak;
mod oom;
mod pinned;
mod pool_release;
mod retry;
mod savings;
mod slow_calls;
#[cfg(test)]
mod tests;
mod tracks;
mod words;

pub use detector::Detector;
pub use finding::{Finding, Kind, Verdict, first_oom};
pub use savings::{quote, trial};
pub use slow_calls::is_stall;
pub use words::stream_name;
