//! The tracks that a file has described, and whose each is.

use foldhash::HashMap;
use rocspan_collector::record::{ProcessKey, Text, Tid};
use rocspan_protos::TrackDescriptor;

use crate::pftrace::schema::tracks::UNKNOWN_THREAD;

/// No track of ours has so many above it.
pub const MAX_TRACK_DEPTH: usize = 16;

struct Track {
    parent: Option<u64>,
    process: Option<ProcessKey>,
    thread: Option<Tid>,
    name: Text,
}

#[derive(Default)]
pub struct Tracks {
    tracks: HashMap<u64, Track>,
    /// The track of each process, by the ID that it is shown under.
    pids: HashMap<i32, u64>,
}

impl Tracks {
    pub fn is_empty(&self) -> bool {
        self.tracks.is_empty()
    }

    /// `process` is the one whose own track it is. `None` for a thread of no known process.
    pub fn describe(&mut self, track: &TrackDescriptor, process: Option<ProcessKey>) -> Option<()> {
        let (mut parent, mut thread) =
            (track.parent_uuid, (track.name() == UNKNOWN_THREAD).then_some(0));
        if let Some(described) = &track.thread {
            // A thread's track names its process by ID, and follows that process's own.
            parent = Some(*self.pids.get(&described.pid())?);
            thread = Some(described.tid().cast_unsigned());
        }
        self.pids.extend(track.process.as_ref().map(|process| (process.pid(), track.uuid())));
        self.tracks
            .insert(track.uuid(), Track { parent, process, thread, name: track.name().into() });
        Some(())
    }

    /// Gives the process that a track is directly under another key.
    pub fn rekey(&mut self, track: u64, key: ProcessKey) {
        let own = self.inherited(track, |track| track.parent);
        self.tracks.entry(own.unwrap_or(track)).and_modify(|it| it.process = Some(key));
    }

    pub fn process(&self, track: u64) -> Option<ProcessKey> {
        self.inherited(track, |track| track.process)
    }

    pub fn thread(&self, track: u64) -> Option<Tid> {
        self.inherited(track, |track| track.thread)
    }

    pub fn name(&self, track: u64) -> Option<&Text> {
        Some(&self.tracks.get(&track)?.name)
    }

    /// Asks the track, and then those above it.
    #[inline]
    fn inherited<T>(&self, mut id: u64, get: impl Fn(&Track) -> Option<T>) -> Option<T> {
        for _ in 0..MAX_TRACK_DEPTH {
            let track = self.tracks.get(&id)?;
            if let Some(found) = get(track) {
                return Some(found);
            }
            id = track.parent?;
        }
        None
    }
}
