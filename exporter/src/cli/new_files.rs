//! The files that a live trace has made before it has begun.

use std::fs;
use std::path::PathBuf;

use rocspan::output_file::{OutputFile, is_stream};

use super::closing;

/// Unless they are [kept](Self::keep), they are removed, and the earlier files of their names come
/// back. So a start that fails changes nothing.
#[derive(Default)]
pub struct NewFiles(Vec<(PathBuf, Option<PathBuf>)>);

impl NewFiles {
    pub fn add(&mut self, file: OutputFile) -> OutputFile {
        if !file.is_staged() && !is_stream(file.path()) {
            self.0.push((file.path().into(), file.earlier().map(Into::into)));
        }
        file
    }

    pub fn keep(mut self) {
        for (path, earlier) in self.0.drain(..) {
            if let Some(earlier) = earlier {
                closing::say(format_args!(
                    "the earlier {} is now {}",
                    path.display(),
                    earlier.display()
                ));
            }
        }
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        for (path, earlier) in self.0.drain(..).rev() {
            _ = fs::canonicalize(path).and_then(|path| match earlier {
                Some(earlier) => fs::rename(earlier, path),
                None => fs::remove_file(path),
            });
        }
    }
}
