//! An allocator with its settings, as the user writes it.

use std::fmt;
use std::str::FromStr;

use super::TorchConfig;
use crate::event::HeapKind;
use crate::model::CacheConfig;
use crate::units;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Config {
    Torch(TorchConfig),
    Buckets { capacity: u64 },
    AsyncPool { threshold: u64 },
}

impl Config {
    pub const EXPANDABLE: Self =
        Self::Torch(TorchConfig { expandable: true, ..TorchConfig::DEFAULT });
    const KEEPING_POOL: Self = Self::AsyncPool { threshold: u64::MAX };

    pub(super) fn remedies(kind: HeapKind) -> Vec<Self> {
        match kind {
            HeapKind::Torch => vec![Self::EXPANDABLE],
            _ => vec![
                Self::KEEPING_POOL,
                Self::Buckets { capacity: CacheConfig::default().capacity },
            ],
        }
    }

    /// What a search tries, the simplest change first.
    pub(super) fn candidates(kind: HeapKind, recorded: TorchConfig) -> Vec<Self> {
        if kind != HeapKind::Torch {
            let sizes = [128, 512, 2048, 8192].map(|size| size * MIB);
            let pools = [u64::MAX, 0].into_iter().chain(sizes);
            let pools = pools.map(|threshold| Self::AsyncPool { threshold });
            return pools.chain(sizes.map(|capacity| Self::Buckets { capacity })).collect();
        }
        let split = |megabytes| TorchConfig {
            max_split_size: Some(megabytes * MIB),
            ..TorchConfig::DEFAULT
        };
        let collect = |share| TorchConfig { gc_threshold: Some(share), ..TorchConfig::DEFAULT };
        let expandable = TorchConfig { expandable: true, ..TorchConfig::DEFAULT };
        let others = [TorchConfig::DEFAULT, expandable]
            .into_iter()
            .chain([1024, 512, 256, 128, 64, 32].map(split))
            .chain([16, 8, 4, 2].map(|count| TorchConfig::DEFAULT.with_divisions(count)))
            .chain([0.8, 0.6].map(collect))
            .chain([expandable, split(512), split(128)].map(|config| config.with_divisions(4)));
        let others = others.filter(|config| *config != recorded);
        [recorded].into_iter().chain(others).map(Self::Torch).collect()
    }

    pub fn collects_garbage(&self) -> bool {
        matches!(self, Self::Torch(config) if config.gc_threshold.is_some())
    }

    /// How to put it into effect: a line to paste, where there is one.
    pub fn advice(&self) -> String {
        match *self {
            Self::Torch(config) => {
                let value = config.to_string();
                let quote = if value.contains('[') { "'" } else { "" };
                format!("{}={quote}{value}{quote}", TorchConfig::VARIABLE)
            }
            Self::Buckets { capacity } => format!(
                "a cache of size buckets in front of cudaMalloc, with a capacity of {}",
                units::bytes(capacity)
            ),
            Self::AsyncPool { threshold } => format!(
                "uint64_t keep = {}; cudaMemPoolSetAttribute(pool, \
                 cudaMemPoolAttrReleaseThreshold, &keep); // and use cudaMallocAsync",
                if threshold == u64::MAX { "UINT64_MAX".into() } else { threshold.to_string() }
            ),
        }
    }
}

impl FromStr for Config {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The line that a search prints can be given back as it is.
        let text = text
            .split_once("_ALLOC_CONF=")
            .map_or(text, |(_, value)| value)
            .trim()
            .trim_matches('\'');
        let size = |text| if text == "max" { Ok(u64::MAX) } else { units::parse_bytes(text) };
        Ok(match text.split_once(':').map_or((text, None), |(name, value)| (name, Some(value))) {
            ("default" | "", None) => Self::Torch(TorchConfig::DEFAULT),
            ("buckets", value) => {
                Self::Buckets { capacity: value.map_or(Ok(CacheConfig::default().capacity), size)? }
            }
            ("async-pool", value) => Self::AsyncPool { threshold: value.map_or(Ok(0), size)? },
            (_, Some(_)) => Self::Torch(text.parse()?),
            (_, None) => Err(format!(
                "write default, buckets[:CAPACITY], async-pool[:THRESHOLD], or a value of {} such \
                 as expandable_segments:True",
                TorchConfig::VARIABLE
            ))?,
        })
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let size = |bytes: u64| match bytes {
            u64::MAX => "max".into(),
            1.. if bytes.is_multiple_of(MIB) => format!("{}MiB", bytes / MIB),
            _ => bytes.to_string(),
        };
        f.pad(&match *self {
            Self::Torch(config) if config == TorchConfig::DEFAULT => "default".into(),
            Self::Torch(config) => config.to_string(),
            Self::Buckets { capacity } => format!("buckets:{}", size(capacity)),
            Self::AsyncPool { threshold } => format!("async-pool:{}", size(threshold)),
        })
    }
}

impl serde::Serialize for Config {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}
