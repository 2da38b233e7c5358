//! `kernel_heap`: `malloc` or `new` returned NULL in a kernel.

use super::words::{self, plural};
use super::{Finding, Kind};
use crate::event::{Action, Caller, Catalog, Fact};
use crate::model::{ArenaAdvice, FirstNull, Heap, Moment};
use crate::units::{bytes, count, percent};

/// The highest fill in the launch that had the first NULL. Calls are recorded as they return, and a
/// NULL returns sooner than the calls that took the last room, so the fill at its record says little.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fullest {
    grid: u64,
    used: u64,
    moment: Moment,
    has_failed: bool,
    /// Its context is gone, and the next one numbers its launches anew.
    is_final: bool,
}

impl Fullest {
    pub fn observe(&mut self, action: &Action, heap: &Heap, now: Moment) {
        if let Some(Fact::Cleared { .. }) = action.fact() {
            *self =
                if self.has_failed { Self { is_final: true, ..*self } } else { Self::default() };
        }
        let Some(Caller::Gpu(thread)) = action.call().map(|call| call.caller) else { return };
        if !self.has_failed && thread.grid != self.grid {
            *self = Self { grid: thread.grid, ..Self::default() };
        }
        if self.is_final || thread.grid != self.grid {
            return;
        }
        self.has_failed |= matches!(action.fact(), Some(Fact::Failed(_)));
        let used = heap.level().used;
        if used > self.used {
            (self.used, self.moment) = (used, now);
        }
    }
}

pub fn finding(
    advice: ArenaAdvice,
    fullest: Fullest,
    heap: &Heap,
    catalog: &Catalog,
) -> Option<Finding> {
    let FirstNull { moment, failure, used } = advice.first_null?;
    let (moment, used) = if fullest.has_failed && fullest.used > used {
        (fullest.moment, fullest.used)
    } else {
        (moment, used)
    };
    let finding = Finding::new(Kind::KernelHeap, heap.id, moment, failure.call.stack, catalog);
    let kernel = words::kernel_of(&failure.call, catalog).unwrap_or("a kernel".into());
    // Without line information the site is the kernel's own name.
    let at = finding.site.as_ref().filter(|site| !kernel.ends_with(*site)).map(|_| finding.at());
    let thread = match failure.call.caller {
        Caller::Gpu(thread) => {
            format!(" (block {}, thread {})", count(thread.block), thread.thread)
        }
        _ => String::new(),
    };
    let fill = match advice.limit {
        Some(limit) => format!(
            "{} of its {} ({})",
            bytes(used),
            bytes(limit),
            percent(used as f64 / limit as f64)
        ),
        None => bytes(used),
    };
    let counts = heap.counts;
    let mut message = format!(
        "The in-kernel heap ran out: malloc of {} returned NULL in {kernel}{}{thread}. In that launch \
         blocks filled {fill}. {} of {} failed.",
        bytes(failure.requested),
        at.unwrap_or_default(),
        count(counts.failed),
        plural(counts.allocs + counts.failed, "allocation"),
    );
    let mut remedy = format!(
        "Call cudaDeviceSetLimit(cudaLimitMallocHeapSize, {}) before the first launch: that is {}, \
         and a lower bound, since the program may ask for more once its calls succeed. Check each \
         result for NULL.",
        advice.recommended,
        bytes(advice.recommended),
    );
    if counts.frees == 0 && counts.allocs > 0 {
        message += " No block was ever freed.";
        remedy += " Blocks outlive their kernel, so free those that are done with.";
    }
    let setting = Some(format!("cudaLimitMallocHeapSize={}", advice.recommended));
    Some(Finding {
        bytes: advice.needed,
        count: counts.failed,
        message,
        remedy,
        setting,
        ..finding
    })
}
