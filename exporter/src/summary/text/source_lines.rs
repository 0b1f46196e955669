//! GPU time by the line that launched it.

use super::page::Page;
use crate::summary::Summary;

impl Page {
    pub fn source_lines(&mut self, _: &Summary) {}
}
