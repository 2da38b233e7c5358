//! The settings of PyTorch's caching allocator, and the size rules that follow from them.

use std::fmt;
use std::str::FromStr;

const MIB: u64 = 1 << 20;
const MIN_BLOCK: u64 = 512;
/// Requests up to this size go to the small pool.
const SMALL_REQUEST: u64 = MIB;
const SMALL_SEGMENT: u64 = 2 * MIB;
const LARGE_SEGMENT: u64 = 20 * MIB;
/// Requests from this size on get a segment of their own size.
const OWN_SEGMENT: u64 = 10 * MIB;
/// Divisions are set for each power of two from 1 MiB up.
const INTERVALS: usize = 16;

/// Options that PyTorch knows and that leave device memory's layout as it is.
const NEUTRAL: [&str; 3] = ["pinned_", "release_lock_on_", "graph_capture_record_stream_reuse"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TorchConfig {
    pub expandable: bool,
    /// Blocks from this size on are never split.
    pub max_split_size: Option<u64>,
    /// By how much such a block may exceed its request.
    pub max_non_split_rounding: u64,
    /// The share of the memory cap above which old segments are given back.
    pub gc_threshold: Option<f64>,
    /// Zero is off.
    pub divisions: [u16; INTERVALS],
}

impl TorchConfig {
    pub const VARIABLE: &str = "PYTORCH_CUDA_ALLOC_CONF";
    pub const DEFAULT: Self = Self {
        expandable: false,
        max_split_size: None,
        max_non_split_rounding: LARGE_SEGMENT,
        gc_threshold: None,
        divisions: [0; INTERVALS],
    };

    /// The settings that a program ran with, apart from those that are not modelled.
    pub fn recorded(text: &str) -> Self {
        let mut config = Self::DEFAULT;
        options(text).for_each(|option| drop(config.set(option)));
        config
    }

    /// The options that [`TorchConfig::recorded`] leaves out.
    pub fn unmodelled(text: &str) -> impl Iterator<Item = &str> {
        options(text).filter(|option| option.parse::<Self>().is_err()).map(str::trim)
    }

    pub fn with_divisions(self, count: u16) -> Self {
        Self { divisions: [count; INTERVALS], ..self }
    }

    pub fn is_small(size: u64) -> bool {
        size <= SMALL_REQUEST
    }

    /// The unit in which an expandable segment grows.
    pub fn page(small: bool) -> u64 {
        if small { SMALL_SEGMENT } else { LARGE_SEGMENT }
    }

    /// The segment that is taken for a rounded request.
    pub fn segment(size: u64) -> u64 {
        if size < OWN_SEGMENT {
            Self::page(Self::is_small(size))
        } else {
            size.next_multiple_of(SMALL_SEGMENT)
        }
    }

    pub fn round(&self, requested: u64) -> u64 {
        let size = requested.max(MIN_BLOCK);
        let divisions = u64::from(self.divisions[interval(size / MIB)]);
        let divides = divisions > 1 && size > MIN_BLOCK * divisions;
        size.next_multiple_of(if divides { (1 << size.ilog2()) / divisions } else { MIN_BLOCK })
    }

    pub fn is_oversize(&self, size: u64) -> bool {
        self.max_split_size.is_some_and(|limit| size >= limit)
    }

    /// Whether a hole in a large segment that is not expandable is split for a rounded request.
    pub fn splits_large(&self, size: u64, hole: u64) -> bool {
        !self.is_oversize(size) && hole > size + SMALL_REQUEST
    }

    fn set(&mut self, option: &str) -> Result<(), String> {
        let (name, value) =
            option.split_once(':').ok_or(format!("`{option}` is not NAME:VALUE"))?;
        let (name, value) = (name.trim(), value.trim());
        let needs = |what: &str| format!("{name} needs {what}, not `{value}`");
        let megabytes = || {
            let bytes = value.parse::<u32>().ok().map(|count| u64::from(count) * MIB);
            bytes.filter(|&bytes| bytes >= LARGE_SEGMENT).ok_or(needs("a whole number from 20 up"))
        };
        match name {
            "expandable_segments" => {
                ensure(matches!(value, "True" | "False"), needs("True or False"))?;
                self.expandable = value == "True";
            }
            "max_split_size_mb" => self.max_split_size = Some(megabytes()?),
            "max_non_split_rounding_mb" => self.max_non_split_rounding = megabytes()?,
            "garbage_collection_threshold" => {
                let share = value.parse().ok().filter(|&share| share > 0.0 && share < 1.0);
                self.gc_threshold = Some(share.ok_or(needs("a number between 0 and 1"))?);
            }
            "roundup_power2_divisions" => {
                self.divisions =
                    divisions(value).ok_or(needs("a power of two, or a list like [256:1,>:4]"))?;
            }
            "backend" => ensure(value == "native", needs("native (async-pool models the other)"))?,
            _ => ensure(
                NEUTRAL.iter().any(|neutral| name.starts_with(neutral)),
                format!(
                    "`{name}` is not one of expandable_segments, max_split_size_mb, \
                     max_non_split_rounding_mb, roundup_power2_divisions and \
                     garbage_collection_threshold"
                ),
            )?,
        }
        Ok(())
    }
}

fn ensure(holds: bool, error: String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(error) }
}

fn interval(megabytes: u64) -> usize {
    (megabytes.max(1).ilog2() as usize).min(INTERVALS - 1)
}

/// Splits at the commas outside brackets.
fn options(text: &str) -> impl Iterator<Item = &str> {
    let mut in_list = false;
    let parts = text.split(move |c| {
        in_list = c == '[' || (in_list && c != ']');
        c == ',' && !in_list
    });
    parts.filter(|option| !option.trim().is_empty())
}

/// In a list, the first size also stands for all below it, and `>` for all above the last.
fn divisions(value: &str) -> Option<[u16; INTERVALS]> {
    let count =
        |text: &str| text.trim().parse::<u16>().ok().filter(|count| count.count_ones() <= 1);
    let Some(list) = value.strip_prefix('[') else { return Some([count(value)?; INTERVALS]) };
    let (mut divisions, mut last) = ([0; INTERVALS], None);
    for item in list.strip_suffix(']')?.split(',') {
        let (size, value) = item.split_once(':')?;
        if size.trim() == ">" {
            divisions[last.unwrap_or(0) + 1..].fill(count(value)?);
        } else {
            let index = interval(size.trim().parse::<u64>().ok().filter(|s| s.is_power_of_two())?);
            divisions[if last.is_none() { 0 } else { index }..=index].fill(count(value)?);
            last = Some(index);
        }
    }
    Some(divisions)
}

impl FromStr for TorchConfig {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut config = Self::DEFAULT;
        options(text).try_for_each(|option| config.set(option))?;
        Ok(config)
    }
}

/// As the variable's value, which is empty for the defaults.
impl fmt::Display for TorchConfig {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let divisions = if self.divisions == [self.divisions[0]; INTERVALS] {
            self.divisions[0].to_string()
        } else {
            let items = (0..).zip(self.divisions).map(|(i, count)| format!("{}:{count}", 1 << i));
            format!("[{}]", items.collect::<Vec<_>>().join(","))
        };
        let rounding = self.max_non_split_rounding;
        let options = [
            self.expandable.then(|| "expandable_segments:True".into()),
            self.max_split_size.map(|bytes| format!("max_split_size_mb:{}", bytes / MIB)),
            (rounding != LARGE_SEGMENT)
                .then(|| format!("max_non_split_rounding_mb:{}", rounding / MIB)),
            (divisions != "0").then(|| format!("roundup_power2_divisions:{divisions}")),
            self.gc_threshold.map(|share| format!("garbage_collection_threshold:{share}")),
        ];
        f.write_str(&options.into_iter().flatten().collect::<Vec<String>>().join(","))
    }
}
