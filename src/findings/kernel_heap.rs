//! `kernel_heap`: `malloc` or `new` returned NULL in a kernel.

use super::words;
use super::{Finding, Kind};
use crate::event::{Caller, Catalog};
use crate::model::{ArenaAdvice, FirstNull, Heap};
use crate::units::{bytes, count, percent, plural};

pub fn finding(advice: ArenaAdvice, heap: &Heap, catalog: &Catalog) -> Option<Finding> {
    let FirstNull { moment, failure, used } = advice.first_null?;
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
