//! Whose names a file of ours has.

use super::schema::rocprofv3;
use super::schema::signature::{FORMAT_VERSION, ROCPROFV3_VERSION};
use super::spelling::Spelling;
use crate::rocprofv3::Style;

/// The names of a Perfetto file's categories and arguments. It holds every record whole in either.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    /// rocspan's own.
    #[default]
    Rocspan,
    /// rocprofv3's, for the programs that read its files.
    Rocprofv3(Style),
}

impl Dialect {
    /// That of a file whose signature has this version. Its style makes no difference to a reader.
    pub(super) fn of_version(version: u32) -> Self {
        if version == ROCPROFV3_VERSION { Self::Rocprofv3(Style::default()) } else { Self::Rocspan }
    }

    pub(super) fn version(self) -> u32 {
        match self {
            Self::Rocspan => FORMAT_VERSION,
            Self::Rocprofv3(_) => ROCPROFV3_VERSION,
        }
    }

    pub(super) fn spelling(self) -> Spelling {
        match self {
            Self::Rocspan => Spelling::default(),
            Self::Rocprofv3(_) => rocprofv3::SPELLING,
        }
    }

    /// Whether work is drawn on its queue, and not on its stream.
    pub(super) fn groups_by_queue(self) -> bool {
        matches!(self, Self::Rocprofv3(style) if style.group_by_queue)
    }

    /// Whether there are tracks above the processes. AMD's reader fails on a slice that has none.
    pub(super) fn has_overview(self) -> bool {
        self == Self::Rocspan
    }
}
