//! Other words for the schema's categories and arguments. They are swapped where a file's strings
//! are interned, so that nothing else that writes or reads an event knows of them.

/// Each of the schema's words that is replaced, with the one that stands for it in a file.
#[derive(Clone, Copy, Default)]
pub struct Words(pub &'static [(&'static str, &'static str)]);

#[derive(Clone, Copy, Default)]
pub struct Spelling {
    pub categories: Words,
    /// The keys of dictionaries stay as they are.
    pub arguments: Words,
}

impl Words {
    pub fn written(self, word: &str) -> &str {
        self.0.iter().find(|(own, _)| *own == word).map_or(word, |(_, written)| written)
    }

    /// Of several words that are written alike, it is the first.
    pub fn meant(self, word: &str) -> &str {
        self.0.iter().find(|(_, written)| *written == word).map_or(word, |(own, _)| own)
    }
}
