//! Sentences for the user, of which a process can cause any number.

use std::collections::BTreeSet;
use std::ops::Deref;

use super::held::cut;
use crate::record::Text;

const MAX_NOTES: usize = 1 << 10;
const MAX_BYTES: usize = 4 << 10;
/// Each cause has a line in every account, and a series among the metrics.
const MAX_CAUSES: usize = 64;
const MORE: &str = "there were more notes, which are left out";

#[derive(Default)]
pub struct Notes(BTreeSet<String>);

impl Notes {
    pub fn add(&mut self, note: &str) {
        let note = cut(note, MAX_BYTES);
        if !self.0.contains(note) {
            self.0.insert(if self.0.len() < MAX_NOTES { note } else { MORE }.into());
        }
    }

    pub fn into_sentences(self) -> impl Iterator<Item = String> {
        self.0.into_iter()
    }
}

/// The causes of losses and gaps that one process has named.
#[derive(Default)]
pub struct Causes(Vec<Text>);

impl Causes {
    /// Whether this one may be passed on.
    pub fn admit(&mut self, cause: &Text) -> bool {
        let is_known = self.0.contains(cause);
        let is_new = !is_known && self.0.len() < MAX_CAUSES;
        self.0.extend(is_new.then(|| cause.clone()));
        is_known || is_new
    }

    /// The cause in a record's tail, or one that stands for all further ones.
    pub fn read(&mut self, tail: &[u8]) -> Text {
        let cause = cut(&String::from_utf8_lossy(tail), MAX_BYTES).into();
        if self.admit(&cause) { cause } else { "other causes".into() }
    }
}

impl Deref for Notes {
    type Target = BTreeSet<String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
