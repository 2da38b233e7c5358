//! A trace's figures and findings, for people and for programs.
//!
//! [`Report`] holds them as data, and is the JSON format. `sections` words that as a `Document` of
//! tables, which the other formats only lay out.

mod at;
mod brief;
mod data;
mod diff;
mod document;
mod html;
mod markdown;
mod rule;
mod sections;
mod text;
mod whatif_answer;

use std::io::Write;

use anyhow::Result;

use crate::model::CacheConfig;
use crate::units;
pub use at::At;
pub use brief::brief;
pub use data::Report;
pub use diff::{Diff, DiffFormat, Side};
pub use rule::Rule;
use sections::Detail;
pub use whatif_answer::WhatIfAnswer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Md,
    Json,
    Html,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::Args)]
pub struct CacheArgs {
    /// The capacity of the bucket cache that is simulated beside each heap [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    cache_capacity: Option<u64>,
    /// The largest request that the bucket cache serves [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    cache_largest: Option<u64>,
}

impl CacheArgs {
    pub fn config(&self) -> CacheConfig {
        let default = CacheConfig::default();
        CacheConfig {
            capacity: self.cache_capacity.unwrap_or(default.capacity),
            largest_object: self.cache_largest.unwrap_or(default.largest_object),
        }
    }
}

impl Report {
    pub fn write(&self, format: Format, out: &mut dyn Write) -> Result<()> {
        match format {
            Format::Text => text::write(&self.document(Detail::BRIEF), out)?,
            Format::Md => markdown::write(&self.document(Detail::BRIEF), out)?,
            Format::Json => write_json(self, out)?,
            Format::Html => html::write(self, out)?,
        }
        Ok(())
    }
}

fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> std::io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
