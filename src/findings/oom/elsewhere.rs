//! `held_elsewhere`: the other pools and processes on the card.

use std::cmp::Reverse;

use super::verdict::{Case, Ruling};
use crate::event::HeapKind;
use crate::findings::Verdict;
use crate::findings::words::allocator;
use crate::model::{LedgerItem, site};
use crate::units::bytes;

/// Memory that no recorded process explains is another's only if there is more than drivers keep.
const MIN_UNRECORDED: u64 = 1 << 30;

impl Case<'_> {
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
        holders.sort_by_key(|(held, ..)| Reverse(*held));
        holders
    }

    pub fn held_elsewhere(&self) -> Option<Ruling> {
        let (need, holders) = (self.failure.requested, self.holders());
        let (free, elsewhere) = (self.device_free(), holders.iter().map(|(held, ..)| *held));
        let elsewhere = elsewhere.fold(0, u64::saturating_add);
        let unsampled =
            || self.capacity().map(|card| card.saturating_sub(self.seen.ledger.total()));
        let would_fit = free.or_else(unsampled)?.saturating_add(elsewhere) >= need;
        if !would_fit || self.binding_cap().is_some() || self.has_room_on_card() {
            return None;
        }
        let named = holders
            .iter()
            .take(3)
            .filter(|(held, ..)| *held >= holders[0].0 / 20)
            .map(|(held, who, _)| format!("{} by {who}", bytes(*held)));
        let reason = format!(
            "It would have fitted, but for memory held elsewhere: {}.{}",
            named.collect::<Vec<_>>().join(", "),
            self.card(),
        );
        Some(Ruling::new(Verdict::HeldElsewhere, reason, holders.into_iter().next()?.2))
    }
}
