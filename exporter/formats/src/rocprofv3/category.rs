//! What a row of calls is, by its category. rocprofiler-systems writes rocpd too, with its own.

use rocspan_collector::record::{
    Call, Correlation, Domain, Event, Interval, Range, RangeKind, RangeScope, Text, Tid,
};

use super::vocabulary::ROCTX_CALLS;
use crate::import::conventions;
use crate::import::importer::Importer;

/// The libraries whose category is their bare name.
const LIBRARIES: [&str; 7] = ["mpi", "numa", "ompt", "pthread", "shmem", "ucx", "vaapi"];

#[derive(Clone, Debug, PartialEq)]
pub enum Category {
    Call(Domain),
    /// A range or mark of the program's own.
    Marker,
    Frame,
    /// A frame that was inferred from samples, and so need not nest with what was traced.
    SampledFrame,
    Unknown(Text),
}

impl Category {
    /// From a name such as `HIP_RUNTIME_API_EXT` or `rocm_hip_api`.
    pub fn named(name: &str) -> Self {
        let whole = name.trim().to_ascii_lowercase();
        let name = whole.strip_prefix("rocm_").unwrap_or(&whole);
        let api = name.strip_suffix("_api").or_else(|| name.strip_suffix("_api_ext"));
        let mut words = api.unwrap_or(name).split('_');
        let (first, second) = (words.next().unwrap_or_default(), words.next());
        let is_library = api.is_some() || second.is_none();
        Self::Call(match (first, second) {
            ("marker", Some("control" | "name")) => Domain::Other(ROCTX_CALLS.into()),
            ("marker", _) | ("roctx" | "user" | "host" | "kokkos", None) => return Self::Marker,
            ("python", None) => return Self::Frame,
            ("timer" | "overflow", Some("sampling")) => return Self::SampledFrame,
            ("kfd", _) => Domain::Other("kfd".into()),
            ("", None) => Domain::Other("other".into()),
            _ if !is_library => return Self::Unknown(whole.as_str().into()),
            ("hip", Some("compiler")) => Domain::HipCompiler,
            ("hip", _) => Domain::Hip,
            ("hsa", Some("amd")) => Domain::HsaAmd,
            ("hsa", Some("image")) => Domain::HsaImage,
            ("hsa", Some("finalize")) => Domain::HsaFinalize,
            ("hsa", _) => Domain::Hsa,
            ("rccl", _) => Domain::Rccl,
            _ if api.is_some() || LIBRARIES.contains(&name) => {
                Domain::Other(api.unwrap_or(name).into())
            }
            _ => return Self::Unknown(whole.as_str().into()),
        })
    }

    /// The record of a row. A marker's `name` may be that of the function that made it.
    pub fn event(
        &self,
        name: Text,
        (thread, time, id): (Tid, Interval, Correlation),
        importer: &mut Importer<'_>,
    ) -> Event {
        let frame = |scope, name| {
            let range = Range::new(thread, time, name, id);
            Event::Range(Range { kind: RangeKind::Frame, scope, ..range })
        };
        match self {
            Self::Call(domain) => Event::Call(Call::new(thread, time, domain.clone(), name, id)),
            Self::Marker => conventions::marker(&name.clone(), name, thread, time, id),
            Self::Frame => frame(RangeScope::Thread, name),
            Self::SampledFrame => frame(RangeScope::Process, name),
            Self::Unknown(category) => {
                let shown = "its records are shown under that name, and not as HIP calls or ranges";
                let category_named = importer.unknown(category);
                importer.note(format!("the category {category_named} is not known: {shown}"));
                Event::Call(Call::new(thread, time, Domain::Other(category.clone()), name, id))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_category_is_not_taken_for_one_that_starts_alike() {
        let library = |name: &str| Category::Call(Domain::Other(name.into()));
        for (name, expected) in [
            ("HIP_RUNTIME_API_EXT", Category::Call(Domain::Hip)),
            ("rocm_hip_api", Category::Call(Domain::Hip)),
            ("HSA_AMD_EXT_API", Category::Call(Domain::HsaAmd)),
            ("rocm_rocdecode_api", library("rocdecode")),
            ("MARKER_NAME_API", library("roctx_api")),
            ("mpi", library("mpi")),
            ("rocm_hip_stream", Category::Unknown("rocm_hip_stream".into())),
            ("causal", Category::Unknown("causal".into())),
        ] {
            assert_eq!(Category::named(name), expected);
        }
    }
}
