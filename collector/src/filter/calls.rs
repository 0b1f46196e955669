//! Calls by name.

use foldhash::HashSet;
use rocspan_wire::choice::function_names;
use rocspan_wire::functions;

/// What HIP's headers add to a name that a person wrote.
const VARIANTS: [&str; 3] = ["_spt", "R0600", "R0000"];

/// A set of HIP, HSA and RCCL functions.
///
/// ```
/// use rocspan_collector::filter::CallNames;
///
/// let names = CallNames::new(["hipMemcpy", "HIPFREE"])?;
/// assert!(names.contains("hipFree") && names.contains("hipMemcpy_spt"));
/// assert!(!names.contains("hipMemcpyAsync"));
/// assert_eq!(CallNames::new(["hipMaloc"]).unwrap_err().nearest, "hipMalloc");
/// # Ok::<(), rocspan_collector::filter::UnknownCall>(())
/// ```
#[derive(Clone, Debug)]
pub struct CallNames(HashSet<String>);

/// A name that is no function's.
#[derive(Debug, thiserror::Error)]
#[error("{name} is no function of HIP, HSA or RCCL; the nearest is {nearest}")]
pub struct UnknownCall {
    /// As it was given.
    pub name: String,
    /// The function whose name is most like it.
    pub nearest: String,
}

impl CallNames {
    /// The functions of these names, in any letter case.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, UnknownCall> {
        let rccl = functions::rccl().filter_map(|line| line.split(' ').next());
        let known: Vec<String> = function_names().chain(rccl).map(|it| plain(it).into()).collect();
        let find = |name: &str| {
            let wanted = plain(name).to_ascii_lowercase();
            let distance = |it: &&String| strsim::osa_distance(&it.to_ascii_lowercase(), &wanted);
            let nearest = known.iter().min_by_key(distance).cloned().unwrap_or_default();
            match nearest.eq_ignore_ascii_case(&wanted) {
                true => Ok(nearest),
                false => Err(UnknownCall { name: name.into(), nearest }),
            }
        };
        names.into_iter().map(find).collect::<Result<_, _>>().map(Self)
    }

    /// Whether a call that was recorded under this name is in the set.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(plain(name))
    }

    /// The names, sorted.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.0.iter().map(String::as_str).collect();
        names.sort_unstable();
        names
    }
}

fn plain(name: &str) -> &str {
    VARIANTS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}
