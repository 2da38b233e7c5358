//! The verdict on a failure, in words.

use super::Refusal;
use super::evidence::{Evidence, Obstacle};
use crate::event::{Api, Catalog, Failure, HeapKind};
use crate::findings::words::{self, allocator, capitalized, stream_name};
use crate::findings::{Finding, Kind, Verdict, pinned};
use crate::model::sites::{ByStack, SiteUse};
use crate::model::{Heap, LedgerItem, site};
use crate::units::{bytes, or_unknown};

/// Memory that no recorded process explains is another's only if there is more than drivers keep.
const MIN_UNRECORDED: u64 = 1 << 30;

struct Ruling {
    verdict: Verdict,
    reason: String,
    remedy: String,
    setting: Option<String>,
    culprits: Vec<SiteUse>,
}

impl Ruling {
    fn new(verdict: Verdict, reason: String, remedy: impl Into<String>) -> Self {
        Self { verdict, reason, remedy: remedy.into(), setting: None, culprits: Vec::new() }
    }

    /// Adds the sites, after an introduction such as `In the way:`.
    fn blaming(mut self, introduction: &str, stacks: &ByStack, catalog: &Catalog) -> Self {
        self.culprits = stacks.by_site(catalog);
        self.culprits.truncate(Finding::MAX_CULPRITS);
        if let Some(sites) = words::listed(&self.culprits) {
            self.reason += &format!(" {introduction} {sites}.");
        }
        self
    }
}

struct Case<'a> {
    failure: &'a Failure,
    seen: &'a Evidence,
    heap: &'a Heap,
    catalog: &'a Catalog,
}

pub fn judge(refusal: &Refusal, heap: &Heap, catalog: &Catalog) -> Finding {
    let Refusal { failure, moment, count, .. } = refusal;
    let ruling = match &refusal.evidence {
        _ if heap.info.kind == HeapKind::Pinned => Ruling::new(
            Verdict::Unknown,
            "It asked for pinned host memory, whose limit the trace does not show.".into(),
            "Pin less at once, and check the host's free memory and `ulimit -l`.",
        ),
        Some(seen) => Case { failure, seen, heap, catalog }.rule(),
        None => Ruling::new(
            Verdict::Unknown,
            "So many failures came before it that it was not examined.".into(),
            "Mend the earlier failures first.",
        ),
    };
    let finding = Finding::new(Kind::Oom, heap.id, *moment, failure.call.stack, catalog);
    let request = match failure.call.api {
        Api::Alloc => "A request for".into(),
        api => format!("{} of", api.name()),
    };
    let Ruling { verdict, reason, remedy, setting, culprits } = ruling;
    let message =
        format!("{request} {}{} was refused. {reason}", bytes(failure.requested), finding.at());
    Finding {
        verdict: Some(verdict),
        bytes: failure.requested,
        count: *count,
        message,
        remedy,
        setting,
        culprits,
        ..finding
    }
}

impl Case<'_> {
    fn rule(&self) -> Ruling {
        let (name, figures) = (allocator(&self.heap.info), &self.seen.figures);
        match &self.seen.obstacle {
            Obstacle::Pending(waiting, stacks) => Ruling::new(
                Verdict::Pending,
                format!(
                    "It would have fitted once pending frees had finished: {} was already freed, \
                     but still waiting for another stream's work.",
                    bytes(*waiting)
                ),
                "Synchronize the stream that used the block before asking again, or order the \
                 streams with wait_stream or an event in place of record_stream.",
            )
            .blaming("Waiting:", stacks, self.catalog),
            Obstacle::OtherStream(hole, region) => {
                let (owner, remedy) = if region.pool == 0 {
                    (
                        format!(
                            "{}, and the request was for {}",
                            stream_name(region.stream),
                            stream_name(self.failure.stream)
                        ),
                        "Allocate on one stream and hand the blocks to the others, or free what \
                         keeps the other stream's segment from being given back.",
                    )
                } else {
                    (
                        "a private pool, such as a CUDA graph's".into(),
                        "Let the graphs share one pool, or delete those that are no longer replayed.",
                    )
                };
                let reason = format!(
                    "{} had a hole of {} that fits, but it belongs to {owner}.",
                    capitalized(&name),
                    bytes(*hole)
                );
                Ruling::new(Verdict::OtherStream, reason, remedy).blaming(
                    "In the way:",
                    &self.seen.pins.by_stack,
                    self.catalog,
                )
            }
            Obstacle::Fragmented => {
                let holes = match figures.largest_hole {
                    Some(hole) if hole < self.failure.requested => {
                        format!("its largest hole was {}", bytes(hole))
                    }
                    Some(hole) => format!(
                        "its own rules, such as max_split_size_mb, kept it from using a hole of {}",
                        bytes(hole)
                    ),
                    None => "no part of that could serve it".into(),
                };
                let reason = format!(
                    "{} had {} free of the {} that it held{}, but {holes}.",
                    capitalized(&name),
                    or_unknown(figures.free(), bytes),
                    or_unknown(figures.reserved, bytes),
                    self.under_cap(),
                );
                let ruling = Ruling::new(Verdict::Fragmented, reason, "");
                let ruling = ruling.blaming(
                    "In the way, by the free bytes that they pin:",
                    &self.seen.pins.by_stack,
                    self.catalog,
                );
                let site = ruling.culprits.first().and_then(|culprit| culprit.site.as_deref());
                let (remedy, setting) = pinned::remedy(self.heap, &self.seen.pins, site);
                Ruling { remedy, setting, ..ruling }
            }
            Obstacle::Short => self.held_elsewhere().unwrap_or_else(|| self.full()),
        }
    }

    fn capacity(&self) -> Option<u64> {
        self.catalog.device(self.heap.info.process, self.heap.info.device)?.total
    }

    /// The cap, if it alone forbids the request.
    fn binding_cap(&self) -> Option<u64> {
        let wanted = self.seen.figures.reserved?.saturating_add(self.failure.requested);
        self.seen.cap.filter(|&cap| wanted > cap && self.capacity().is_none_or(|card| cap < card))
    }

    fn under_cap(&self) -> String {
        self.binding_cap().map(|cap| format!(" under a cap of {}", bytes(cap))).unwrap_or_default()
    }

    fn device_free(&self) -> Option<u64> {
        let ledger = &self.seen.ledger;
        let sampled = || {
            Some(
                self.capacity()?
                    .saturating_sub(ledger.total())
                    .saturating_sub(ledger.other_processes?),
            )
        };
        self.failure.device_free.or_else(sampled)
    }

    /// `(bytes, who, remedy)` of each other pool and process, largest first.
    fn holders(&self) -> Vec<(u64, String, String)> {
        let (seen, catalog) = (self.seen, self.catalog);
        let mut holders = Vec::new();
        let asker = site::owner(catalog, self.failure.call.stack).map(|owner| owner.name);
        for owner in seen.direct.by_owner(catalog).into_iter().filter(|owner| owner.opaque_pool) {
            let Some(name) = owner.library.filter(|name| Some(name) != asker.as_ref()) else {
                continue;
            };
            let remedy = match name.to_lowercase() {
                name if name.contains("xla") || name.contains("jax") => {
                    "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower XLA_PYTHON_CLIENT_MEM_FRACTION.".into()
                }
                name if name.contains("cupy") => "Call cupy.get_default_memory_pool().free_all_blocks(), or set CUPY_GPU_MEMORY_LIMIT.".into(),
                _ => format!("Give {name}'s pool a smaller size or a limit."),
            };
            holders.push((
                owner.bytes,
                format!("{name}'s pool (its inside is not visible)"),
                remedy,
            ));
        }
        for (pool, level) in &seen.pools {
            let Some(info) = catalog.heap(*pool) else { continue };
            // By the ledger, so that a pool inside another counts once.
            let entry =
                seen.ledger.entries.iter().find(|entry| entry.item == LedgerItem::Heap(*pool));
            let held = entry.map_or(0, |entry| entry.bytes);
            let remedy = match info.kind {
                _ if level.used > held / 2 => {
                    format!("Free what is live in {} first.", allocator(info))
                }
                HeapKind::Torch => "Call torch.cuda.empty_cache() before this allocation.".into(),
                HeapKind::Pool => {
                    "Trim that pool with cudaMemPoolTrimTo, or lower its release threshold.".into()
                }
                HeapKind::Graph => {
                    "Give the graphs' memory back with cudaDeviceGraphMemTrim.".into()
                }
                _ => "Let that allocator give its free memory back first.".into(),
            };
            holders.push((
                held,
                format!("{} (of which {} live)", allocator(info), bytes(level.used)),
                remedy,
            ));
        }
        let ledger = &seen.ledger;
        let unrecorded =
            match (ledger.other_processes, self.failure.device_free.zip(self.capacity())) {
                (Some(_), _) if ledger.per_device => {
                    ledger.unexplained.unwrap_or(0).max(0).unsigned_abs()
                }
                (None, Some((free, card))) => {
                    card.saturating_sub(free).saturating_sub(ledger.total())
                }
                _ => 0,
            };
        let unrecorded = if unrecorded >= MIN_UNRECORDED { unrecorded } else { 0 };
        holders.push((
            ledger.other_processes.unwrap_or(0).saturating_add(unrecorded),
            "other processes".into(),
            "See with nvidia-smi who else is on the card, and stop them or choose another device."
                .into(),
        ));
        holders.retain(|(held, ..)| *held > 0);
        holders.sort_by_key(|(held, ..)| std::cmp::Reverse(*held));
        holders
    }

    fn held_elsewhere(&self) -> Option<Ruling> {
        let (need, holders) = (self.failure.requested, self.holders());
        let (free, elsewhere) = (self.device_free(), holders.iter().map(|(held, ..)| *held));
        let elsewhere = elsewhere.fold(0, u64::saturating_add);
        let unsampled =
            || self.capacity().map(|card| card.saturating_sub(self.seen.ledger.total()));
        let would_fit = free.or_else(unsampled)?.saturating_add(elsewhere) >= need;
        if !would_fit || self.binding_cap().is_some() || self.has_room_on_card() {
            return None;
        }
        let named =
            holders.iter().take(3).map(|(held, who, _)| format!("{} by {who}", bytes(*held)));
        let reason = format!(
            "It would have fitted, but for memory held elsewhere: {}.{}",
            named.collect::<Vec<_>>().join(", "),
            self.card(),
        );
        Some(Ruling::new(Verdict::HeldElsewhere, reason, holders.into_iter().next()?.2))
    }

    /// Then a limit of the allocator's own refused the request. A sample may be stale, so only the
    /// figure of the failure itself can show that.
    fn has_room_on_card(&self) -> bool {
        const SLACK: u64 = 64 << 20;
        self.failure
            .device_free
            .is_some_and(|free| free.saturating_sub(SLACK) >= self.failure.requested)
    }

    fn card(&self) -> String {
        match (self.device_free(), self.capacity()) {
            (Some(free), Some(card)) => {
                format!(" The card had {} free of {}.", bytes(free), bytes(card))
            }
            (Some(free), None) => format!(" The card had {} free.", bytes(free)),
            _ => String::new(),
        }
    }

    fn full(&self) -> Ruling {
        let (figures, need) = (&self.seen.figures, self.failure.requested);
        let name = capitalized(&allocator(&self.heap.info));
        if let Some(card) = self.capacity().filter(|&card| need > card) {
            let reason = format!("That is more than the whole card, which has {}.", bytes(card));
            let remedy = "Check how the size is computed, for an overflow or a wrong shape. If it is right, work in pieces.";
            return Ruling::new(Verdict::Full, reason, remedy);
        }
        let live = or_unknown(figures.used.or(figures.requested), bytes);
        let Some(reserved) = figures.reserved else {
            let reason = format!(
                "{name} had {live} live, but the source does not say how much it held or could hold."
            );
            let remedy = "Compare the request and the live bytes with the pool's maximum size, or record the program with `gpuheap-top record`.";
            return Ruling::new(Verdict::Unknown, reason, remedy).blaming(
                "Largest:",
                &self.seen.live,
                self.catalog,
            );
        };
        let mut reason = format!(
            "{name} had {live} live in the {} that it held{}.{}",
            bytes(reserved),
            self.under_cap(),
            self.card()
        );
        let mut remedy = match self.heap.info.kind {
            HeapKind::Torch => "Need less at once: a smaller batch, activation checkpointing, lower precision, or `del` on tensors that are done with.",
            _ => "Need less at once: free blocks sooner, or work in smaller pieces.",
        }
        .to_owned();
        if self.binding_cap().is_some() || self.has_room_on_card() {
            if self.binding_cap().is_none() {
                reason += " So a limit set on the allocator refused it, not the card.";
            }
            remedy += match self.heap.info.kind {
                HeapKind::Torch => {
                    " Or raise the cap of torch.cuda.set_per_process_memory_fraction."
                }
                _ => " Or raise the allocator's limit.",
            };
        }
        Ruling::new(Verdict::Full, reason, remedy).blaming(
            "Largest:",
            &self.seen.live,
            self.catalog,
        )
    }
}
