//! The stack from which work was launched.

use super::Text;

/// The frames of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stack(Text);

impl Stack {
    /// All frames as one text, for storing them.
    pub fn as_joined(&self) -> &Text {
        &self.0
    }

    /// From [`as_joined`](Self::as_joined).
    pub fn from_joined(text: Text) -> Self {
        Self(text)
    }
}
