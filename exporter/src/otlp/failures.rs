//! Counts what did not arrive.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::signal::{Signal, counted};

/// A receiver may word each refusal differently. Causes beyond this many share one line.
const MAX_CAUSES: usize = 4;

/// How many items will not arrive, by cause.
#[derive(Clone, Default)]
pub struct Failures(BTreeMap<String, u64>);

impl Failures {
    pub fn add(&mut self, items: u64, mut cause: String) {
        if self.0.len() >= MAX_CAUSES && !self.0.contains_key(&cause) {
            cause = "other causes".into();
        }
        *self.0.entry(cause).or_default() += items;
    }

    /// A line of the report for each cause.
    pub fn lines<S: Signal>(&self, destination: impl Display) -> Vec<String> {
        let line = |(cause, items): (&String, &u64)| {
            format!("{} did not arrive at {destination}: {cause}", counted::<S>(*items))
        };
        self.0.iter().map(line).collect()
    }
}
