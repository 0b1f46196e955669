//! What a kernel does for RCCL.

use super::Text;

/// The collectives, sends and receives that one kernel runs. A group has several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collectives(Text);

impl Collectives {
    /// All of them as one text, for storing them.
    pub fn as_joined(&self) -> &Text {
        &self.0
    }

    /// From [`as_joined`](Self::as_joined).
    pub fn from_joined(text: Text) -> Self {
        Self(text)
    }
}
