//! `oom`: a request that was refused, and why, judged at that moment.

mod elsewhere;
mod evidence;
mod verdict;

use std::sync::Arc;

use super::budget::Budget;
use super::{Finding, Kind};
use crate::event::{Catalog, Failure, Nanos};
use crate::model::{Heap, Model, Moment, site};
use crate::units::{bytes, count, duration, plural};
use evidence::Evidence;

const MAX_CAUSES: usize = 32;

/// One or more like failures.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub failure: Failure,
    pub count: u64,
    /// The size of the allocation that its thread got next.
    pub sequel: Option<u64>,
    moment: Moment,
    /// None where there were too many to look at each.
    evidence: Option<Arc<Evidence>>,
}

/// The failures of one heap.
#[derive(Clone, Debug, Default)]
pub struct Failures {
    causes: Vec<Refusal>,
    /// Pending bytes that became reusable since the heap's last call. An allocator waits for these
    /// before it gives up.
    pub just_reusable: u64,
    budget: Budget,
}

impl Failures {
    pub fn examine(&mut self, failure: &Failure, heap: &Heap, model: &Model) -> Refusal {
        let own = model.heaps_of(heap.info.process);
        let looks = self.budget.allows(heap, || own.map(|heap| heap.blocks().len()).sum());
        let evidence =
            looks.then(|| Evidence::gather(failure, heap, model, self.just_reusable).into());
        Refusal { failure: *failure, count: 1, sequel: None, moment: model.moment(), evidence }
    }

    pub fn add(&mut self, refusal: Refusal) {
        let obstacle =
            |of: &Refusal| of.evidence.as_ref().map(|seen| std::mem::discriminant(&seen.obstacle));
        let same = self.causes.iter().rposition(|cause| {
            cause.failure.call.stack == refusal.failure.call.stack
                && (refusal.evidence.is_none()
                    || (obstacle(cause) == obstacle(&refusal)
                        && cause.sequel.is_some() == refusal.sequel.is_some()))
        });
        // The last place is for all that find no other.
        match same.or((self.causes.len() > MAX_CAUSES).then_some(MAX_CAUSES)) {
            Some(place) => self.causes[place].count += refusal.count,
            None => self.causes.push(refusal),
        }
    }

    pub fn findings(&self, heap: &Heap, catalog: &Catalog) -> Vec<Finding> {
        let (retried, fatal): (Vec<_>, Vec<_>) = self.causes.iter().partition(|cause| {
            cause.sequel.is_some() && site::is_slab(catalog, heap.id, cause.failure.call.stack)
        });
        let mut findings: Vec<Finding> = Vec::new();
        for cause in fatal {
            let new = verdict::judge(cause, heap, catalog);
            match findings
                .iter_mut()
                .find(|old| (&old.site, old.verdict) == (&new.site, new.verdict))
            {
                Some(old) => old.count += new.count,
                None => findings.push(new),
            }
        }
        let crowded = self.causes.len() > MAX_CAUSES;
        for finding in findings.iter_mut().filter(|finding| finding.count > 1) {
            let among = if crowded { "here and at other sites" } else { "here" };
            finding.message +=
                &format!(" It is the first of {} failures {among}.", count(finding.count));
        }
        findings.extend(recovered(&retried, heap, catalog));
        findings
    }
}

/// A pool whose inside is not visible was refused, and got by on a later try.
fn recovered(retried: &[&Refusal], heap: &Heap, catalog: &Catalog) -> Option<Finding> {
    let Refusal { failure, moment, .. } = retried.first()?;
    let finding = Finding::new(Kind::Stall, heap.id, *moment, failure.call.stack, catalog);
    let count = retried.iter().map(|refusal| refusal.count).sum();
    let took = |refusal: &&Refusal| {
        refusal.failure.call.duration.unwrap_or(0).saturating_mul(refusal.count)
    };
    let time: Nanos = retried.iter().map(took).fold(0, u64::saturating_add);
    let message = format!(
        "The driver refused {}'s pool {}{}, and the pool recovered by trying again: {}, about {} in all.",
        site::owner(catalog, failure.call.stack)?.name,
        bytes(failure.requested),
        finding.at(),
        plural(count, "refusal"),
        duration(time),
    );
    let remedy =
        "The card is nearly full. Give the pool a limit that fits, or lower the peak.".into();
    Some(Finding { bytes: failure.requested, time: Some(time), count, message, remedy, ..finding })
}
