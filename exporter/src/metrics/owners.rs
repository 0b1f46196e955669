//! Whose series a process counts in, and how long those live.
//!
//! An owner is a set of labels, mostly one rank's. Each has its own series and names, so no job uses
//! up what another needs.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::Fields;

use super::Options;
use super::names::Names;
use super::series::{self, Point, Series};
use crate::busy::Busy;

/// The label of the user, where the source has made sure who that is.
pub const USER: &str = "uid";

/// The most owners of a live trace: for each user, and in all.
const MAX_PER_USER: usize = 256;
const MAX_OWNERS: usize = 1024;
/// The most GPUs of one live owner, and of all owners beyond their first. Further ones get no `gpu_id`.
const MAX_GPUS: usize = 64;
const MAX_FURTHER_GPUS: usize = 1024;
/// A name that has not run for so long gives way to one that has no place.
const NAME_LIFETIME: Duration = Duration::from_secs(300);

pub struct Owner {
    pub series: Series,
    pub names: Names,
    /// By `gpu_id`.
    pub busy: HashMap<u32, Busy>,
    gpus: HashSet<u32>,
    /// Since when it has had no process.
    idle_since: Option<Instant>,
    names_checked: Option<Instant>,
}

pub struct Owners {
    options: Options,
    all: HashMap<Fields, Owner>,
}

impl Owners {
    pub fn new(options: Options) -> Self {
        Self { options, all: HashMap::default() }
    }

    pub fn has(&self, labels: &Fields) -> bool {
        self.all.contains_key(labels)
    }

    /// The owner, which starts with no series.
    #[inline]
    pub fn at(&mut self, labels: &Fields) -> &mut Owner {
        self.all.entry(labels.clone()).or_insert_with(|| Owner {
            series: Series::new(self.options.buckets),
            names: Names::new(self.options.max_names),
            busy: HashMap::default(),
            gpus: HashSet::default(),
            idle_since: None,
            names_checked: None,
        })
    }

    pub fn forget(&mut self, labels: &Fields) {
        self.all.remove(labels);
    }

    /// Takes the labels of a live process, and returns those that it gets: these, unless too many
    /// others have processes.
    pub fn admit(&mut self, labels: Fields) -> Fields {
        let only = |kept: &[&str]| labels.iter().filter(|it| kept.contains(&it.0)).collect();
        let user = labels.get(USER);
        let admitted = if self.has(&labels) {
            labels.clone()
        } else if !self.make_room(MAX_OWNERS, |_| true) {
            only(&["hostname"])
        } else if !self.make_room(MAX_PER_USER, |other| other.get(USER) == user) {
            only(&["hostname", USER])
        } else {
            labels.clone()
        };
        self.at(&admitted).idle_since = None;
        admitted
    }

    /// Says whether there are fewer than `most` of a kind, if need be without the longest idle.
    fn make_room(&mut self, most: usize, is_of_kind: impl Fn(&Fields) -> bool) -> bool {
        let of_kind = || self.all.iter().filter(|(labels, _)| is_of_kind(labels));
        if of_kind().count() < most {
            return true;
        }
        let idle = of_kind().filter_map(|(labels, owner)| Some((owner.idle_since?, labels)));
        let longest = idle.min_by_key(|(since, _)| *since).map(|(_, labels)| labels.clone());
        longest.is_some_and(|labels| self.all.remove(&labels).is_some())
    }

    /// Whether an owner's series may have this `gpu_id`.
    pub fn admit_gpu(&mut self, labels: &Fields, gpu: u32) -> bool {
        if !self.options.live || self.at(labels).gpus.contains(&gpu) {
            return true;
        }
        let further: usize = self.all.values().map(|it| it.gpus.len().saturating_sub(1)).sum();
        let gpus = &mut self.at(labels).gpus;
        (gpus.is_empty() || gpus.len() < MAX_GPUS && further < MAX_FURTHER_GPUS) && gpus.insert(gpu)
    }

    /// Says that an owner's last process has ended.
    pub fn release(&mut self, labels: &Fields, now: Instant) {
        if let Some(owner) = self.all.get_mut(labels) {
            (owner.idle_since, owner.busy) = (Some(now), HashMap::default());
        }
    }

    /// Forgets the owners that have been idle for `linger`, and the names that are in the way.
    pub fn expire(&mut self, now: Instant, linger: Duration) {
        self.all.retain(|_, owner| owner.idle_since.is_none_or(|since| now - since < linger));
        for Owner { series, names, names_checked, .. } in self.all.values_mut() {
            if now - *names_checked.get_or_insert(now) >= NAME_LIFETIME {
                *names_checked = Some(now);
                names.free_unused(|label, name| series.forget_name(label, name));
            }
        }
    }

    pub fn end_gauges(&mut self) {
        self.all.values_mut().for_each(|owner| owner.series.end_gauges());
    }

    /// The series of all, or of one, with each metric's together.
    pub fn points(&mut self, only: Option<&Fields>) -> Vec<Point<'_>> {
        let wanted = self.all.iter_mut().filter(|(labels, _)| only.is_none_or(|it| it == *labels));
        series::sorted(wanted.flat_map(|(labels, owner)| owner.series.points(labels)))
    }
}
