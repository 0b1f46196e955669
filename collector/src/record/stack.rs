//! The stack from which work was launched.

mod installed;

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::Text;

/// The frames of a stack. It is cheap to clone, compare and use as a key.
///
/// ```
/// use rocspan_collector::record::{Frame, Stack};
///
/// let frame = |function: &str, file: &str, line| Frame::in_source(function.into(), file.into(), line);
/// let stack = Stack::from_iter([
///     frame("main", "/home/ada/train.py", 7),
///     frame("linear", "/venv/lib/python3.12/site-packages/torch/nn/functional.py", 125),
/// ]);
/// assert_eq!(stack.line().map(|it| (&**it.file, it.line)), Some(("/home/ada/train.py", 7)));
/// ```
#[derive(Clone, Debug, Eq)]
pub struct Stack(Arc<Frames>);

#[derive(Debug, PartialEq, Eq)]
struct Frames {
    hash: u64,
    /// Which of them has the [`Stack::line`].
    own: Option<usize>,
    all: Box<[Arc<Frame>]>,
}

/// A function that is running, and where in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Python's qualified name, or a demangled one. Code without a symbol is named by its address.
    pub function: Text,
    /// The source file.
    pub file: Option<Text>,
    /// The line in that, from 1.
    pub line: Option<u32>,
    /// Where the machine code of a native frame is.
    pub address: Option<CodeAddress>,
}

/// A place in a program or library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CodeAddress {
    /// The path of its file.
    pub binary: Text,
    /// The address within the call instruction, as `addr2line` takes it.
    pub offset: u64,
}

/// The line that work is credited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// The source file.
    pub file: &'a Text,
    /// The line in that, from 1.
    pub line: u32,
    /// The function that it is in.
    pub function: &'a Text,
}

impl Stack {
    /// The outermost first.
    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.0.all
    }

    /// Whether there is another clone of it.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// The innermost line that is the program's own: not in an installed package, the standard
    /// library, the system or ROCm. It is found once, when the stack is made.
    #[inline]
    pub fn line(&self) -> Option<Line<'_>> {
        let Frame { function, file, line, .. } = &*self.0.all[self.0.own?];
        Some(Line { file: file.as_ref()?, line: (*line)?, function })
    }
}

/// From frames, the outermost first.
impl<F: Into<Arc<Frame>>> FromIterator<F> for Stack {
    fn from_iter<I: IntoIterator<Item = F>>(frames: I) -> Self {
        let all: Box<[_]> = frames.into_iter().map(Into::into).collect();
        let hash = FixedState::default().hash_one(&all);
        Self(Arc::new(Frames { hash, own: installed::innermost_own(&all), all }))
    }
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Frame {
    /// One of which only the name is known.
    pub fn named(function: Text) -> Self {
        Self { function, file: None, line: None, address: None }
    }

    /// One that has no machine code. A line of 0 is not known.
    pub fn in_source(function: Text, file: Text, line: u32) -> Self {
        Self { function, file: Some(file), line: (line != 0).then_some(line), address: None }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let binary = self.address.as_ref().map(|address| &address.binary);
        let texts = [Some(&self.function), self.file.as_ref(), binary];
        size_of::<Self>() + texts.into_iter().flatten().map(|text| text.len()).sum::<usize>()
    }
}
