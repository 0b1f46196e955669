//! RCCL's collectives, by name.

use super::page::Page;
use crate::summary::Summary;

impl Page {
    pub fn collectives(&mut self, _: &Summary) {}
}
