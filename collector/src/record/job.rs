//! A process's place in a job of several ranks.

use super::Text;

/// Who a process is within a job. What its launcher did not say is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobIdentity {
    /// Its number within the job.
    pub rank: Option<u32>,
    /// Its number among the job's processes on its node.
    pub local_rank: Option<u32>,
    /// How many ranks the job has.
    pub world_size: Option<u32>,
    /// The highest rank among the recordings that were merged, where they tell no `world_size`.
    pub highest_rank: Option<u32>,
    /// The scheduler's ID or name for the job.
    pub job_id: Option<Text>,
    /// The Kubernetes node.
    pub node: Option<Text>,
    /// The Kubernetes pod.
    pub pod: Option<Text>,
    /// The pod's namespace.
    pub namespace: Option<Text>,
}

/// Ties each field to its name in outputs, which is the field's own. A field that is not listed
/// does not compile.
macro_rules! named_fields {
    ($($field:ident),*) => {
        impl JobIdentity {
            /// What is known, under the names that it has in outputs.
            pub fn fields(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
                let Self { $($field),* } = self;
                [$((stringify!($field), $field.as_ref().map(|it| it.to_string()))),*]
                    .into_iter()
                    .filter_map(|(name, value)| Some((name, value?)))
            }

            /// Takes back one of the [`fields`](Self::fields), and says whether it was one.
            pub fn set(&mut self, name: &str, value: &str) -> bool {
                match name {
                    $(stringify!($field) => {
                        self.$field = value.parse().ok();
                        self.$field.is_some()
                    })*
                    _ => false,
                }
            }
        }
    };
}

named_fields!(rank, local_rank, world_size, highest_rank, job_id, node, pod, namespace);
